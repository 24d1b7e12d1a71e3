import { expect, test } from "vitest";
import { createCall, createCallReply, getToolResults } from "../../conformance/suite.ts";
import { PNG } from "../../support/files.ts";
import { createStubTool, SUBMIT_REPLY } from "../fixture.ts";
import { ARK_MODEL, CHAINING_ENV, createRunner, createStepCall, OPENAI_MODEL, setUpFixture } from "./fixture.ts";

async function setUpChainedFixture(script) {
  const fixture = await setUpFixture(script);
  return { ...fixture, ...createRunner({ ...fixture.server.env, ...CHAINING_ENV }) };
}

const isChained = ({ body }) => body.previous_response_id !== undefined;
const getInputTypes = ({ body }) => body.input.map(({ type, role }) => role ?? type);

test.each([OPENAI_MODEL, ARK_MODEL])(
  "%s receives only new items, and the system prompt in every request",
  async (model) => {
    const { run, requests } = await setUpChainedFixture([
      { thinking: "Hm.", text: "Looking.", ...createCallReply(createStepCall(1), createStepCall(2)) },
      { fault: "connection", text: "Half a rep" },
      "Done?",
      "",
      SUBMIT_REPLY,
    ]);
    await run({ model, system: "Be brief." });
    const resultTypes = ["function_call_output", "function_call_output"];
    expect(requests.map(getInputTypes)).toEqual([["user"], resultTypes, resultTypes, ["user"], ["user"]]);
    expect(requests.map(isChained)).toEqual([false, true, true, true, true]);
    expect(requests.map(({ body }) => body.instructions)).toEqual(Array(5).fill("Be brief."));
  },
);

test.each([OPENAI_MODEL, ARK_MODEL])(
  "when %s has lost a response, the whole history is sent and a new chain starts",
  async (model) => {
    const replies = [
      { thinking: "Hm.", text: "Looking.", ...createCallReply(createCall("plot")) },
      createCallReply(createStepCall(1)),
      createCallReply(createStepCall(2)),
      SUBMIT_REPLY,
    ];
    const { run, requests, server } = await setUpChainedFixture(replies);
    const plotTool = createStubTool("plot", () => ({ type: "image", mediaType: "image/png", data: PNG }));
    const onEvent = ({ type, name }) =>
      type === "tool_finished" && requests.length === 2 && name && server.forgetResponses();
    expect(await run({ model, tools: [plotTool], onEvent })).toMatchObject({ turns: 4, usageComplete: true });
    expect(server.errors.splice(0)).toHaveLength(1);
    expect(requests.map(isChained)).toEqual([false, true, false, true]);
    expect(requests[2].messages.slice(0, requests[1].messages.length)).toEqual(requests[1].messages);
  },
);

test("chaining stops after three lost responses in a row", async () => {
  const { run, requests, server } = await setUpChainedFixture([
    ...[1, 2, 3, 4, 5].map((n) => createCallReply(createStepCall(n))),
    SUBMIT_REPLY,
  ]);
  await run({ onEvent: ({ type }) => type === "turn_finished" && server.forgetResponses() });
  expect(server.errors.splice(0)).toHaveLength(3);
  expect(requests.map(({ body }) => body.store)).toEqual([true, true, true, false, false, false]);
  expect(getToolResults(requests[5])).toHaveLength(5);
});

test("a response whose call id was replaced is not chained", async () => {
  const { run, requests } = await setUpChainedFixture([
    createCallReply(createStepCall(1, "same"), createStepCall(2, "same")),
    createCallReply(createStepCall(3)),
    SUBMIT_REPLY,
  ]);
  await run();
  expect(requests.map(isChained)).toEqual([false, false, true]);
});

test("an unrelated error on a chained request does not resend the history", async () => {
  const { run, requests } = await setUpChainedFixture([createCallReply(createStepCall(1)), { fault: "unknown_model" }]);
  await expect(run()).rejects.toMatchObject({ kind: "unknown_model" });
  expect(requests).toHaveLength(2);
});

test("a new session starts a new chain", async () => {
  const { run, requests } = await setUpChainedFixture([
    createCallReply(createStepCall(1)),
    { fault: "context_length" },
    SUBMIT_REPLY,
  ]);
  await run();
  expect(requests.map(isChained)).toEqual([false, true, false]);
});

test("a response whose text was repaired into a call is not chained", async () => {
  const textCall = '<tool_call>{"name": "step", "arguments": {"n": 1}}</tool_call>';
  const { run, requests } = await setUpChainedFixture([textCall, SUBMIT_REPLY]);
  await run();
  expect(requests.map(isChained)).toEqual([false, false]);
  expect(getToolResults(requests[1])).toEqual(["did 1"]);
});
