import { ConfigurationError } from "../core/errors.ts";
import { isRecord } from "../core/json.ts";
import { checkValue } from "../core/options.ts";
import { truncateText } from "../core/text.ts";
import type { Attachment, CheckVerdict, OutputValue } from "../run/options.ts";
import type { Schema } from "../tools/schema.ts";
import type { BatchTask, TaskOptions } from "./options.ts";

/** The options of `runAgent`. `{{column}}` in `prompt`, `system` and the paths of `attachments` is filled from each item. */
export type PromptTaskOptions<Output extends Schema, Item> = Omit<TaskOptions, "output" | "check" | "submitTool"> & {
  output: Output;
  /** A string or `false` rejects the answer, as does a thrown error. It also runs on stored answers. */
  check?: (answer: OutputValue<Output>, item: Item) => CheckVerdict | Promise<CheckVerdict>;
};

/** A name has no quote or brace, so a JSON example in a prompt is not a placeholder. `\{{` is a literal `{{`. */
const PLACEHOLDER = /\\\{\{|\{\{([^{}"\n]*[^{}"\s][^{}"\n]*)\}\}/g;
/** One retry with the error message is worth its cost. After that the next model is more likely to succeed. */
const MAX_REJECTED_SUBMISSIONS = 2;

/** Creates a batch task from a prompt template and a schema. For a directory of files, attach `"{{path}}"`. */
export function createPromptTask<Output extends Schema, Item = Record<string, unknown>>(
  options: PromptTaskOptions<Output, Item>,
): BatchTask<Item> {
  const { prompt, system, attachments = [], check, limits } = options;
  checkValue("prompt", prompt, "a non-empty string", typeof prompt === "string" && prompt.trim() !== "");
  checkValue("attachments", attachments, "a list of file paths, file: URLs or blocks", Array.isArray(attachments));
  const templates = [prompt, system, ...attachments].filter((template) => typeof template === "string");
  const columns = [...new Set(templates.flatMap(listPlaceholders))];
  if (columns.length === 0) {
    throw new ConfigurationError(
      "prompt, system and attachments have no {{column}} placeholder. Every item would get the same task.",
    );
  }
  const task = (item: Item): TaskOptions => ({
    ...options,
    prompt: fillTemplate(prompt, item),
    system: system && fillTemplate(system, item),
    attachments: attachments.map((entry: Attachment) =>
      typeof entry === "string" ? fillTemplate(entry, item) : entry,
    ),
    check: check && ((answer) => check(answer, item)),
    limits: { maxRejectedSubmissions: MAX_REJECTED_SUBMISSIONS, ...limits },
  });
  return Object.assign(task, { columns });
}

function listPlaceholders(template: string): string[] {
  return [...template.matchAll(PLACEHOLDER)].flatMap(([, name]) => name?.trim() ?? []);
}

/** Values are inserted as text, and never read as templates themselves. */
function fillTemplate(template: string, item: unknown): string {
  return template.replace(PLACEHOLDER, (_match, name: string | undefined) => {
    if (name === undefined) return "{{";
    const column = name.trim();
    const value = readColumn(item, column);
    if (value === undefined) throw createColumnError(column, isRecord(item) ? Object.keys(item) : []);
    return typeof value === "object" && value !== null ? JSON.stringify(value) : String(value ?? "");
  });
}

/** An item from a file also answers to the lower-case form of each of its column names. */
function readColumn(item: unknown, column: string): unknown {
  if (!isRecord(item)) return undefined;
  const value = item[column] === undefined ? item[column.toLowerCase()] : item[column];
  return typeof value === "function" || column === "__proto__" ? undefined : value;
}

/** Throws for a placeholder of `task` that names a column which no item has. */
export function checkColumns(task: Pick<BatchTask<never>, "columns">, itemColumns: ReadonlySet<string>): void {
  const lowerCaseColumns = new Set([...itemColumns].map((column) => column.toLowerCase()));
  const unknownColumn = task.columns?.find((column) => !lowerCaseColumns.has(column.toLowerCase()));
  if (unknownColumn !== undefined) throw createColumnError(unknownColumn, [...itemColumns]);
}

function createColumnError(column: string, itemColumns: readonly string[]): ConfigurationError {
  const names = truncateText(itemColumns.map((name) => JSON.stringify(name)).join(", "), 1000) || "none";
  return new ConfigurationError(
    `The template has {{${column}}}, but there is no such column. The columns are: ${names}`,
  );
}
