import { readFileSync } from "node:fs";
import { runAgent } from "anyharness";
import { ScriptedLLM } from "anyharness/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import { createCallReply } from "../agent/support.ts";
import { createCheckpointPath } from "../checkpoints/support.ts";

test("the journal records repairs of a tool name and of arguments", async () => {
  const checkpoint = createCheckpointPath();
  const llm = new ScriptedLLM([createCallReply(["submit_answer<|channel|>commentary", { total: 5, note: null }])]);
  const output = z.object({ total: z.number(), note: z.string().optional() });
  const { submitted } = await runAgent({ prompt: "Go.", output, llm, checkpoint });
  expect(submitted).toEqual({ total: 5 });

  const lines = readFileSync(checkpoint, "utf8").trim().split("\n");
  expect(lines.map((line) => JSON.parse(line)).filter(({ repairs }) => repairs)).toMatchObject([
    { type: "turn_finished", repairs: [expect.stringContaining("submit_answer")] },
    { type: "tool_finished", repairs: [expect.stringContaining("note")] },
  ]);
});
