import { calcPrice } from "@pydantic/genai-prices";
import { Agent, Caching, createLLM, Fallback, ProviderError, runAgent, tool } from "anyharness";
import { ScriptedLLM } from "anyharness/testing";
import { expect, test } from "vitest";
import { createTokenUsage } from "../../src/core/usage.ts";
import { createCheckpointPath } from "../checkpoints/support.ts";
import {
  createCall,
  createCallReply,
  createKeepReply,
  createSubmitReply,
  FALLBACK_CONFIG,
} from "../conformance/suite.ts";
import { getRejection } from "../support/async.ts";
import { setUpFixture } from "./native-fixture.ts";

const cachedUsage = {
  promptTokens: 1_000_000,
  cachedTokens: 600_000,
  cacheWriteTokens: 100_000,
  completionTokens: 200_000,
};
const uncachedUsage = { promptTokens: 1_000_000, completionTokens: 1_000_000 };
const PRICE = { input: 3, output: 15, cacheRead: 0.3, cacheWrite: 3.75 };
const CLAUDE_MODEL = "anthropic/claude-sonnet-5";
const calculateListCost = (providerId, model, tokens) => calcPrice(tokens, model, { providerId }).total_price;
const LIST_COST_USD = calculateListCost("anthropic", "claude-sonnet-5", {
  input_tokens: 1e6,
  cache_read_tokens: 6e5,
  cache_write_tokens: 1e5,
  output_tokens: 2e5,
});

test.each([
  [{ [CLAUDE_MODEL]: PRICE }, 4.455],
  [{ "claude-sonnet-5": PRICE }, 4.455],
  [{ [CLAUDE_MODEL]: { ...PRICE, cacheWrite: undefined } }, 4.455],
  [{ other: PRICE }, LIST_COST_USD],
  [undefined, LIST_COST_USD],
])("with the prices %j a cached reply costs %s", async (prices, expected) => {
  const { run } = await setUpFixture([{ ...createSubmitReply("right"), usage: cachedUsage }]);
  expect((await run({ model: CLAUDE_MODEL, prices })).costUsd).toEqual(expected && expect.closeTo(expected, 9));
});

test("each model of a fallback has its own price, also after a restart", async () => {
  const prices = { "groq/first": { input: 1, output: 2 }, "together/backup": { input: 10, output: 20 } };
  const { run } = await setUpFixture([
    { ...createKeepReply("a"), usage: uncachedUsage },
    { fault: "auth" },
    { ...createSubmitReply("right"), usage: uncachedUsage },
  ]);
  const options = { fallback: FALLBACK_CONFIG, checkpoint: createCheckpointPath() };
  expect((await run({ ...options, prices })).costUsd).toBe(33);
  expect((await run({ ...options, prices })).costUsd).toBe(33);
  expect((await run({ ...options, prices: undefined })).costUsd).toBe(33);
});

test("an agent used as a tool is priced by its own model", async () => {
  const subAgentTool = new Agent(new ScriptedLLM([{ text: "Found.", usage: uncachedUsage }])).asTool({
    name: "ask",
    description: "Ask.",
  });
  const { run } = await setUpFixture([
    { ...createCallReply(createCall("ask", { task: "Search." })), usage: uncachedUsage },
    { ...createSubmitReply("right"), usage: uncachedUsage },
  ]);
  const prices = { first: { input: 1, output: 2 }, scripted: { input: 100, output: 200 } };
  expect(await run({ tools: [subAgentTool], prices })).toMatchObject({
    costUsd: 306,
    usage: { totalTokens: 6_000_000 },
  });
});

test("an agent used as a tool that reports no usage makes the cost an estimate", async () => {
  const subAgentTool = new Agent(new ScriptedLLM([{ text: "Found.", usage: null }])).asTool({
    name: "ask",
    description: "Ask.",
  });
  const { run } = await setUpFixture([
    createCallReply(createCall("ask", { task: "Search." })),
    createSubmitReply("right"),
  ]);
  const result = await run({ tools: [subAgentTool], prices: { first: PRICE, scripted: PRICE } });
  expect(result).toMatchObject({ usageComplete: false, costEstimated: true });
  expect(result.costUsd).toBeGreaterThan(0);
});

const createLLMOptions = (llm) => ({ llm, harness: undefined, model: undefined });

test.each([100_000, 300_000])(
  "a prompt of %d tokens is priced at the list rate for its length",
  async (promptTokens) => {
    const { run } = await setUpFixture([
      { ...createSubmitReply("right"), usage: { promptTokens, completionTokens: 1000 } },
    ]);
    const expectedUsd = calculateListCost("openai", "gpt-6-luna", { input_tokens: promptTokens, output_tokens: 1000 });
    expect((await run({ model: "openai/gpt-6-luna" })).costUsd).toBeCloseTo(expectedUsd, 9);
  },
);

test("a model without a price has no cost", async () => {
  const { run } = await setUpFixture([createSubmitReply("right")]);
  expect(await run()).not.toHaveProperty("costUsd");
});

test("with Fallback, the vendor/id of the model that served the reply sets the price", async () => {
  const { run, server } = await setUpFixture(({ model }) =>
    model === "a" ? { fault: "auth" } : { ...createSubmitReply("right"), usage: uncachedUsage },
  );
  const llm = new Fallback(["groq/a", "together/b"].map((model) => createLLM(model, { env: server.env })));
  const prices = { "groq/a": { input: 20, output: 0 }, "together/b": { input: 1, output: 0 } };
  expect((await run({ ...createLLMOptions(llm), prices })).costUsd).toBe(1);
});

test.each([
  ["without", undefined],
  ["with", () => {}],
])("a Fallback's failed request counts at its own model's price, %s streaming", async (_streaming, onEvent) => {
  const { server } = await setUpFixture([{ text: "Done.", usage: uncachedUsage }]);
  const error = new ProviderError("Unparseable", { kind: "malformed", usage: createTokenUsage(uncachedUsage) });
  const failingLLM = Object.assign(new ScriptedLLM(() => Promise.reject(error)), { vendor: "groq", model: "a" });
  const llm = new Caching(new Fallback([failingLLM, createLLM("together/b", { env: server.env })]));
  const prices = { "groq/a": { input: 20, output: 0 }, "together/b": { input: 1, output: 0 } };
  const agent = new Agent(llm, { prices });
  expect(await agent.run("Go.", { onEvent })).toMatchObject({ costUsd: 21, usage: { promptTokens: 2_000_000 } });
  expect((await agent.run("Go.", { onEvent })).costUsd).toBe(0);
});

test("an interrupted attempt that the provider retries is estimated, and a rejected one is free", async () => {
  const reply = { text: "Done.", usage: uncachedUsage };
  const { server } = await setUpFixture([{ fault: "connection" }, reply, { fault: "server", retryAfterMs: 1 }, reply]);
  const agent = new Agent(createLLM("groq/a", { env: server.env }), { prices: { "groq/a": { input: 1, output: 0 } } });
  const { costUsd, costEstimated } = await agent.run("Go.");
  expect([costUsd > 1, costEstimated]).toEqual([true, true]);
  const secondResult = await agent.run("Go.");
  expect([secondResult.costUsd, secondResult.costEstimated]).toEqual([1, undefined]);
});

test.each([
  ["azure/gpt-5", undefined, true],
  ["azure/gpt-5", { "azure/gpt-5": PRICE }, undefined],
  ["openai/gpt-5", undefined, undefined],
])(
  "%s with the prices %j has costEstimated %s, since a deployment may have a surcharge",
  async (name, prices, expected) => {
    const [vendor, model] = name.split("/");
    const llm = Object.assign(new ScriptedLLM([{ text: "Done.", usage: uncachedUsage }]), { vendor, model });
    const { costUsd, costEstimated } = await new Agent(llm, { prices }).run("Go.");
    expect([costUsd > 0, costEstimated]).toEqual([true, expected]);
  },
);

test("an Agent's result has its cost, and a Caching hit costs nothing", async () => {
  const { server } = await setUpFixture([{ text: "Done.", usage: uncachedUsage }]);
  const agent = new Agent(new Caching(createLLM("groq/a", { env: server.env })), {
    prices: { "groq/a": { input: 1, output: 2 } },
  });
  expect((await agent.run("Go.")).costUsd).toBe(3);
  expect((await agent.run("Go.")).costUsd).toBe(0);
});

test("the cost of an interrupted stream is estimated", async () => {
  const { run } = await setUpFixture([
    { fault: "connection", text: "Half a rep" },
    { ...createSubmitReply("right"), usage: uncachedUsage },
  ]);
  const result = await run({ prices: { first: { input: 1, output: 0 } } });
  expect(result.costEstimated).toBe(true);
  expect(result.costUsd).toBeGreaterThan(1);
});

const DOLLAR_PER_TURN_OPTIONS = { prices: { first: { input: 1, output: 0 } } };

test("maxCostUsd stops before the next request, and a higher cap continues without repeating a request", async () => {
  const replies = [..."abcd"].map(createKeepReply).concat(createSubmitReply("right"));
  const { run, getRunError, requests, handlerCalls } = await setUpFixture(
    replies.map((reply) => ({ ...reply, usage: uncachedUsage })),
  );
  const options = { ...DOLLAR_PER_TURN_OPTIONS, checkpoint: createCheckpointPath() };
  expect(await getRunError({ ...options, maxCostUsd: 2.5 })).toMatchObject({
    reason: "maxCostUsd",
    progress: { turns: 3 },
  });
  expect(await getRunError({ ...options, maxCostUsd: 2.5 })).toMatchObject({ reason: "maxCostUsd" });
  expect(requests).toHaveLength(3);
  expect((await run({ ...options, maxCostUsd: 10 })).costUsd).toBe(5);
  expect([requests.length, handlerCalls.length]).toEqual([5, 5]);
});

test("concurrent sub-agents reserve their cost, and continue under a higher cap", async () => {
  const childPrompt = "x".repeat(3_000_000);
  const { run, requests } = await setUpFixture(({ messages }) => {
    if (messages[0].content.length > 1000) return { toolCalls: [createCall("done")], usage: uncachedUsage };
    const reply = messages.length === 1 ? createCallReply(createCall("delegate")) : createSubmitReply("right");
    return { ...reply, usage: { promptTokens: 1, completionTokens: 0 } };
  });
  const finishTool = tool({ name: "done", description: "Finish.", input: { type: "object" }, run: () => "ok" });
  const startChild = (parent, index) =>
    runAgent({ parent, prompt: `${index}${childPrompt}`, tools: [finishTool], submitTool: finishTool });
  const delegateTool = tool({
    name: "delegate",
    description: "Delegate.",
    input: { type: "object" },
    resumable: true,
    async run(_input, ctx) {
      const outcomes = await Promise.allSettled([0, 1, 2, 3, 4].map((index) => startChild(ctx, index)));
      if (outcomes.some(({ status }) => status === "rejected")) throw new Error("A child failed");
    },
  });
  const options = { ...DOLLAR_PER_TURN_OPTIONS, tools: [delegateTool], checkpoint: createCheckpointPath() };
  expect(await getRejection(run({ ...options, maxCostUsd: 1.5 }))).toMatchObject({ reason: "maxCostUsd" });
  expect(requests).toHaveLength(1 + 2);
  expect((await run({ ...options, maxCostUsd: 10 })).costUsd).toBeCloseTo(5, 3);
  expect(requests).toHaveLength(2 + 5);
});

test("maxCostUsd is rejected before any request if a candidate has no price", async () => {
  const { getRunError, requests } = await setUpFixture([]);
  const error = await getRunError({ ...DOLLAR_PER_TURN_OPTIONS, fallback: FALLBACK_CONFIG, maxCostUsd: 1 });
  expect(error).toMatchObject({ name: "ConfigurationError", message: expect.stringContaining("together/backup") });
  expect(requests).toEqual([]);
});
