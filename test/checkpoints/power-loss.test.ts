import { readFileSync, statSync, writeFileSync } from "node:fs";
import { expect, test, vi } from "vitest";
import { createCall, createCallReply, createKeepReply } from "../conformance/suite.ts";
import { useFakeTimers } from "../support/fake-timers.ts";
import { createCheckpointPath } from "./support.ts";
import { createTask, SUBMIT_REPLY } from "./task.ts";

/** After a power loss, a file has the size that it had at the start of the last completed flush. */
const diskState = vi.hoisted(() => ({ bytes: 0, flushes: 0, failure: undefined }));

vi.mock("node:fs", async (importOriginal) => {
  const fs = await importOriginal();
  const fdatasync = (descriptor, callback) => {
    const { size } = fs.fstatSync(descriptor);
    setTimeout(() => {
      if (!diskState.failure) Object.assign(diskState, { bytes: size, flushes: diskState.flushes + 1 });
      callback(diskState.failure);
    }, 5);
  };
  return { ...fs, fdatasync };
});

function startTask(script) {
  Object.assign(diskState, { bytes: 0, flushes: 0, failure: undefined });
  const checkpoint = createCheckpointPath();
  /** Returns the path of a copy of `checkpoint` that holds only its flushed bytes. */
  function simulatePowerLoss() {
    const path = createCheckpointPath();
    writeFileSync(path, readFileSync(checkpoint).subarray(0, diskState.bytes));
    return path;
  }
  return { ...createTask(script, { checkpoint }), checkpoint, simulatePowerLoss };
}

test("a handler with side effects is not rerun after a power loss during its execution", async () => {
  const { runTask, handlerCalls, simulatePowerLoss } = startTask([
    createKeepReply("a"),
    createKeepReply("b"),
    SUBMIT_REPLY,
  ]);
  const flushedCopies = [];
  vi.spyOn(handlerCalls, "push").mockImplementation(() => flushedCopies.push(simulatePowerLoss()));
  await runTask();
  expect(flushedCopies).toHaveLength(2);

  for (const [finishedCallCount, checkpoint] of flushedCopies.entries()) {
    const resumedTask = createTask([SUBMIT_REPLY], { checkpoint });
    expect((await resumedTask.runTask()).state.pieces).toEqual(["a"].slice(0, finishedCallCount));
    expect(resumedTask.handlerCalls).toEqual([]);
    expect(resumedTask.llm.requests[0].messages.at(-1).content).toContain("was interrupted");
  }
});

test("a returned answer survives a power loss", async () => {
  const { runTask, simulatePowerLoss } = startTask([SUBMIT_REPLY]);
  const result = await runTask();
  expect(await createTask([], { checkpoint: simulatePowerLoss() }).runTask()).toEqual(result);
});

test("a readOnly call does not wait for a flush, and is flushed within five seconds", async () => {
  useFakeTimers("setInterval", "clearInterval");
  const abortController = new AbortController();
  const { runTask, checkpoint } = startTask([createCallReply(createCall("plot", {})), { fault: "stall" }]);
  let runPromise;
  await new Promise((resolve) => {
    const onEvent = ({ type, turn }) => type === "turn_started" && turn === 2 && resolve();
    runPromise = runTask({ signal: abortController.signal, onEvent }).catch(() => {});
  });
  expect(diskState.flushes).toBe(0);

  vi.advanceTimersByTime(5000);
  await expect.poll(() => diskState.bytes, { timeout: 30_000 }).toBe(statSync(checkpoint).size);
  abortController.abort();
  await runPromise;
});

test("a handler with side effects does not start if flushing its record fails", async () => {
  const { runTask, handlerCalls } = startTask([createKeepReply("a"), SUBMIT_REPLY]);
  diskState.failure = new Error("EIO: i/o error, fdatasync");
  await expect(runTask()).rejects.toMatchObject({ reason: "io", message: expect.stringContaining("EIO") });
  expect(handlerCalls).toEqual([]);
});
