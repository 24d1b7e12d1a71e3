import { OptionError } from "../core/errors.ts";
import { type Env, readEnvVariable } from "../core/options.ts";
import { parseModel, type VendorName } from "../providers/vendors.ts";
import type { AgentConfig } from "./candidate.ts";

export const DEFAULT_MODEL = "doubao-seed-2-1-turbo-260628";

/** The candidates that have `DEFAULT_MODEL` because no model was named. */
export const defaultedCandidates = new WeakSet<AgentConfig>();

/** Model ids to suggest for each vendor that needs a key. A cloud has a second one if Claude has other variables. */
const EXAMPLE_IDS = {
  openai: ["gpt-6-luna"],
  anthropic: ["claude-sonnet-5"],
  gemini: ["gemini-3.8-flash"],
  groq: ["openai/gpt-oss-120b"],
  together: ["openai/gpt-oss-120b"],
  deepseek: ["deepseek-flash"],
  mistral: ["mistral-medium-latest"],
  xai: ["grok-4.7"],
  openrouter: ["openai/gpt-6-luna"],
  fireworks: ["accounts/fireworks/models/gpt-oss-120b"],
  cerebras: ["gpt-oss-120b"],
  ark: [DEFAULT_MODEL],
  azure: ["DEPLOYMENT", "claude-sonnet-5"],
  bedrock: ["global.anthropic.claude-sonnet-5"],
  vertex: ["gemini-3.8-flash"],
  ollama: [],
  vllm: [],
  lmstudio: [],
  llamacpp: [],
} satisfies Record<VendorName, string[]>;

export type ModelSuggestion = { keyVariable: string; model: string };

/** Returns one `model` value for each key variable that is set in `env`. */
export function suggestModels(env: Env): ModelSuggestion[] {
  const suggestions = new Map<string, ModelSuggestion>();
  const models = Object.entries(EXAMPLE_IDS).flatMap(([name, ids]) => ids.map((id) => `${name}/${id}`));
  for (const model of models) {
    const keyVariable = parseModel(model).vendor.keyVariables.find((name) => readEnvVariable(env, name));
    if (keyVariable && !suggestions.has(keyVariable)) suggestions.set(keyVariable, { keyVariable, model });
  }
  return [...suggestions.values()];
}

/** The error for a run that names no model, when the key of the default model is not set. */
export function createMissingModelError(env: Env, cause: unknown): OptionError {
  const choices = suggestModels(env).map(({ keyVariable, model }) => `"${model}" (${keyVariable} is set)`);
  const nextStep =
    choices.length > 0
      ? `Use one of: ${choices.join(", ")}`
      : 'No other API key is set either. Set one, such as OPENAI_API_KEY for "openai/gpt-6-luna", or use a local server: "ollama/MODEL"';
  const problem = `is not set, nor is the MODEL variable, and the default model needs ARK_API_KEY. ${nextStep}`;
  return new OptionError("model", problem, { cause });
}
