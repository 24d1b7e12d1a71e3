import { isTextOnly, type Vendor, vendors } from "../vendors.ts";
import type { MediaTarget } from "./media-limits.ts";

const PDF_VENDORS = new Set(["anthropic", "gemini", "openai"]);
/** Vendors that pass a PDF on to the families in `PDF_MODELS`. */
const GATEWAY_VENDORS = /^(openrouter|azure|bedrock|vertex|foundry)/;
const PDF_MODELS = /\b(claude-|gemini-|gpt-|o\d)/;
/** Text-only models, and open models, which a compatible server offers under another vendor's base URL. */
const NO_PDF_MODELS =
  /gpt-(3\.5|oss|4$|4-0)|\bo[13]-mini|llama|qwen|gemma|deepseek|mi[sx]tral|\bphi|glm|kimi|minimax|\.gguf/i;

/** Whether the model reads a PDF's pages itself. Undefined for a custom LLM that names no vendor. */
export function acceptsPdf({ vendor, model = "" }: MediaTarget): boolean | undefined {
  if (vendor === undefined) return undefined;
  if (NO_PDF_MODELS.test(model)) return false;
  return PDF_VENDORS.has(vendor) || (GATEWAY_VENDORS.test(vendor) && PDF_MODELS.test(model));
}

/** False only for a model that is known to have no vision. */
export function acceptsImages({ vendor = "", model = "" }: MediaTarget): boolean {
  const vendorEntry = (vendors as Record<string, Vendor | undefined>)[vendor];
  return !(vendorEntry && isTextOnly(vendorEntry, model));
}
