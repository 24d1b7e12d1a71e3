// Each session has its own client, so the traits that a response reveals are cached for the whole process.
import type { ModelSettings, RequestBody } from "./wires/wire.ts";

/** What earlier responses showed about a model and its server. A field is undefined until a response shows it. */
export type ModelTraits = {
  /** The chat template writes `<think>`, so the output starts inside the reasoning. */
  omitsOpeningThinkTag?: boolean;
  /** The server is Ollama, whichever vendor the caller named. */
  truncatesPrompts?: boolean;
};

const MAX_MODEL_COUNT = 1000;

const traitsByModel = new Map<string, ModelTraits>();

export function getModelTraits(baseUrl: string, settings: ModelSettings, extraBody?: RequestBody): ModelTraits {
  // `reasoningEffort` and `extraBody` can switch reasoning on and off.
  const key = JSON.stringify([baseUrl, settings.model, settings.reasoningEffort, extraBody]);
  const traits = traitsByModel.get(key) ?? {};
  if (traitsByModel.size >= MAX_MODEL_COUNT) traitsByModel.clear();
  traitsByModel.set(key, traits);
  return traits;
}
