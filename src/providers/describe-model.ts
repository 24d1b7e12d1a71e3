import type { LLM } from "./llm.ts";

export type ModelDescription = { model?: string; vendor?: string };

/** The models that `llm` may call, the preferred one first. Providers have `model` and `vendor`; wrappers are unwrapped. */
export function listModels(llm: LLM): [ModelDescription, ...ModelDescription[]] {
  const {
    model,
    vendor,
    inner,
    llms = inner ? [inner] : [],
  } = llm as { model?: unknown; vendor?: unknown; inner?: LLM; llms?: LLM[] };
  if (typeof model === "string") return [{ model, vendor: typeof vendor === "string" ? vendor : undefined }];
  const [firstModel = {}, ...otherModels] = llms.flatMap(listModels);
  return [firstModel, ...otherModels];
}

/** `vendor/id` where the vendor is known. */
export function formatModel({ model = "custom", vendor }: ModelDescription): string {
  return vendor ? `${vendor}/${model}` : model;
}

/** Which of `models` wrote a reply that names `servedModel`. Vendors append a version to the id that was requested. */
export function findServingModel(models: readonly ModelDescription[], servedModel: string): ModelDescription {
  if (models.length === 1 && models[0]?.model) return models[0];
  const candidates = models.filter(({ model }) => model !== undefined && servedModel.startsWith(model));
  return candidates.sort((a, b) => (b.model?.length ?? 0) - (a.model?.length ?? 0))[0] ?? { model: servedModel };
}
