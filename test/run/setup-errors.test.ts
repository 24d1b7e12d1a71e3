import { Agent, configureLogging, createLLM, ModelPool, runAgent, tool } from "anyharness";
import { expect, test } from "vitest";
import { vendors } from "../../src/providers/vendors.ts";
import { startTestServer } from "../testing/serve.ts";

configureLogging({ level: "silent" });

const output = { type: "object", properties: { answer: { type: "string" } }, required: ["answer"] };
const createSubmitReply = () => ({ toolCalls: [{ name: "submit_answer", arguments: { answer: "yes" } }] });
const runTask = (options) => runAgent({ prompt: "Go.", output, model: "openai/any", env: {}, ...options });
const getMissingModelError = (env) => runTask({ model: undefined, env }).catch((error) => error);

test("without a model option, the default model runs if its key is set", async () => {
  const { env } = await startTestServer(createSubmitReply);
  const { effectiveConfig } = await runTask({ model: undefined, env });
  expect(effectiveConfig).toEqual({ harness: "openai", model: "doubao-seed-2-1-turbo-260628" });
});

test("without a model option, the error lists each key that is set with a model, and no key's value", async () => {
  const error = await getMissingModelError({
    OPENAI_API_KEY: "secret-1",
    GEMINI_API_KEY: "secret-2",
    XAI_API_KEY: " ",
  });
  expect(error).toMatchObject({ name: "ConfigurationError", option: "model" });
  expect(error.message).toBe(
    'model is not set, nor is the MODEL variable, and the default model needs ARK_API_KEY. Use one of: "openai/gpt-6-luna" (OPENAI_API_KEY is set), "gemini/gemini-3.8-flash" (GEMINI_API_KEY is set)',
  );
});

const KEY_VARIABLES = Object.values(vendors)
  .filter(({ name, keyOptional }) => !keyOptional && name !== "ark")
  .flatMap((vendor) => [...vendor.keyVariables, ...(vendor.selectRow?.("claude").keyVariables ?? [])]);

test.each([...new Set(KEY_VARIABLES)])("the model suggested for %s runs with that key alone", async (keyVariable) => {
  const server = await startTestServer(createSubmitReply);
  const urlVariables = Object.entries(server.env).filter(([, value]) => value.startsWith(server.url));
  const env = { ...Object.fromEntries(urlVariables), [keyVariable]: "dummy-key" };
  const { message } = await getMissingModelError(env);
  const [, model] = message.match(new RegExp(`"([^"]+)" \\(${keyVariable} is set\\)`));
  expect((await runTask({ model, env })).submitted).toEqual({ answer: "yes" });
});

test.each([
  [{ model: undefined }, /No other API key is set either.*"ollama\/MODEL"/],
  [{ model: "doubao-seed-2-1-turbo-260628" }, /^There is no API key for ark/],
  [{ model: createLLM("ollama/any") }, /^model must be a string .*pass an LLM as llm.*received an object$/],
  [{ model: undefined, env: { MODEL: "claude-sonnet-5" } }, /^MODEL must be .*Use "anthropic\/claude-sonnet-5"/],
  [{ output: undefined }, /needs output or submitTool, received neither/],
  [{ schema: output }, /no option "schema"\. Did you mean "output"\?/],
  [{ max_turns: 3 }, /Did you mean "maxTurns"\?/],
  [{ maxCost: 3 }, /Did you mean "maxCostUsd"\?/],
  [{ attachment: "a.pdf" }, /Did you mean "attachments"\?/],
  [{ apiKey: "secret" }, /Did you mean "env"\?/],
  [{ colour: "red" }, /no option "colour"\. Its options are/],
  [{ limits: 5 }, /^limits needs an object, received number/],
])("runAgent names the parameter and the next step (%#)", async (options, expectedMessage) => {
  await expect(runTask(options)).rejects.toThrow(expectedMessage);
});

test.each([
  [() => runAgent("Say hello."), /^runAgent\(\) needs an object, received string/],
  [() => tool(), /^tool\(\) needs an object, received undefined/],
  [() => tool({ name: "a", description: "A.", inputSchema: output }), /Did you mean "input"\?/],
  [() => createLLM("openai/any", { baseURL: "http://127.0.0.1" }), /Did you mean "baseUrl"\?/],
  [() => new Agent(createLLM("ollama/any"), { instructions: "Go." }), /Did you mean "system"\?/],
  [() => new ModelPool(["openai/any"]), /^candidates\[0\] must be an object such as .*received "openai\/any"/],
])(
  "an argument of the wrong type or name gives an error with the expected one (%#)",
  async (callApi, expectedMessage) => {
    await expect(async () => callApi()).rejects.toThrow(expectedMessage);
  },
);
