import { configureLogging, runAgent, tool } from "anyharness";
import { ScriptedLLM } from "anyharness/testing";
import { z } from "zod";
import { createCall, createCallReply } from "../conformance/suite.ts";
import { PNG } from "../support/files.ts";

configureLogging({ level: "silent" });

const NAME_SCHEMA = { type: "object", properties: { name: { type: "string" } }, required: ["name"] };

export const SUBMIT_REPLY = createCallReply(createCall("submit", { name: "all" }));

/** Creates an in-process task. `handlerCalls` lists the call id of each handler invocation. */
export function createTask(script, options = {}) {
  const handlerCalls = [];
  const llm = new ScriptedLLM(script);
  const tools = [
    tool({
      name: "keep",
      description: "Keep a piece.",
      input: z.object({ piece: z.string() }),
      run({ piece }, { state, callId }) {
        handlerCalls.push(callId);
        state.pieces.push(piece);
        if (piece === "bad") throw new Error("That piece does not fit");
        return `kept ${piece}`;
      },
    }),
    tool({
      name: "plot",
      description: "Draw.",
      input: z.object({}),
      readOnly: true,
      run(_input, { callId }) {
        handlerCalls.push(callId);
        return { content: [{ type: "image", data: PNG, mimeType: "image/png" }] };
      },
    }),
    tool({ name: "submit", description: "Finish.", input: NAME_SCHEMA, run: () => "accepted" }),
  ];
  const settings = { prompt: "Keep the pieces.", tools, submitTool: "submit", state: { pieces: [] }, llm, ...options };
  return { llm, handlerCalls, runTask: (overrides = {}) => runAgent({ ...settings, ...overrides }) };
}
