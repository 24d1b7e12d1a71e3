import { OptionError } from "../core/errors.ts";
import { checkChoice, checkValue } from "../core/options.ts";
import { parseModel, type Vendor } from "../providers/vendors.ts";
import { HARNESS_NAMES, type HarnessName, harnesses } from "./harnesses/index.ts";

/** A model on a runtime. */
export type AgentConfig = { harness: HarnessName; model: string };

export const formatCandidate = ({ harness, model }: AgentConfig) => `${harness}:${model}`;

/** Returns the vendor and its id for the model. `modelSource` names the option or variable in errors. */
export function resolveCandidate(config: AgentConfig, modelSource = "model"): { vendor: Vendor; id: string } {
  const { harness, model } = config;
  checkChoice("harness", String(harness), HARNESS_NAMES);
  const expected = `a string such as "openai/gpt-6-luna"${typeof model === "object" ? " (pass an LLM as llm)" : ""}`;
  checkValue(modelSource, model, expected, typeof model === "string" && model !== "");
  const { defaultVendor, wires } = harnesses[harness];
  const qualifiedModel = defaultVendor && !model.includes("/") ? `${defaultVendor}/${model}` : model;
  const { vendor, id } = parseModel(qualifiedModel, modelSource);
  if (wires && !vendor.wires.some((wire) => wires.includes(wire))) {
    throw new OptionError(
      modelSource,
      `must be of a vendor that the ${harness} harness supports, received "${model}". Use "${vendor.name}/${id}" on the native harness, which is the default for a model written vendor/id.`,
    );
  }
  return { vendor, id };
}
