export { Document, Image } from "./attachments.ts";
export * from "./classes.ts";
export { createLLM } from "./create-llm.ts";
export { BaseLLM, type CallOptions, type LLM } from "./llm.ts";
export type { ProviderOptions } from "./options.ts";
export type { Provider } from "./provider.ts";
