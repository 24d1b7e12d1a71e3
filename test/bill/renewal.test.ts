import { setTimeout as sleep } from "node:timers/promises";
import { Agent, createLLM, runAgent, tool } from "anyharness";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { CLAUDE, createTool, submitTool } from "./support.ts";

const MINUTE_MS = 60_000;
const PRICES = { [CLAUDE]: { input: 1, output: 5, cacheRead: 0.1, cacheWrite: 1.25 } };
const CACHED_USAGE = { input_tokens: 0, cache_read_input_tokens: 10_000, output_tokens: 0 };

beforeEach(() => void vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "hrtime"] }));
afterEach(() => void vi.useRealTimers());

const createResponse = (content, stop_reason) =>
  Response.json({ type: "message", model: "claude-sonnet-5", content, stop_reason, usage: CACHED_USAGE });
const createCallResponse = (name) => createResponse([{ type: "tool_use", id: name, name, input: {} }], "tool_use");
const createRateLimit = (minutes) =>
  Response.json(
    { error: { type: "rate_limit_error" } },
    { status: 429, headers: { "retry-after": String(minutes * 60) } },
  );

/** `responses` answer the turns in order. */
function createVendor(responses, answerRenewal = () => createResponse([], "max_tokens")) {
  const turnBodies = [];
  const renewalBodies = [];
  async function fetch(_url, init) {
    const body = JSON.parse(init.body);
    (body.max_tokens === 0 ? renewalBodies : turnBodies).push(body);
    return body.max_tokens === 0 ? answerRenewal() : responses.shift();
  }
  return { llm: createLLM(CLAUDE, { apiKey: "dummy", env: {}, fetch, maxRetries: 0 }), turnBodies, renewalBodies };
}

/** Advances the clock in steps, between which requests can finish. */
async function advanceMinutes(minutes) {
  for (let stepIndex = 0; stepIndex < 2 * minutes; stepIndex++) {
    await sleep(2);
    await vi.advanceTimersByTimeAsync(MINUTE_MS / 2);
  }
  return "done";
}

async function runWithSlowTool(minutes, options, answerRenewal) {
  const answer = createResponse([{ type: "text", text: "Done." }], "end_turn");
  const vendor = createVendor([createCallResponse("wait"), answer], answerRenewal);
  const run = () => advanceMinutes(minutes);
  const tools = [tool({ name: "wait", description: "Waits.", input: { type: "object" }, timeoutMs: Infinity, run })];
  return { ...vendor, result: await new Agent(vendor.llm, { tools, prices: PRICES, ...options }).run("Go.") };
}

test("close() aborts a renewal in flight", async () => {
  let renewalSignal: AbortSignal;
  let cacheEntry: { renew(signal: AbortSignal): Promise<unknown> };
  const fetch = async (_url, { body, signal }) => {
    if (JSON.parse(body).max_tokens !== 0) return createResponse([{ type: "text", text: "Done." }], "end_turn");
    renewalSignal = signal;
    return new Promise(() => {});
  };
  const llm = createLLM(CLAUDE, { apiKey: "dummy", env: {}, fetch });
  const cache = { isContinued: true, onCached: (entry) => (cacheEntry = entry) };
  await llm.generate([{ role: "user", content: "Go." }], { cache });
  const renewal = cacheEntry.renew(new AbortController().signal).catch((error) => error);
  await sleep(1);
  await llm.close();
  expect([(await renewal).name, renewalSignal.aborted]).toEqual(["AbortError", true]);
});

test("a slow tool renews the last request's entry, which counts in usage and cost but not as a turn", async () => {
  const { result, turnBodies, renewalBodies } = await runWithSlowTool(10);
  expect(renewalBodies).toEqual(Array(2).fill({ ...turnBodies[0], max_tokens: 0, stream: undefined }));
  expect(result).toMatchObject({ turns: 2, usage: { cachedTokens: 40_000 }, costUsd: expect.closeTo(0.004, 6) });
  await advanceMinutes(10);
  expect(renewalBodies).toHaveLength(2);
});

test.each([
  ["a wait within the lifetime", 4, {}, undefined, 0],
  ["a wait that outlasts the saving", 70, {}, undefined, 11],
  ["a cost cap that the first renewal reaches", 15, { maxCostUsd: 0.0015 }, undefined, 1],
  ["a refused renewal", 15, {}, () => createRateLimit(1), 1],
])("%s limits the renewals", async (_name, minutes, options, answerRenewal, expectedCount) => {
  const { renewalBodies } = await runWithSlowTool(minutes, options, answerRenewal);
  expect(renewalBodies).toHaveLength(expectedCount);
});

test.each([
  [6, 1],
  [60, 0],
])("a rate limit of %i minutes causes %i renewals", async (minutes, expectedCount) => {
  const responses = [createCallResponse("step"), createRateLimit(minutes), createCallResponse("submit")];
  const { llm, renewalBodies } = createVendor(responses);
  let clockAdvanced;
  const onEvent = ({ type }) => {
    if (type === "waiting") clockAdvanced = advanceMinutes(minutes + 1);
  };
  await runAgent({
    llm,
    prompt: "Go.",
    tools: [createTool("step"), submitTool],
    submitTool: submitTool,
    prices: PRICES,
    onEvent,
  });
  await clockAdvanced;
  expect(renewalBodies).toHaveLength(expectedCount);
});
