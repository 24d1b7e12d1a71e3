import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { SlotPool } from "../../src/batch/slot-pool.ts";
import { createDeferred } from "../../src/core/async.ts";
import {
  createItems,
  createNumberedItems,
  echoPrompt,
  getPrompt,
  readIds,
  readResults,
  setUpBatch,
} from "./support.ts";

test.each(["server", "overloaded"])("items in backoff after %s errors do not block later items", async (fault) => {
  const { run, out } = await setUpBatch((request) =>
    getPrompt(request).includes("bad") ? { fault, retryAfterMs: 10 } : echoPrompt(request),
  );
  const controller = new AbortController();
  const items = createItems(...Array.from({ length: 12 }, (_, index) => `bad${index}`), "a", "b", "c");
  const onProgress = ({ done }) => done === 3 && controller.abort(new Error("stop"));
  await expect(run(items, { concurrency: 1, signal: controller.signal, onProgress })).rejects.toThrow("stop");
  const answers = readResults(out).filter(({ status }) => status === "ok");
  expect(answers).toMatchObject([12, 13, 14].map((index) => ({ index, id: items[index].id })));
});

test("a suspended slot is bounded, and resumes only when a slot is free", async () => {
  const pool = new SlotPool(1);
  const firstSlot = await pool.acquireSlot();
  firstSlot.suspend(1);
  const secondSlot = await pool.acquireSlot();
  secondSlot.suspend(1);
  const onResumed = vi.fn();
  const resumption = firstSlot.resume(new AbortController().signal).then(onResumed);
  await new Promise(setImmediate);
  expect(onResumed).not.toHaveBeenCalled();
  secondSlot.release();
  await resumption;
});

test("results.jsonl is refreshed while an item is still running", async () => {
  const responseAllowed = createDeferred();
  const { run, out } = await setUpBatch(async (request) => {
    if (getPrompt(request) === "About slow") await responseAllowed.promise;
    return echoPrompt(request);
  });
  const batchPromise = run(createItems("slow", "fast"));
  await vi.waitUntil(() => existsSync(join(out, "results.jsonl")) && readIds(out).length > 0, 20_000);
  expect(readResults(out)).toMatchObject([{ id: "fast", index: 1 }]);
  responseAllowed.resolve();
  await batchPromise;
  expect(readIds(out)).toEqual(["slow", "fast"]);
});

test.each(["onResult", "onProgress"])("a rejected promise from %s rejects the batch", async (name) => {
  const { run } = await setUpBatch();
  const rejectLater = () => new Promise((_, reject) => setTimeout(reject, 20, new Error("database closed")));
  await expect(run(createNumberedItems(2), { [name]: rejectLater })).rejects.toThrow("database closed");
});

test("a rejected promise from the task's onEvent fails only its item", async () => {
  const { run, out } = await setUpBatch();
  const onEvent = () => Promise.reject(new Error("sink closed"));
  await run(createItems("a", "b"), { taskOptions: ({ id }) => (id === "a" ? { onEvent } : {}) });
  expect(readResults(out)).toMatchObject([{ error: { message: "sink closed" } }, { status: "ok" }]);
});
