import { expect, test, vi } from "vitest";
import { createNumberedItems, readResults } from "../support.ts";
import { answerInTwoTurns, MODELS, setUpRounds } from "./support.ts";

vi.mock("../../../src/batch/rounds/timing.ts", () => import("./short-timing.ts"));

const [model] = MODELS;
/** A reply costs $2 on the standard tier, and $1 in a batch job. */
const taskOptions = { prices: { [model]: { input: 0, output: 2000 } }, maxOutputTokens: 1000 };
const script = (request) => ({ ...answerInTwoTurns(request), usage: { promptTokens: 10, completionTokens: 1000 } });

test("prices each request at half the standard price", async () => {
  const { run, out } = await setUpRounds({ script });
  expect(await run(createNumberedItems(2), { taskOptions })).toMatchObject({ costUsd: 4 });
  expect(readResults(out).map(({ costUsd }) => costUsd)).toEqual([2, 2]);
});

test.each([5, 5.5])("sizes rounds to fit a maxCostUsd of %d, and a higher cap repays nothing", async (maxCostUsd) => {
  const { run, server, getJobSizes } = await setUpRounds({ script });
  const items = createNumberedItems(4);
  expect(await run(items, { taskOptions, maxCostUsd })).toMatchObject({
    done: 1,
    failed: 0,
    unfinished: 3,
    costCap: { spentUsd: 5 },
  });
  expect(getJobSizes()).toEqual([4, 1]);
  expect(await run(items, { taskOptions, maxCostUsd: 8 })).toMatchObject({ done: 4, costUsd: 8 });
  expect([getJobSizes(), server.requests.length]).toEqual([[4, 1, 3], 8]);
});

test("counts the uncollected job of an earlier pass against the cap", async () => {
  const abortController = new AbortController();
  const { run, server } = await setUpRounds({ script, onBatch: () => void abortController.abort() });
  await expect(
    run(createNumberedItems(2), { taskOptions, maxCostUsd: 3, signal: abortController.signal }),
  ).rejects.toThrow();
  await run(createNumberedItems(6).reverse(), { taskOptions, maxCostUsd: 3 });
  expect(server.requests).toHaveLength(3);
});

test("refuses a cap on a model without a price before any request", async () => {
  const { run, server } = await setUpRounds({ model: "openai/unlisted-model" });
  await expect(run(createNumberedItems(2), { maxCostUsd: 1 })).rejects.toThrow(/needs a price/);
  expect(server.batches).toEqual([]);
});
