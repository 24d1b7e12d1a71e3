import { createTools, WRITE_FILE_TOOL } from "../lib/data.mjs";
import { API_KEY, collectText, createMessages, MODEL } from "./common.mjs";

const createRequest = ({ url }, prompt) => ({
  baseURL: url,
  apiKey: API_KEY,
  model: MODEL,
  messages: createMessages(prompt),
});

export async function generate(job, options) {
  const { generateText } = await import("@xsai/generate-text");
  return async (prompt) => (await generateText({ ...createRequest(job, prompt), ...options })).text;
}

export async function stream(job, options) {
  const { streamText } = await import("@xsai/stream-text");
  return (prompt) => collectText(streamText({ ...createRequest(job, prompt), ...options }).textStream);
}

export async function toolCall(job) {
  const { streamText } = await import("@xsai/stream-text");
  const { rawTool } = await import("@xsai/tool");
  const tools = [rawTool({ ...WRITE_FILE_TOOL, execute: () => "written" })];
  return async (prompt) =>
    (await streamText({ ...createRequest(job, prompt), tools }).steps)[0].toolResults[0].args.content;
}

async function createLoopOptions(job) {
  const { tool } = await import("@xsai/tool");
  const wrapTool = ({ name, description, input, run }) => tool({ name, description, parameters: input, execute: run });
  return { tools: await Promise.all((await createTools(job)).map(wrapTool)), maxSteps: job.turns };
}

export const agent = async (job) => generate(job, await createLoopOptions(job));
export const streamedAgent = async (job) => stream(job, await createLoopOptions(job));
