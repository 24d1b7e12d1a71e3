import * as classes from "./classes.ts";
import type { ProviderOptions } from "./options.ts";
import { Provider } from "./provider.ts";
import { parseModel } from "./vendors.ts";

/** Creates a provider from `vendor/model`, such as `"groq/openai/gpt-oss-120b"`. The model id may contain slashes. */
export function createLLM(spec: string, options?: ProviderOptions): Provider {
  const { vendor, id } = parseModel(spec);
  const ProviderClass = Object.entries(classes).find(([name]) => name.toLowerCase() === vendor.name)?.[1];
  return ProviderClass ? new ProviderClass(id, options) : new Provider(vendor, id, options);
}
