import { configureLogging, runAgent } from "anyharness";
import { expect, onTestFinished, test } from "vitest";
import { createCallReply, createStubTool } from "../agent/support.ts";
import { startTestServer } from "../testing/serve.ts";

test("a log stream whose write rejects causes no unhandled rejection", async () => {
  let writeCount = 0;
  const write = async () => {
    writeCount++;
    throw new Error("The disk is full");
  };
  configureLogging({ stream: { write } });
  onTestFinished(() => configureLogging({ level: "silent" }));
  const { env } = await startTestServer([createCallReply(["submit", { total: 1 }])]);
  const submitTool = createStubTool("submit", () => "ok");
  const result = await runAgent({ prompt: "Go.", model: "openai/gpt-5", env, tools: [submitTool], submitTool });
  expect(result.submitted).toEqual({ total: 1 });
  expect(writeCount).toBeGreaterThan(0);
});
