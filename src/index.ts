export * from "./agent/index.ts";
export * from "./batch/index.ts";
export * from "./core/index.ts";
export {
  DocumentError,
  type DocumentErrorReason,
  findQuote,
  formatDocumentText,
  type ParsedDocument,
  parseDocument,
  type Quote,
  type QuoteLocation,
  readDocument,
} from "./documents/index.ts";
export * from "./journal/index.ts";
export * from "./providers/index.ts";
export * from "./providers/wrappers/index.ts";
export * from "./report/index.ts";
export * from "./run/index.ts";
export * from "./serving/index.ts";
export * from "./tools/builtin/index.ts";
export * from "./tools/index.ts";
export * from "./tools/mcp/index.ts";
