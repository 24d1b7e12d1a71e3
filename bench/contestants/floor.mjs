// The lower bound: node:http, eventsource-parser and JSON.parse, with no retries, timeouts or error handling.
import { createTools, WRITE_FILE_TOOL } from "../lib/data.mjs";
import { API_KEY, addChunk, createChatLoop, createMessages, MODEL, toChatTools } from "./common.mjs";

function createPostFunction({ url }) {
  const { protocol, hostname: host, port } = new URL(url);
  const headers = { "content-type": "application/json", authorization: `Bearer ${API_KEY}` };
  let http;
  let options;
  return (body, onText) => {
    // Loaded on first use, as in every library.
    http ??= process.getBuiltinModule(protocol.slice(0, -1));
    options ??= { method: "POST", host, port, headers, agent: new http.Agent({ keepAlive: true }) };
    return new Promise((resolve) => {
      http.request(options, (response) => response.setEncoding("utf8").on("data", onText).on("end", resolve)).end(body);
    });
  };
}

function createUnstreamedClient(job) {
  const sendPost = createPostFunction(job);
  return async (body) => {
    let text = "";
    await sendPost(body, (chunk) => {
      text += chunk;
    });
    return JSON.parse(text).choices[0].message;
  };
}

const eventReducers = {
  chat: addChunk,
  anthropic(message, event) {
    message.content += event.delta?.text ?? "";
  },
  gemini(message, event) {
    message.content += event.candidates[0].content.parts[0].text;
  },
};

async function createStreamedClient(job) {
  const { createParser } = await import("eventsource-parser");
  const sendPost = createPostFunction(job);
  const applyEvent = eventReducers[job.wire];
  return async (body) => {
    const message = { role: "assistant", content: "" };
    await sendPost(
      body,
      createParser({ onEvent: ({ data }) => data === "[DONE]" || applyEvent(message, JSON.parse(data)) }).feed,
    );
    return message;
  };
}

const encodeBody = (prompt, otherFields) =>
  JSON.stringify({ model: MODEL, messages: createMessages(prompt), ...otherFields });

export function generate(job) {
  const requestCompletion = createUnstreamedClient(job);
  return async (prompt) => (await requestCompletion(encodeBody(prompt))).content;
}

export async function stream(job) {
  const requestCompletion = await createStreamedClient(job);
  return async (prompt) => (await requestCompletion(encodeBody(prompt, { stream: true }))).content;
}

export async function toolCall(job) {
  const requestCompletion = await createStreamedClient(job);
  return async (prompt) => {
    const message = await requestCompletion(
      encodeBody(prompt, { stream: true, tools: [{ type: "function", function: WRITE_FILE_TOOL }] }),
    );
    return JSON.parse(message.tool_calls[0].function.arguments).content;
  };
}

/** The tools and each message are encoded once. */
async function createAgentLoop(job, requestCompletion, stream) {
  const tools = await createTools(job);
  const head = Buffer.from(
    JSON.stringify({ model: MODEL, stream, tools: toChatTools(tools), messages: [] }).slice(0, -2),
  );
  const tail = Buffer.from("]}");
  const encodeMessage = (message) => Buffer.from((message.role === "system" ? "" : ",") + JSON.stringify(message));
  return createChatLoop(
    tools,
    (messages) => requestCompletion(Buffer.concat([head, ...messages, tail])),
    encodeMessage,
  );
}

export const agent = (job) => createAgentLoop(job, createUnstreamedClient(job), false);
export const streamedAgent = async (job) => createAgentLoop(job, await createStreamedClient(job), true);
