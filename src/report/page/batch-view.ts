import { formatCostTotal } from "../../batch/tables/format.ts";
import type { FailureCause } from "../../batch/tables/types.ts";
import { escapeControlCharacters } from "../../core/text.ts";
import type { BatchOverview, RunRow } from "../data.ts";
import { createAnswerColumns, RUN_COLUMNS } from "./batch-columns.ts";
import {
  formatCompactNumber,
  formatNumber,
  formatQuantity,
  renderBar,
  renderHeading,
  renderLegend,
  renderMetrics,
  renderNotice,
  renderSection,
  renderText,
} from "./components.ts";
import { type Child, createElement, replaceChildren } from "./dom.ts";
import { renderStaticTable, TableView } from "./table.ts";

type Filter = { label: string; rowCount: number; matches(row: RunRow): boolean };

export function renderBatchView(batch: BatchOverview): HTMLElement {
  const { path, totals, causes, cost } = batch;
  const { runs, ok, failed, unfinished, awaiting_approval, pending } = totals;
  const rows = batch.rows.map((row, index) => ({ ...row, index }));
  const filters = createFilters(batch);
  const tables = { Answers: new TableView(createAnswerColumns(batch), "answers"), Runs: new TableView(RUN_COLUMNS) };
  // The table of runs already shows an answer that has one plain field.
  const isTabular = batch.answerFields.length > 1 || rows.some(({ answer }) => answer?.[0]?.quotes);
  let table = isTabular ? tables.Answers : tables.Runs;

  const options = filters.map(({ label, rowCount }) =>
    createElement("option", "", `${escapeControlCharacters(label)} (${formatNumber(rowCount)})`),
  );
  const filterSelect = createElement("select", { ariaLabel: "Show", onchange: applyFilters }, options);
  const searchInput = createElement("input", {
    type: "search",
    placeholder: "Search",
    ariaLabel: "Search",
    oninput: applyFilters,
  });
  function applyFilters() {
    const query = searchInput.value.trim().toLowerCase();
    const matchesQuery = ({ name, preview, backend, answer = [] }: RunRow) =>
      [name, preview, backend, ...answer.map((cell) => cell?.value)].join("\n").toLowerCase().includes(query);
    table.setRows(rows.filter((row) => filters[filterSelect.selectedIndex]?.matches(row) && matchesQuery(row)));
  }

  const legendElement = renderLegend({ model: "model", tools: "tools", waiting: "waits" });
  const tableContainer = createElement("div");
  const tabs = Object.entries(tables).map(([name, tabTable]) => ({
    tabTable,
    button: createElement("button", { role: "tab", onclick: () => showTable(tabTable) }, name),
  }));
  function showTable(selectedTable: typeof table) {
    table = selectedTable;
    for (const { tabTable, button } of tabs) button.ariaSelected = String(tabTable === table);
    legendElement.hidden = table !== tables.Runs;
    replaceChildren(tableContainer, table.element);
    applyFilters();
  }
  showTable(table);

  const tabList = createElement(
    "div",
    { role: "tablist" },
    tabs.map(({ button }) => button),
  );
  const filterBar = createElement(
    "div",
    "controls",
    batch.answerFields.length > 0 && tabList,
    filterSelect,
    searchInput,
  );
  const runsSection = renderSection("Items", legendElement, filterBar, tableContainer);
  function selectCause(index: number) {
    filterSelect.selectedIndex = filters.length - causes.length + index;
    searchInput.value = "";
    showTable(tables.Runs);
    runsSection.scrollIntoView({ block: "start" });
  }
  const causeElements = causes.map((cause, index) => renderCause(cause, failed, () => selectCause(index)));

  return createElement(
    "div",
    "",
    renderHeading("anyharness batch", path),
    renderMetrics({
      Runs: formatNumber(runs),
      OK: formatNumber(ok),
      Failed: formatNumber(failed),
      Unfinished: formatNumber(unfinished),
      "Awaiting approval": awaiting_approval > 0 ? formatNumber(awaiting_approval) : undefined,
      "Not started": pending > 0 ? formatNumber(pending) : undefined,
      Turns: formatNumber(totals.turns),
      Tokens: formatCompactNumber(totals.tokens),
      [cost.costEstimated ? "Cost, estimated" : "Cost"]: cost.costUsd === undefined ? undefined : formatCostTotal(cost),
    }),
    createElement("div", "progress", renderBar({ ok, failed, awaiting_approval, unfinished }, runs + pending)),
    renderOmissions(batch),
    causes.length > 0 && renderSection("Failures by cause", false, createElement("div", "causes", causeElements)),
    cost.models.length > 0 && renderModels(cost),
    runsSection,
  );
}

function renderModels({ models }: BatchOverview["cost"]): HTMLElement {
  const rows = models.map((total) => [
    renderText(total.model),
    ...[total.itemCount, total.answerCount, total.tokens].map((count) => formatNumber(count)),
    formatCostTotal(total),
  ]);
  return renderSection("Models", false, renderStaticTable(["Model", "Items", "Answers", "Tokens", "Cost"], rows));
}

/** The filters for failure causes come last. */
function createFilters({ totals, causes, rows }: BatchOverview): Filter[] {
  const statuses = [
    ["ok", "OK"],
    ["failed", "Failed"],
    ["awaiting_approval", "Awaiting approval"],
    ["unfinished", "Unfinished"],
  ] as const;
  const needsReview = (row: RunRow) => row.reviewReasons !== undefined;
  const filters: Filter[] = [
    ...statuses.map(([status, label]) => ({
      label,
      rowCount: totals[status],
      matches: (row: RunRow) => row.status === status,
    })),
    { label: "To review", rowCount: rows.filter(needsReview).length, matches: needsReview },
    { label: "Checkpoint unreadable", rowCount: totals.unreadable, matches: (row) => row.readError !== undefined },
    ...causes.map(({ title, count }) => ({
      label: title,
      rowCount: count,
      matches: (row: RunRow) => row.cause === title,
    })),
  ];
  return [
    { label: "All runs", rowCount: totals.runs, matches: () => true },
    ...filters.filter(({ rowCount }) => rowCount > 0),
  ];
}

function renderCause(cause: FailureCause, failedCount: number, onclick: () => void): HTMLElement {
  return createElement(
    "button",
    { className: "cause", onclick },
    createElement("b", "number", formatNumber(cause.count)),
    renderBar({ failed: cause.count }, failedCount),
    createElement("b", "", escapeControlCharacters(cause.title)),
    createElement("span", "example", escapeControlCharacters(cause.example)),
  );
}

function renderOmissions({
  totals,
  rows,
  transcriptCount,
  omittedFieldCount,
  omittedAnswerCount,
  cost,
}: BatchOverview): Child {
  const readableCount = rows.filter(({ readError }) => !readError).length;
  const sentences = [
    rows.length < totals.runs &&
      `The table has ${formatNumber(rows.length)} of the runs, failures before others. The totals count all of them, and results.jsonl has every result.`,
    transcriptCount < readableCount &&
      `To keep the page small, it has the timelines and transcripts of ${formatQuantity(transcriptCount, "run")}, failures before others. Open any other run for the command that shows it.`,
    omittedFieldCount > 0 && `The table of answers lacks ${formatQuantity(omittedFieldCount, "field")}.`,
    omittedAnswerCount > 0 && `The table of answers lacks the values of ${formatQuantity(omittedAnswerCount, "item")}.`,
    omittedFieldCount + omittedAnswerCount > 0 && "The export command writes all of them.",
    cost.costUsd !== undefined &&
      cost.unpricedCount > 0 &&
      `The cost lacks ${formatQuantity(cost.unpricedCount, "item")} without a price.`,
    totals.unreadable > 0 && `${formatQuantity(totals.unreadable, "checkpoint")} could not be read.`,
  ].filter(Boolean);
  return sentences.length > 0 && renderNotice(sentences.join(" "));
}
