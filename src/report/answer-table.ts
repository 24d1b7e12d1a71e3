import { redactFieldValue } from "../batch/tables/compare/redact-comparison.ts";
import { flattenFields, listFieldNames } from "../batch/tables/flatten.ts";
import { formatFieldValue } from "../batch/tables/format.ts";
import { formatQuoteLocation } from "../batch/tables/quote-location.ts";
import type { StoredItem } from "../batch/tables/read-items.ts";
import { redactSecrets } from "../core/redact.ts";
import { truncateText } from "../core/text.ts";
import type { Quote } from "../documents/index.ts";
import type { JournalRecord } from "../journal/store.ts";
import type { AnswerCell, QuoteExcerpt, RunRow } from "./data.ts";
import { selectEvents } from "./summary.ts";

const MAX_FIELDS = 50;
const MAX_VALUE_CHARS = 300;
const MAX_QUOTES_PER_CELL = 3;
const MAX_TABLE_CHARS = 16 * 2 ** 20;

/** Fills in `answer` of each row until the table reaches `MAX_TABLE_CHARS`. Rows to review are filled first. */
export function addAnswerCells(itemsByRow: Map<RunRow, StoredItem>) {
  const answers = [...itemsByRow].flatMap(([row, { answer }]) =>
    answer
      ? { row, fields: flattenFields(redactSecrets(answer.submitted), "answer"), quotes: answer.quotes ?? [] }
      : [],
  );
  const fieldNames = listFieldNames(answers.map(({ fields }) => fields));
  const answerFields = fieldNames.slice(0, MAX_FIELDS);
  let remainingChars = MAX_TABLE_CHARS;
  let omittedAnswerCount = 0;
  answers.sort((a, b) => Number(!a.row.reviewReasons) - Number(!b.row.reviewReasons));
  for (const { row, fields, quotes } of answers) {
    const cells = answerFields.map((name) => buildCell(name, fields.get(name), quotes));
    remainingChars -= JSON.stringify(cells).length;
    if (remainingChars >= 0) row.answer = cells;
    else omittedAnswerCount++;
  }
  return { answerFields, omittedFieldCount: fieldNames.length - answerFields.length, omittedAnswerCount };
}

function buildCell(name: string, value: unknown, quotes: Quote[]): AnswerCell | null {
  if (value === undefined || value === null) return null;
  if (typeof value === "number") return { value };
  const text = truncateText(Array.isArray(value) ? formatList(value) : formatFieldValue(value), MAX_VALUE_CHARS);
  const fieldQuotes = quotes.filter(({ path }) => `${path.join(".")}.`.startsWith(`${name}.`));
  if (fieldQuotes.length === 0) return { value: text };
  const excerpts = fieldQuotes.slice(0, MAX_QUOTES_PER_CELL).map(toQuoteExcerpt);
  return { value: text, isQuote: typeof value === "string", quotes: excerpts };
}

/** One line for each element, with the values of an object separated by dots. */
function formatList(list: unknown[]): string {
  const formatElement = (element: unknown) =>
    [...flattenFields(element, "").values()].map(formatFieldValue).join(" · ");
  return list.slice(0, MAX_VALUE_CHARS).map(formatElement).join("\n");
}

export function toQuoteExcerpt(quote: Quote): QuoteExcerpt {
  const { path, before, match, after } = quote;
  const location = redactSecrets(formatQuoteLocation(quote));
  const field = path.join(".");
  // A credential can span the edge of the quote, or be marked by the field's name. Such a quote loses its context.
  const sourceText = before + match + after;
  const redactedMatch = redactFieldValue(field, match) as string;
  const redactedText = redactSecrets(sourceText);
  if (redactedMatch !== match) return { field, location, before: "", match: redactedMatch, after: "" };
  const parts = { before: redactSecrets(before), match, after: redactSecrets(after) };
  const isSeparable = parts.before + match + parts.after === redactedText;
  return { field, location, ...(isSeparable ? parts : { before: "", match: redactedText, after: "" }) };
}

/** A request that was sent again after a vendor's error is not a reason for review. */
export function listReviewReasons(
  { status, answer }: StoredItem,
  records: readonly JournalRecord[],
): string[] | undefined {
  if (!answer) return undefined;
  const events = selectEvents(records).filter(({ scope }) => !scope);
  const acceptedEvent = events.findLast((event) => event.type === "tool_finished" && event.accepted);
  const submitTool = acceptedEvent?.type === "tool_finished" ? acceptedEvent.name : undefined;
  const reasons = [
    status === "stale" && "stale",
    events.some((event) => event.type === "tool_finished" && event.name === submitTool && event.result.isError) &&
      "retried",
    ...events.map((event) => event.type === "fallback" && (event.error.kind ? "fallback" : "escalated")),
    answer.quotes?.some(({ unverified }) => unverified) && "unverified quote",
  ].filter((reason) => typeof reason === "string");
  return reasons.length > 0 ? [...new Set(reasons)] : undefined;
}
