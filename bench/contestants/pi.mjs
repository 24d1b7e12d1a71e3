// pi always streams. Calling one API's module directly has the lowest overhead.
import { createTools, SYSTEM_PROMPT, WRITE_FILE_TOOL } from "../lib/data.mjs";
import { API_KEY, collectText, MODEL } from "./common.mjs";

const APIS = { chat: "openai-completions", anthropic: "anthropic-messages", gemini: "google-generative-ai" };

async function createModel({ url, wire }) {
  const api = APIS[wire];
  const { streamSimple } = await import(`@earendil-works/pi-ai/api/${api}`);
  const { normalizeContext } = await import("@earendil-works/pi-ai/utils/transcript");
  const cost = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
  const limits = { contextWindow: 1e9, maxTokens: 1024 };
  const model = { id: MODEL, name: MODEL, api, provider: "bench", baseUrl: url, input: ["text"], cost, ...limits };
  const streamFn = (_model, context, options) => streamSimple(model, context, { ...options, apiKey: API_KEY });
  const sendPrompt = (content, tools) =>
    streamFn(
      model,
      normalizeContext({ systemPrompt: SYSTEM_PROMPT, tools, messages: [{ role: "user", content, timestamp: 0 }] }),
    );
  return { model, streamFn, sendPrompt };
}

const extractDelta = (event) => (event?.type === "text_delta" ? event.delta : "");

export async function generate(job) {
  const { sendPrompt } = await createModel(job);
  return async (prompt) => (await sendPrompt(prompt).result()).content[0].text;
}

export async function stream(job) {
  const { sendPrompt } = await createModel(job);
  return (prompt) => collectText(sendPrompt(prompt), extractDelta);
}

export async function toolCall(job) {
  const { sendPrompt } = await createModel(job);
  return async (prompt) => (await sendPrompt(prompt, [WRITE_FILE_TOOL]).result()).content[0].arguments.content;
}

export async function agent(job) {
  const { Agent } = await import("@earendil-works/pi-agent-core");
  const { model, streamFn } = await createModel(job);
  const tools = (await createTools(job)).map(({ name, description, input, run }) => ({
    name,
    label: name,
    description,
    parameters: input.toJSONSchema(),
    execute: async (_id, args) => ({ content: [{ type: "text", text: run(args) }], details: {} }),
  }));
  return async (prompt) => {
    const instance = new Agent({ initialState: { systemPrompt: SYSTEM_PROMPT, model, tools }, streamFn });
    let text = "";
    instance.subscribe((event) => {
      text += extractDelta(event.assistantMessageEvent);
    });
    await instance.prompt(prompt);
    return text;
  };
}

export const streamedAgent = agent;
