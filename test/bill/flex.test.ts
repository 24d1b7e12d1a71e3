import { ConfigurationError, createLLM, Message, runAgent } from "anyharness";
import { expect, onTestFinished, test, vi } from "vitest";
import { CLAUDE, createCallReply, createTool, GPT, hasToolResult, startServer, submitTool } from "./support.ts";

const GEMINI = "gemini/gemini-3.5-flash";
const MESSAGES = [Message.human("Go.")];
const NO_CAPACITY = { fault: "no_capacity", retryAfterMs: 1 };
const TASK = { prompt: "Go.", tools: [submitTool], submitTool: submitTool };
const PRICES = { [GPT]: { input: 1, output: 0 } };
const SUBMIT_REPLY = createCallReply("submit", { usage: { promptTokens: 1_000_000 } });
const listTiers = ({ requests }) => requests.map(({ tier }) => tier);

test.each([
  [GPT, { api: "responses" }],
  [GPT, { api: "chat" }],
  [GEMINI, {}],
])("%s %j waits for capacity beyond the default retries, and stays on the tier", async (model, options) => {
  const server = await startServer([...Array(4).fill(NO_CAPACITY), "Done."]);
  const response = await createLLM(model, { env: server.env, tier: "flex", ...options }).generate(MESSAGES);
  expect(response).toMatchObject({ content: "Done.", tier: "flex" });
  expect(listTiers(server)).toEqual(Array(5).fill("flex"));
});

test("an explicit maxRetries limits the wait for capacity", async () => {
  const server = await startServer(() => NO_CAPACITY);
  const llm = createLLM(GPT, { env: server.env, tier: "flex", maxRetries: 1 });
  await expect(llm.generate(MESSAGES)).rejects.toMatchObject({ kind: "rate_limit" });
  expect(server.requests).toHaveLength(2);
});

test.each(["native", "openai", "deepseek"])("a run on %s waits for capacity and costs half", async (harness) => {
  const server = await startServer([NO_CAPACITY, SUBMIT_REPLY]);
  const result = await runAgent({ ...TASK, harness, model: GPT, env: server.env, tier: "flex", prices: PRICES });
  expect(listTiers(server)).toEqual(["flex", "flex"]);
  expect(result.costUsd).toBe(0.5);
});

test("a run's stream may be silent for 20 minutes", async () => {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "hrtime"] });
  onTestFinished(() => void vi.useRealTimers());
  const server = await startServer(() => {
    if (server.requests.length === 1) vi.advanceTimersByTime(20 * 60_000);
    return SUBMIT_REPLY;
  });
  await runAgent({
    ...TASK,
    harness: "native",
    model: GPT,
    env: server.env,
    tier: "flex",
    limits: { maxTotalWaitMs: 0 },
  });
  expect(server.requests).toHaveLength(1);
});

test("a reply that names no discounted tier costs the full price", async () => {
  const server = await startServer([SUBMIT_REPLY]);
  const llm = createLLM(GPT, { env: server.env, tier: "flex", extraBody: { service_tier: undefined } });
  expect((await runAgent({ ...TASK, llm, prices: PRICES })).costUsd).toBe(1);
});

test.each([
  [undefined, "flex"],
  ["standard", undefined],
])("a child run with tier %s is served on %s", async (tier, expectedTier) => {
  const server = await startServer((request) =>
    createCallReply(request.tools.length > 1 && !hasToolResult(request) ? "delegate" : "submit"),
  );
  const delegateTool = createTool(
    "delegate",
    async (_input, parent) => (await runAgent({ ...TASK, tier, parent })).text,
  );
  await runAgent({
    ...TASK,
    tools: [delegateTool, submitTool],
    harness: "native",
    model: GPT,
    env: server.env,
    tier: "flex",
  });
  expect(listTiers(server)).toEqual(["flex", expectedTier, "flex"]);
});

test("a tier that cannot apply is a ConfigurationError before any request", async () => {
  const server = await startServer([]);
  const { env } = server;
  expect(() => createLLM(CLAUDE, { env, tier: "flex" })).toThrow(/tier "flex" needs .* received anthropic/);
  expect(() => createLLM(GPT, { env, tier: "batch" })).toThrow(ConfigurationError);
  for (const backend of [
    { harness: "claude", model: CLAUDE, env },
    { env: { ...env, MODEL_POOL: `native:${GPT},native:${CLAUDE}` } },
    { llm: createLLM(GPT, { env }) },
  ]) {
    await expect(runAgent({ ...TASK, ...backend, tier: "flex" })).rejects.toThrow(/^tier /);
  }
  expect(server.requests).toEqual([]);
});
