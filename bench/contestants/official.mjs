// openai, @anthropic-ai/sdk and @google/genai. Their plain streams and a hand-written loop cost less than their helpers.
import { createTools, SYSTEM_PROMPT, WRITE_FILE_TOOL } from "../lib/data.mjs";
import { API_KEY, addChunk, collectText, createChatLoop, createMessages, MODEL, toChatTools } from "./common.mjs";

async function createClient({ url }) {
  const { OpenAI } = await import("openai");
  const { completions } = new OpenAI({ baseURL: url, apiKey: API_KEY }).chat;
  const streamChunks = (body) => completions.create({ model: MODEL, stream: true, ...body });
  return {
    streamChunks,
    requestUnstreamed: async (body) => (await completions.create({ model: MODEL, ...body })).choices[0].message,
    async requestStreamed(body) {
      const message = { role: "assistant", content: "" };
      for await (const chunk of await streamChunks(body)) addChunk(message, chunk);
      return message;
    },
  };
}

export async function generate(job) {
  const { requestUnstreamed } = await createClient(job);
  return async (prompt) => (await requestUnstreamed({ messages: createMessages(prompt) })).content;
}

const streams = {
  async chat(job) {
    const { streamChunks } = await createClient(job);
    return async (prompt) =>
      collectText(await streamChunks({ messages: createMessages(prompt) }), (chunk) => chunk.choices[0]?.delta.content);
  },
  async anthropic({ url }) {
    const { Anthropic } = await import("@anthropic-ai/sdk");
    const client = new Anthropic({ baseURL: url, apiKey: API_KEY });
    const body = { model: MODEL, max_tokens: 1024, system: SYSTEM_PROMPT, stream: true };
    return async (content) =>
      collectText(
        await client.messages.create({ ...body, messages: [{ role: "user", content }] }),
        (event) => event.delta?.text,
      );
  },
  async gemini({ url }) {
    const { GoogleGenAI } = await import("@google/genai");
    const { models } = new GoogleGenAI({ apiKey: API_KEY, httpOptions: { baseUrl: url } });
    const body = { model: MODEL, config: { systemInstruction: SYSTEM_PROMPT } };
    return async (contents) =>
      collectText(await models.generateContentStream({ ...body, contents }), (chunk) => chunk.text);
  },
};

export const stream = (job) => streams[job.wire](job);

export async function toolCall(job) {
  const { requestStreamed } = await createClient(job);
  return async (prompt) => {
    const message = await requestStreamed({
      messages: createMessages(prompt),
      tools: [{ type: "function", function: WRITE_FILE_TOOL }],
    });
    return JSON.parse(message.tool_calls[0].function.arguments).content;
  };
}

async function createAgentLoop(job, requestCompletion) {
  const definitions = await createTools(job);
  const tools = toChatTools(definitions);
  return createChatLoop(definitions, (messages) => requestCompletion({ messages, tools }));
}

export const agent = async (job) => createAgentLoop(job, (await createClient(job)).requestUnstreamed);
export const streamedAgent = async (job) => createAgentLoop(job, (await createClient(job)).requestStreamed);
