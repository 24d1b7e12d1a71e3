import type { ProviderOptions } from "./options.ts";
import { Provider } from "./provider.ts";
import { type VendorName, vendors } from "./vendors.ts";

function createProviderClass(name: VendorName): new (model: string, options?: ProviderOptions) => Provider {
  return class extends Provider {
    constructor(model: string, options?: ProviderOptions) {
      super(vendors[name], model, options);
    }
  };
}

export class OpenAI extends createProviderClass("openai") {}
export class Anthropic extends createProviderClass("anthropic") {}
export class Gemini extends createProviderClass("gemini") {}
export class Groq extends createProviderClass("groq") {}
export class Together extends createProviderClass("together") {}
export class DeepSeek extends createProviderClass("deepseek") {}
export class Mistral extends createProviderClass("mistral") {}
export class XAI extends createProviderClass("xai") {}
export class OpenRouter extends createProviderClass("openrouter") {}
export class Fireworks extends createProviderClass("fireworks") {}
export class Cerebras extends createProviderClass("cerebras") {}
export class Ark extends createProviderClass("ark") {}
export class Ollama extends createProviderClass("ollama") {}
export class VLLM extends createProviderClass("vllm") {}
export class LMStudio extends createProviderClass("lmstudio") {}
export class LlamaCpp extends createProviderClass("llamacpp") {}
