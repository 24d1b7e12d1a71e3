import type {
  Accuracy,
  BatchScore,
  Comparison,
  Disagreement,
  FieldDifference,
} from "../../batch/tables/compare/comparison.ts";
import {
  formatCostPerCorrectItem,
  formatCostTotal,
  formatFieldValue,
  formatInterval,
  formatRatio,
} from "../../batch/tables/format.ts";
import { escapeControlCharacters } from "../../core/text.ts";
import type { ComparisonOverview } from "../data.ts";
import { getSeriesClass, renderAccuracyPlot } from "./accuracy-plot.ts";
import {
  formatNumber,
  formatPercent,
  formatQuantity,
  renderBadge,
  renderHeading,
  renderNotice,
  renderSection,
  renderText,
} from "./components.ts";
import { type Child, createElement } from "./dom.ts";
import { type Column, renderStaticTable, TableView } from "./table.ts";

/** `firstRunIndex` is the index of the first batch's run among the page's rows. */
type DifferenceRow = FieldDifference & Pick<Disagreement, "id" | "runs"> & { index: number; firstRunIndex: number };

export function renderComparisonView({ comparison, disagreementCount }: ComparisonOverview): HTMLElement {
  const { itemCount, batches, disagreements, warnings } = comparison;
  const hasExpected = batches.some(({ accuracy }) => accuracy);
  const omissionText = `This page has ${formatNumber(disagreements.length)} of the ${formatNumber(disagreementCount)} disagreements; --json has all.`;
  const notices = disagreements.length < disagreementCount ? [...warnings, omissionText] : warnings;
  const methodText = hasExpected ? " Failed items count as wrong. Ranges are 95% Wilson score intervals." : "";
  return createElement(
    "div",
    "",
    renderHeading("anyharness compare", batches.map(({ out }) => out).join(" vs ")),
    createElement("p", "facts", `${formatQuantity(itemCount, "item")} compared.${methodText}`),
    notices.map((notice) => renderNotice(escapeControlCharacters(notice))),
    renderBatches(batches, hasExpected),
    renderAccuracyPlot(batches),
    renderFields(comparison, hasExpected),
    renderDisagreements(comparison, hasExpected),
  );
}

const renderBatchName = ({ out }: BatchScore, index: number): Child => [
  createElement("i", `swatch ${getSeriesClass(index)}`),
  renderText(out),
];

function renderAccuracy(accuracy: Accuracy | undefined, batchIndex: number): Child {
  if (!accuracy) return false;
  const { correct, total, ratio, low, high } = accuracy;
  const interval = createElement(
    "span",
    `interval ${getSeriesClass(batchIndex)}`,
    createElement("i", { style: { left: formatPercent(low, 1), width: formatPercent(high - low, 1) } }),
    createElement("i", { style: { left: formatPercent(ratio, 1) } }),
  );
  const valueElements = [
    createElement("b", "", formatRatio(ratio)),
    " ",
    createElement("small", "bounds", formatInterval(accuracy)),
  ];
  return createElement("span", { title: `${correct} of ${total}` }, valueElements, interval);
}

function renderBatches(batches: BatchScore[], hasExpected: boolean): HTMLElement {
  const accuracyHeader = hasExpected ? ["Accuracy", "Correct", "Cost per correct item"] : [];
  const rows = batches.map((batch, index) => [
    [renderBatchName(batch, index), " ", createElement("small", "", renderText(batch.models.join(", ")))],
    ...(batch.accuracy
      ? [renderAccuracy(batch.accuracy, index), formatNumber(batch.accuracy.correct), formatCostPerCorrectItem(batch)]
      : []),
    formatCostTotal(batch),
    formatNumber(batch.failedCount),
  ]);
  return renderSection("Batches", false, renderStaticTable(["Batch", ...accuracyHeader, "Cost", "Failed"], rows));
}

function renderFields({ fields, batches, agreement }: Comparison, hasExpected: boolean): Child {
  if (!hasExpected && !agreement) return false;
  const scoredBatches = hasExpected ? batches : [];
  const header = ["Field", ...scoredBatches.map(renderBatchName), ...(agreement ? ["Agreement"] : [])];
  const rows = fields.map((field) => [
    renderText(field),
    ...scoredBatches.map((batch, index) => renderAccuracy(batch.fields?.[field], index)),
    ...(agreement ? [formatRatio(agreement[field] as number)] : []),
  ]);
  return renderSection(
    hasExpected ? "Accuracy by field" : "Agreement by field",
    false,
    renderStaticTable(header, rows),
  );
}

function renderValue(value: unknown): HTMLElement {
  const text = formatFieldValue(value);
  return text ? renderText(text) : createElement("span", "cut", "no value");
}

function createDifferenceColumns(batches: BatchScore[], hasExpected: boolean): Column<DifferenceRow>[] {
  const createColumn = (title: string, getValue: (row: DifferenceRow) => unknown): Column<DifferenceRow> => ({
    title,
    className: "",
    getSortKey: (row) => formatFieldValue(getValue(row)),
    renderCell: (row) => renderValue(getValue(row)),
  });
  const batchColumns = batches.map(({ out }, index) => ({
    ...createColumn(out, ({ values }) => values[index]),
    renderCell({ runs, values, isCorrect, firstRunIndex }: DifferenceRow) {
      const status = runs[index]?.status ?? "ok";
      const href = `#run-${firstRunIndex + index}`;
      if (status !== "ok") return createElement("a", { href }, renderBadge(status));
      const className = isCorrect?.[index] === false ? "incorrect" : "";
      return createElement("a", { href, className }, renderValue(values[index]));
    },
  }));
  return [
    createColumn("Item", ({ id }) => id),
    createColumn("Field", ({ field }) => field),
    ...(hasExpected ? [createColumn("Expected", ({ expected }) => expected)] : []),
    ...batchColumns,
  ];
}

function renderDisagreements({ fields, batches, disagreements }: Comparison, hasExpected: boolean): HTMLElement {
  if (disagreements.length === 0) return renderSection("Disagreements", false, createElement("p", "", "None."));
  const rows = disagreements
    .flatMap(({ fields: differences, ...item }, itemIndex) =>
      differences.map((difference) => ({ ...item, ...difference, firstRunIndex: itemIndex * batches.length })),
    )
    .map((row, index) => ({ ...row, index }));
  const table = new TableView(createDifferenceColumns(batches, hasExpected), "differences");
  table.setRows(rows);

  const options = ["All fields", ...fields].map((name) => createElement("option", "", escapeControlCharacters(name)));
  const fieldSelect = createElement("select", { ariaLabel: "Field", onchange: applyFilter }, options);
  function applyFilter() {
    const selectedField = fields[fieldSelect.selectedIndex - 1];
    table.setRows(rows.filter(({ field }) => selectedField === undefined || field === selectedField));
  }
  const caption = `${formatQuantity(disagreements.length, "item")}. Each answer links to its transcript.`;
  const filterBar = createElement("div", "controls", fieldSelect);
  return renderSection("Disagreements", createElement("small", "", caption), filterBar, table.element);
}
