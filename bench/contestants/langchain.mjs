import { createTools, SYSTEM_PROMPT, WRITE_FILE_TOOL } from "../lib/data.mjs";
import { API_KEY, collectText, createMessages, MODEL } from "./common.mjs";

const models = {
  chat: async (baseURL, options) =>
    new (await import("@langchain/openai")).ChatOpenAI({ ...options, configuration: { baseURL } }),
  anthropic: async (anthropicApiUrl, options) =>
    new (await import("@langchain/anthropic")).ChatAnthropic({ ...options, anthropicApiUrl }),
  gemini: async (baseUrl, options) =>
    new (await import("@langchain/google-genai")).ChatGoogleGenerativeAI({ ...options, baseUrl }),
};

const createModel = ({ url, wire }) => models[wire](url, { model: MODEL, apiKey: API_KEY });

export async function generate(job) {
  const model = await createModel(job);
  return async (prompt) => (await model.invoke(createMessages(prompt))).text;
}

export async function stream(job) {
  const model = await createModel(job);
  return async (prompt) => collectText(await model.stream(createMessages(prompt)), (chunk) => chunk.text);
}

export async function toolCall(job) {
  const model = (await createModel(job)).bindTools([{ type: "function", function: WRITE_FILE_TOOL }]);
  return async (prompt) => {
    const json = await collectText(
      await model.stream(createMessages(prompt)),
      (chunk) => chunk.tool_call_chunks[0]?.args,
    );
    return JSON.parse(json).content;
  };
}

async function buildAgent(job) {
  const { createAgent, tool } = await import("langchain");
  const tools = (await createTools(job)).map(({ input, run, ...definition }) =>
    tool(run, { ...definition, schema: input }),
  );
  const instance = createAgent({ model: await createModel(job), systemPrompt: SYSTEM_PROMPT, tools });
  return instance.withConfig({ recursionLimit: 2 * job.turns + 1 });
}

const createInput = (content) => ({ messages: [{ role: "user", content }] });

export async function agent(job) {
  const instance = await buildAgent(job);
  return async (prompt) => (await instance.invoke(createInput(prompt))).messages.at(-1).text;
}

export async function streamedAgent(job) {
  const instance = await buildAgent(job);
  const extractText = ([message]) => (message.type === "ai" ? message.text : "");
  return async (prompt) =>
    collectText(await instance.stream(createInput(prompt), { streamMode: "messages" }), extractText);
}
