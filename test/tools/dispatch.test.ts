import { Agent } from "anyharness";
import { ScriptedLLM } from "anyharness/testing";
import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { createCallReply, createStubTool, getToolResults, runCalls } from "../agent/support.ts";
import { waitForever } from "../support/async.ts";

test("adjacent readOnly calls run concurrently, others sequentially, and results keep call order", async () => {
  const callSpecsArbitrary = fc.array(fc.record({ isReadOnly: fc.boolean(), tickCount: fc.nat(3) }), {
    minLength: 1,
    maxLength: 8,
  });
  const property = fc.asyncProperty(callSpecsArbitrary, async (callSpecs) => {
    const finishedIndexes = new Set();
    const finishedIndexesAtStart = [];
    const handleCall = async ({ index }) => {
      finishedIndexesAtStart[index] = [...finishedIndexes].sort();
      for (let tick = 0; tick <= callSpecs[index].tickCount; tick++) await new Promise(setImmediate);
      finishedIndexes.add(index);
      return index;
    };
    const tools = [createStubTool("read", handleCall, { readOnly: true }), createStubTool("write", handleCall)];
    const calls = callSpecs.map(({ isReadOnly }, index) => [isReadOnly ? "read" : "write", { index }]);
    const { results } = await runCalls({ tools }, calls);

    const indexes = [...callSpecs.keys()];
    const getGroupStart = (index) =>
      callSpecs[index].isReadOnly && callSpecs[index - 1]?.isReadOnly ? getGroupStart(index - 1) : index;
    expect(finishedIndexesAtStart).toEqual(indexes.map((index) => indexes.slice(0, getGroupStart(index))));
    expect(results.map(({ content }) => Number(content))).toEqual(indexes);
  });
  await fc.assert(property, { seed: 1, numRuns: 200 });
});

test("an abort signals the handler without waiting for it, and every call has a result", async () => {
  const abortController = new AbortController();
  const reason = new Error("Cancelled by the user");
  let receivedSignal = new AbortController().signal;
  const laterHandler = vi.fn();
  const signalIgnoringTool = createStubTool("ignore_signal", (_, { signal }) => {
    receivedSignal = signal;
    setImmediate(() => abortController.abort(reason));
    return waitForever();
  });
  const tools = [createStubTool("quick", () => "ok"), signalIgnoringTool, createStubTool("later", laterHandler)];
  const runPromise = new Agent(new ScriptedLLM([createCallReply("quick", "ignore_signal", "later")]), { tools }).run(
    "Go.",
    {
      signal: abortController.signal,
    },
  );
  await expect(runPromise).rejects.toBe(reason);
  expect(receivedSignal.reason).toBe(reason);
  expect(laterHandler).not.toHaveBeenCalled();
  expect(getToolResults(runPromise.soFar()).map(({ content }) => content)).toEqual([
    "ok",
    expect.stringMatching(/interrupted.*may or may not have taken effect/),
    "This call was not run.",
  ]);
});

test("tokens that a tool reports count in the usage and the budget, even if it then fails", async () => {
  const usageTool = createStubTool("report_usage", (_, { addUsage }) => {
    addUsage({ promptTokens: 70, completionTokens: 30 }, "other");
    addUsage(undefined, "silent");
    throw new Error("No.");
  });
  const llm = new ScriptedLLM([{ ...createCallReply("report_usage"), usage: { promptTokens: 5 } }]);
  expect(await new Agent(llm, { tools: [usageTool], maxTotalTokens: 100 }).run("Go.")).toMatchObject({
    stopReason: "max_total_tokens",
    usage: { promptTokens: 75, completionTokens: 30, totalTokens: 105 },
  });
});
