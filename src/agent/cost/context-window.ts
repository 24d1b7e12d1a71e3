import { calcPrice } from "@pydantic/genai-prices";
import { formatModel, type ModelDescription } from "../../providers/describe-model.ts";

const windowsByModel = new Map<string, number | undefined>();

/** The model's context window in tokens, if the price list has it. */
export function findContextWindow({ vendor, model }: ModelDescription): number | undefined {
  if (!vendor || !model) return undefined;
  const key = formatModel({ vendor, model });
  if (!windowsByModel.has(key)) {
    windowsByModel.set(key, calcPrice({}, model, { providerId: vendor })?.model.context_window);
  }
  return windowsByModel.get(key);
}
