import { runAgent } from "anyharness";
import { startModelServer } from "anyharness/testing";
import { expect, onTestFinished, test } from "vitest";
import { createCallReply, createStubTool } from "../agent/support.ts";
import { getRejection } from "../support/async.ts";
import { submitTool } from "./support.ts";

test.each(["gpt-5", "openai/gpt-5"])("usage that a tool reports for %s counts toward maxCostUsd", async (model) => {
  const server = await startModelServer([createCallReply("summarize"), createCallReply("submit")]);
  onTestFinished(() => server.close());
  const summarizeTool = createStubTool("summarize", (_input, ctx) => ctx.addUsage({ completionTokens: 1e6 }, model));
  // With a complete price for the run's own model, only the tool's model needs the list prices.
  const prices = { "openai/gpt-5-mini": { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 } };
  const task = {
    prompt: "Summarize.",
    tools: [summarizeTool, submitTool],
    submitTool,
    model: "openai/gpt-5-mini",
  };
  const error = await getRejection(runAgent({ ...task, env: server.env, prices, maxCostUsd: 1 }));
  expect(error).toMatchObject({ reason: "maxCostUsd" });
  expect(server.requests).toHaveLength(1);
});
