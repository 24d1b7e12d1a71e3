import { createTools, SYSTEM_PROMPT, WRITE_FILE_TOOL } from "../lib/data.mjs";
import { API_KEY, collectText, MODEL } from "./common.mjs";

const models = {
  chat: async (options) => (await import("@ai-sdk/openai")).createOpenAI(options).chat(MODEL),
  anthropic: async (options) => (await import("@ai-sdk/anthropic")).createAnthropic(options)(MODEL),
  gemini: async (options) => (await import("@ai-sdk/google")).createGoogle(options)(MODEL),
};

const createRequest = async ({ url, wire }) => ({
  model: await models[wire]({ baseURL: url, apiKey: API_KEY }),
  instructions: SYSTEM_PROMPT,
  maxOutputTokens: 1024,
});

export async function generate(job, options) {
  const { generateText } = await import("ai");
  const baseOptions = { ...(await createRequest(job)), ...options };
  return async (prompt) => (await generateText({ ...baseOptions, prompt })).text;
}

export async function stream(job, options) {
  const { streamText } = await import("ai");
  const baseOptions = { ...(await createRequest(job)), ...options };
  return (prompt) => collectText(streamText({ ...baseOptions, prompt }).textStream);
}

export async function toolCall(job) {
  const { jsonSchema, streamText, tool } = await import("ai");
  const { name, description, parameters } = WRITE_FILE_TOOL;
  const baseOptions = {
    ...(await createRequest(job)),
    tools: { [name]: tool({ description, inputSchema: jsonSchema(parameters) }) },
  };
  return async (prompt) => (await streamText({ ...baseOptions, prompt }).toolCalls)[0].input.content;
}

async function createLoopOptions(job) {
  const { isStepCount, tool, zodSchema } = await import("ai");
  // Wrapped once, so that each schema is not converted again for every request.
  const wrapTool = ({ name, description, input, run }) => [
    name,
    tool({ description, inputSchema: zodSchema(input), execute: run }),
  ];
  return { tools: Object.fromEntries((await createTools(job)).map(wrapTool)), stopWhen: isStepCount(job.turns) };
}

export const agent = async (job) => generate(job, await createLoopOptions(job));
export const streamedAgent = async (job) => stream(job, await createLoopOptions(job));
