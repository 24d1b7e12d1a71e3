import type { JsonSchema } from "../core/json.ts";
import { truncateText } from "../core/text.ts";
import { createQuoteFinder, type QuoteFinder } from "../documents/find-quote.ts";
import type { ParsedDocument, Quote } from "../documents/index.ts";
import { restorePropertyNames } from "../providers/schema/property-aliases.ts";
import { QUOTE_KEYWORD } from "../providers/schema/quote-keyword.ts";
import { mapValue } from "../providers/schema/traverse.ts";
import { matchesBranch } from "../tools/match-schema.ts";
import { repairArguments } from "../tools/repair-arguments.ts";
import type { ResolvedRunOptions } from "./resolve-options.ts";

type QuoteField = { path: Quote["path"]; text: string };

/** `document` is absent for an image or a recording. */
type QuoteSource = { name: string; document?: ParsedDocument };

/** Checks the `x-quote` fields of one run's submissions against its attachments, or its prompt if it has none. */
export class QuoteChecker {
  readonly #options: ResolvedRunOptions;
  /** The quotes that the model has been told are not in the extracted text. */
  readonly #rejectedTexts = new Set<string>();

  constructor(options: ResolvedRunOptions) {
    this.#options = options;
  }

  /** Throws an error for the model if a quote is not found. */
  async locateQuotes(args: Record<string, unknown>): Promise<Quote[]> {
    const sources = await this.#listSources();
    // A quote from a scanned page or an image cannot be checked. If there is text too, the model must confirm it once.
    const visualSource = sources.find(({ document }) => !document || document.scannedPages.length > 0);
    const hasText = sources.some(({ document }) => document && !document.isScan);
    const quoteFinders = sources.flatMap(({ name, document }) =>
      document ? { name, findLocation: createQuoteFinder(document) } : [],
    );
    const quotes: Quote[] = [];
    const missingFields: QuoteField[] = [];
    for (const { path, text } of this.#listQuoteFields(args)) {
      const location = locateText(quoteFinders, text);
      const isUnverifiable = visualSource && text.trim() !== "" && (!hasText || this.#rejectedTexts.has(text));
      if (location) quotes.push({ path, ...location });
      else if (!isUnverifiable) missingFields.push({ path, text });
      else quotes.push({ path, source: visualSource.name, before: "", match: text, after: "", unverified: true });
    }
    if (missingFields.length === 0) return quotes;
    for (const { text } of missingFields) this.#rejectedTexts.add(text);
    throw new Error(formatRejection(missingFields, visualSource !== undefined));
  }

  async #listSources(): Promise<QuoteSource[]> {
    const { attachmentSet, prompt } = this.#options;
    if (!attachmentSet) return [{ name: "prompt", document: createTextDocument(prompt) }];
    return (await attachmentSet.parseAttachments()).map((attachment) => {
      if (attachment.kind === "document") return attachment;
      const { name, block } = attachment;
      return { name, document: block.type === "text" ? createTextDocument(block.text) : undefined };
    });
  }

  /** Reads the arguments and not the validated value, in which a schema library may have transformed the text. */
  #listQuoteFields(args: Record<string, unknown>): QuoteField[] {
    const { submitTool, isOutputWrapped } = this.#options;
    const schema = submitTool.inputSchema;
    const { value } = repairArguments(restorePropertyNames(args as never, schema), schema);
    return findQuoteFields(value, schema).map(({ path, text }) => ({
      path: path.slice(isOutputWrapped ? 1 : 0),
      text,
    }));
  }
}

function findQuoteFields(value: unknown, schema: JsonSchema): QuoteField[] {
  const fields = new Map<string, QuoteField>();
  const addStrings = (part: unknown, path: Quote["path"]) => {
    if (typeof part === "string") fields.set(JSON.stringify(path), { path, text: part });
    else if (typeof part === "object") {
      const entries = Array.isArray(part) ? part.entries() : Object.entries(part ?? {});
      for (const [key, child] of entries) addStrings(child, [...path, key]);
    }
  };
  mapValue(
    value,
    schema,
    (part, { schemas, path }) => {
      if (schemas.some((node) => node[QUOTE_KEYWORD] === true)) addStrings(part, [...path]);
      return part;
    },
    (branches, part) => {
      const matchingBranches = branches.filter((branch) => matchesBranch(branch, part, schema));
      return matchingBranches.length > 0 ? matchingBranches : branches;
    },
  );
  return [...fields.values()];
}

function locateText(
  quoteFinders: readonly { name: string; findLocation: QuoteFinder }[],
  text: string,
): Omit<Quote, "path"> | undefined {
  for (const { name, findLocation } of quoteFinders) {
    const location = findLocation(text);
    if (location) return { source: name, ...location };
  }
  return undefined;
}

function createTextDocument(text: string): ParsedDocument {
  return { format: "text", pages: [text], scannedPages: [], isScan: false };
}

function formatRejection(fields: readonly QuoteField[], hasVisualSource: boolean): string {
  const lines = fields.map(
    ({ path, text }) => `- ${path.join(".") || "answer"}: ${JSON.stringify(truncateText(text, 200))}`,
  );
  return [
    "These quotes were not found in the source:",
    ...lines,
    "Copy one continuous passage for each, exactly as it is written, and submit the whole answer again.",
    ...(hasVisualSource ? ["Keep a quote unchanged only if it is from a scanned page or an image."] : []),
  ].join("\n");
}
