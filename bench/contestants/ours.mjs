import { createTools, SYSTEM_PROMPT, WRITE_FILE_TOOL } from "../lib/data.mjs";
import { API_KEY, collectText, createMessages, MODEL } from "./common.mjs";

export async function createProvider({ url, wire }) {
  const { OpenAI, Anthropic, Gemini } = await import("anyharness");
  const Provider = { chat: OpenAI, anthropic: Anthropic, gemini: Gemini }[wire];
  return new Provider(MODEL, { baseUrl: url, apiKey: API_KEY });
}

export async function generate(job) {
  const llm = await createProvider(job);
  return async (prompt) => (await llm.generate(createMessages(prompt))).content;
}

export async function stream(job) {
  const llm = await createProvider(job);
  return (prompt) => collectText(llm.stream(createMessages(prompt)));
}

export async function toolCall(job) {
  const llm = await createProvider(job);
  const { name, description, parameters: inputSchema } = WRITE_FILE_TOOL;
  return async (prompt) => {
    for await (const event of llm.streamEvents(createMessages(prompt), {
      tools: [{ name, description, inputSchema }],
    })) {
      if (event.type === "completed") return event.response.toolCalls[0].arguments.content;
    }
  };
}

async function createAgent(job) {
  const { Agent, tool } = await import("anyharness");
  const tools = (await createTools(job)).map((definition) => tool(definition));
  return new Agent(await createProvider(job), { system: SYSTEM_PROMPT, tools, maxTurns: job.turns });
}

export async function agent(job) {
  const instance = await createAgent(job);
  return async (prompt) => (await instance.run(prompt)).output;
}

export async function streamedAgent(job) {
  const instance = await createAgent(job);
  return (prompt) => collectText(instance.stream(prompt));
}
