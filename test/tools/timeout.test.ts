import { tool } from "anyharness";
import { callTool } from "anyharness/testing";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { z } from "zod";

const HOUR_MS = 3_600_000;

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

/** Starts a call whose handler mutates the state and resolves after `durationMs`. */
function startCall(durationMs, definition, signal) {
  const call = {};
  const handleCall = (_, ctx) => {
    ctx.state.isStarted = true;
    call.signal = ctx.signal;
    return new Promise((resolve) => durationMs < Infinity && setTimeout(resolve, durationMs, "finished"));
  };
  call.result = callTool(
    tool({ name: "wait", description: "", input: z.object({}), run: handleCall, ...definition }),
    {},
    { signal },
  );
  return call;
}

test.each([
  [{ timeoutMs: 50 }, 50],
  [{}, HOUR_MS / 2],
  [{ resumable: true, timeoutMs: 50 }, 50],
])("with %j, aborts ctx.signal after %d ms and discards the state changes", async (definition, timeoutMs) => {
  const call = startCall(HOUR_MS, definition, new AbortController().signal);
  await vi.advanceTimersByTimeAsync(timeoutMs - 1);
  expect(call.signal.aborted).toBe(false);
  await vi.advanceTimersByTimeAsync(1);
  expect(call.signal.reason.name).toBe("TimeoutError");
  const content = expect.stringMatching(/^wait timed out.*may have taken effect/);
  expect(await call.result).toEqual({ content, isError: true, state: {} });
});

test.each([{ resumable: true }, { timeoutMs: Infinity }, { timeoutMs: 6 * HOUR_MS }])(
  "with %o, a call of five hours succeeds and leaves no timer",
  async (definition) => {
    const call = startCall(5 * HOUR_MS, definition);
    await vi.advanceTimersByTimeAsync(5 * HOUR_MS);
    expect([(await call.result).content, vi.getTimerCount()]).toEqual(["finished", 0]);
  },
);

test("aborting the run aborts ctx.signal and clears the timer", async () => {
  const abortController = new AbortController();
  const call = startCall(Infinity, {}, abortController.signal);
  await vi.advanceTimersByTimeAsync(1);
  expect(vi.getTimerCount()).toBe(1);
  abortController.abort();
  await expect(call.result).rejects.toThrow(/abort/);
  expect([call.signal.aborted, vi.getTimerCount()]).toEqual([true, 0]);
});
