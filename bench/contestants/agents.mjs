import { createTools, SYSTEM_PROMPT, WRITE_FILE_TOOL } from "../lib/data.mjs";
import { API_KEY, collectText, MODEL } from "./common.mjs";

async function createModel({ url, turns }, definitions = [], settings = {}) {
  const { Agent, OpenAIProvider, Runner, setTracingDisabled, tool } = await import("@openai/agents");
  setTracingDisabled(true);
  const runner = new Runner({
    modelProvider: new OpenAIProvider({ baseURL: url, apiKey: API_KEY, useResponses: false }),
  });
  const tools = definitions.map(({ input, run, ...definition }) =>
    tool({ parameters: input, execute: run, ...definition }),
  );
  const agent = new Agent({ name: "bench", model: MODEL, instructions: SYSTEM_PROMPT, tools, ...settings });
  return (prompt, stream) => runner.run(agent, prompt, { maxTurns: turns, stream });
}

export async function generate(job, tools) {
  const run = await createModel(job, tools);
  return async (prompt) => (await run(prompt)).finalOutput;
}

export async function stream(job, tools) {
  const run = await createModel(job, tools);
  return async (prompt) => collectText((await run(prompt, true)).toTextStream());
}

export async function toolCall(job) {
  const tools = [{ ...WRITE_FILE_TOOL, run: ({ content }) => content }];
  const run = await createModel(job, tools, { toolUseBehavior: "stop_on_first_tool" });
  return async (prompt) => {
    const result = await run(prompt, true);
    await result.completed;
    return result.finalOutput;
  };
}

export const agent = async (job) => generate(job, await createTools(job));
export const streamedAgent = async (job) => stream(job, await createTools(job));
