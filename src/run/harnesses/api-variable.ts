import { type Env, readEnvChoice } from "../../core/options.ts";

/** The OpenAI API that `OPENAI_AGENTS_API` selects, if it is set. */
export function readApiVariable(env: Env): "responses" | "chat" | undefined {
  const apiName = readEnvChoice(env, "OPENAI_AGENTS_API", ["responses", "chat_completions"]);
  return apiName === "chat_completions" ? "chat" : apiName;
}
