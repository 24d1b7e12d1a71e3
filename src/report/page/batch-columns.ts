import { formatCostTotal } from "../../batch/tables/format.ts";
import { escapeControlCharacters, formatDuration } from "../../core/text.ts";
import type { AnswerCell, BatchOverview, RunRow } from "../data.ts";
import { formatNumber, renderBadge, renderBar, renderQuote, renderText } from "./components.ts";
import { type Child, createElement } from "./dom.ts";
import type { Column } from "./table.ts";

const QUOTE_CONTEXT_CHARS = 36;

export type IndexedRow = RunRow & { index: number };

const ITEM_COLUMN: Column<IndexedRow> = {
  title: "Item",
  className: "name",
  getSortKey: (row) => row.name,
  renderCell: (row) => createElement("a", { href: `#run-${row.index}` }, renderText(row.name)),
};

export const RUN_COLUMNS: Column<IndexedRow>[] = [
  ITEM_COLUMN,
  {
    title: "Status",
    className: "status",
    getSortKey: (row) => row.status,
    renderCell: (row) => renderBadge(row.status),
  },
  {
    title: "Answer or error",
    className: "preview",
    getSortKey: (row) => row.preview,
    renderCell: (row) => [
      row.isStale && createElement("span", "badge unfinished", "stale"),
      row.readError && createElement("span", "badge unfinished", "checkpoint unreadable"),
      renderText(row.preview),
    ],
  },
  {
    title: "Model",
    className: "backend",
    getSortKey: (row) => row.backend,
    renderCell: (row) => renderText(row.backend),
  },
  {
    title: "Turns",
    className: "number turns",
    getSortKey: (row) => row.turns,
    renderCell: (row) => formatNumber(row.turns),
  },
  {
    title: "Tokens",
    className: "number token-count",
    getSortKey: (row) => row.tokens,
    renderCell: (row) => formatNumber(row.tokens),
  },
  {
    title: "Cost",
    className: "number cost",
    getSortKey: (row) => row.costUsd ?? -1,
    renderCell: (row) => (row.costUsd === undefined ? "–" : formatCostTotal(row)),
  },
  { title: "Time", className: "number time", getSortKey: (row) => row.time?.total ?? -1, renderCell: renderTimeCell },
];

function renderTimeCell({ time }: RunRow): Child {
  if (!time) return "–";
  const { total, ...lanes } = time;
  return [formatDuration(total), renderBar(lanes, total)];
}

const REVIEW_COLUMN: Column<IndexedRow> = {
  title: "Review",
  className: "review-reasons",
  getSortKey: (row) => -(row.reviewReasons?.length ?? 0),
  renderCell: (row) => [
    row.status !== "ok" && renderBadge(row.status),
    row.cause && createElement("small", { title: row.preview }, escapeControlCharacters(row.cause)),
    row.reviewReasons?.map((reason) => createElement("span", "badge review", reason)),
  ],
};

export function createAnswerColumns({ answerFields, rows }: BatchOverview): Column<IndexedRow>[] {
  const fieldColumns = answerFields.map((title, index): Column<IndexedRow> => {
    const cells = rows.flatMap(({ answer }) => answer?.[index] ?? []);
    const isNumeric = cells.length > 0 && cells.every(({ value }) => typeof value === "number");
    const textClass = cells.some(({ quotes }) => quotes) ? "quoted" : "field";
    return {
      title,
      className: isNumeric ? "number" : textClass,
      getSortKey: (row) => row.answer?.[index]?.value ?? (isNumeric ? -Number.MAX_VALUE : ""),
      renderCell: (row) => renderAnswerCell(row.answer?.[index]),
    };
  });
  return [ITEM_COLUMN, REVIEW_COLUMN, ...fieldColumns];
}

/** A list is shown above the quotes in it. A quoted string is shown only within its source text. */
function renderAnswerCell(cell: AnswerCell | null | undefined): Child {
  if (!cell) return false;
  const quotes = cell.quotes?.map((quote) => renderQuote(quote, QUOTE_CONTEXT_CHARS));
  const lines = String(cell.value).split("\n");
  const lineElements = lines.map((line) => createElement("div", "", escapeControlCharacters(line)));
  return [
    !cell.isQuote && createElement("div", { className: "value", title: String(cell.value) }, lineElements),
    quotes,
  ];
}
