import { setTimeout as sleep } from "node:timers/promises";
import fc from "fast-check";
import { expect, test } from "vitest";
import { SharedPrefixFinder } from "../../src/batch/rate-limit/shared-prefix.ts";
import { createDeferred } from "../../src/core/async.ts";
import { createNumberedItems, setUpBatch } from "../batch/support.ts";
import { CLAUDE, LONG_TEXT, listBreakpoints } from "./support.ts";

const SUBMIT_REPLY = { toolCalls: [{ name: "submit", arguments: { echo: "a" } }] };
const ITEMS = createNumberedItems(4);
const createTaskOptions =
  (createTexts, model = CLAUDE) =>
  (item) => ({ harness: "native", model, ...createTexts(item) });

test.each([
  ["prompt", (body) => body.messages[0].content],
  ["system", (body) => body.system],
])(
  "the text that items share at the start of %s ends in a breakpoint, and no character changes",
  async (name, getParts) => {
    const { server, run } = await setUpBatch(() => SUBMIT_REPLY);
    const taskOptions = createTaskOptions(({ id }) => ({ prompt: "Go.", [name]: `${LONG_TEXT}Item ${id}` }));
    await run(ITEMS, { taskOptions, concurrency: 1 });
    // The first item has no other to be compared with.
    expect(server.requests.slice(1).map(({ body }) => getParts(body))).toEqual(
      [1, 2, 3].map((id) => [
        { type: "text", text: LONG_TEXT, cache_control: { type: "ephemeral" } },
        { type: "text", text: `Item ${id}` },
      ]),
    );
  },
);

test("an item's own document is not written when one request answers it", async () => {
  const { server, run } = await setUpBatch(() => SUBMIT_REPLY);
  await run(ITEMS, { taskOptions: createTaskOptions(({ id }) => ({ system: `${id}${LONG_TEXT}` })), concurrency: 1 });
  expect(listBreakpoints(server.requests[3].body)).toEqual(["tools.0"]);
});

test("the other items start once a request has written the prefix, even if the first one fails", async () => {
  const events = [];
  const { run } = await setUpBatch(async () => {
    const requestNumber = events.push("start");
    if (requestNumber > 3) return SUBMIT_REPLY;
    await sleep(100);
    events.push("end");
    return requestNumber === 1 ? { fault: "malformed" } : SUBMIT_REPLY;
  });
  const summary = await run(ITEMS, { taskOptions: createTaskOptions(() => ({ system: LONG_TEXT })), concurrency: 4 });
  expect(events.slice(0, 2)).toEqual(["start", "end"]);
  expect(summary).toMatchObject({ done: 4, failed: 0 });
});

test.each([
  ["a short prefix", "Be exact.", CLAUDE],
  ["a prefix below the model's minimum", LONG_TEXT, "anthropic/claude-haiku-4-5"],
])("%s delays no item", async (_name, system, model) => {
  const allStarted = createDeferred();
  let requestCount = 0;
  const { run } = await setUpBatch(async () => {
    if (++requestCount === ITEMS.length) allStarted.resolve();
    await allStarted.promise;
    return SUBMIT_REPLY;
  });
  const summary = await run(ITEMS, { taskOptions: createTaskOptions(() => ({ system }), model), concurrency: 4 });
  expect(summary).toMatchObject({ done: 4 });
});

test("an item that is resumed without the others repeats its request byte for byte", async () => {
  const abortController = new AbortController();
  const { server, run } = await setUpBatch(() => {
    if (server.requests.length === 2) abortController.abort();
    return SUBMIT_REPLY;
  });
  const taskOptions = createTaskOptions(({ id }) => ({ prompt: `${LONG_TEXT}Item ${id}` }));
  await run(ITEMS.slice(0, 2), { taskOptions, concurrency: 1, signal: abortController.signal }).catch(() => {});
  await run([ITEMS[1]], { taskOptions });
  const [, interruptedBody, resumedBody] = server.requests.map(({ body }) => body);
  expect(listBreakpoints(resumedBody)).toContain("messages.0.content.0");
  expect(JSON.stringify(resumedBody)).toBe(JSON.stringify(interruptedBody));
});

test("a prefix is shared with another item, and splits no surrogate pair", () => {
  const suffix = fc.array(fc.constantFrom("a", " ", "\n", "😀", "😁", "x".repeat(600)), { maxLength: 8 });
  const property = fc.property(fc.array(suffix, { minLength: 2, maxLength: 6 }), (suffixes) => {
    const prefixFinder = new SharedPrefixFinder();
    const items = suffixes.map((parts) => prefixFinder.registerItem({ tools: [], prompt: LONG_TEXT + parts.join("") }));
    for (const item of items) {
      const prefix = item.prompt.slice(0, prefixFinder.findPrefix(item).length);
      expect(prefix.length).toBeGreaterThan(LONG_TEXT.length - 40);
      expect(prefix.isWellFormed()).toBe(true);
      expect(items.filter(({ prompt }) => prompt.startsWith(prefix)).length).toBeGreaterThan(1);
    }
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});
