import { expect, onTestFinished, test, vi } from "vitest";
import {
  countReplies,
  createCall,
  createCallReply,
  createSubmitReply,
  getToolResults,
  getUserText,
} from "../../conformance/suite.ts";
import { getRejection } from "../../support/async.ts";
import { createStubTool } from "../fixture.ts";
import { setUpFixture } from "./fixture.ts";

test.each([undefined, "{{model}} {{ {{}} $& \r\n"])(
  "the request has only the system prompt %j and the prompt",
  async (system) => {
    const { run, requests } = await setUpFixture([createSubmitReply("right")]);
    await run({ system });
    expect(requests[0].body.messages).toEqual([
      ...(system ? [{ role: "system", content: system }] : []),
      { role: "user", content: "Go." },
    ]);
  },
);

test("a tool may be named run_code, which the runtime reserves", async () => {
  const { run, requests } = await setUpFixture([createCallReply(createCall("run_code")), createSubmitReply("right")]);
  await run({ tools: [createStubTool("run_code", () => "ran")] });
  expect(requests[1].tools.map(({ name }) => name)).toEqual(["run_code", "submit"]);
  expect(requests[1].messages.slice(1)).toMatchObject([{ toolCalls: [{ name: "run_code" }] }, { content: "ran" }]);
});

test("the host's results reach the model unchanged", async () => {
  const tools = [
    createStubTool("empty", () => ""),
    createStubTool("refuse", () => ({ content: [{ type: "text", text: "Not yet." }], isError: true })),
  ];
  const { run, requests } = await setUpFixture([
    createCallReply(createCall("empty"), createCall("refuse"), createCall("run_code")),
    createSubmitReply("right"),
  ]);
  const results = [];
  await run({ tools, onEvent: (event) => event.type === "tool_finished" && results.push(event.result.content) });
  expect(getToolResults(requests[1])).toEqual(["", "Not yet.", results[2]]);
});

test("a schema may have undefined fields, and is not frozen", async () => {
  const input = { type: "object", description: undefined, properties: { n: { type: "number", minimum: -0 } } };
  const { run, requests } = await setUpFixture([createSubmitReply("right")]);
  await run({ tools: [createStubTool("count", undefined, { input })] });
  expect(requests[0].tools[0].inputSchema).toEqual({
    type: "object",
    properties: { n: { type: "number", minimum: 0 } },
  });
  expect(Object.isFrozen(input.properties)).toBe(false);
});

test("thirty runs share the runtime without a warning, each with its own system prompt, tools and server", async () => {
  const warningSpy = vi.spyOn(process, "emitWarning");
  onTestFinished(() => warningSpy.mockRestore());
  const names = Array.from({ length: 30 }, (_, index) => `job_${index}`);
  const onFirstRequest = vi.fn();
  const fixtures = await Promise.all(
    names.map((name, index) =>
      setUpFixture(async (request) => {
        if (countReplies(request) > 0) return createSubmitReply(name);
        onFirstRequest();
        await vi.waitUntil(() => onFirstRequest.mock.calls.length === names.length, { timeout: 50_000 });
        return createCallReply(createCall(name), createCall("mine"), createCall(names.at(index - 1)));
      }),
    ),
  );
  await Promise.all(
    names.map((name, index) =>
      fixtures[index].run({ system: name, tools: [createStubTool(name), createStubTool("mine", () => name)] }),
    ),
  );
  for (const [index, { requests }] of fixtures.entries()) {
    const name = names[index];
    expect(requests[1].messages[0].content).toBe(name);
    expect(requests[1].tools.map((tool) => tool.name)).toEqual([name, "mine", "submit"]);
    expect(getToolResults(requests[1])).toEqual(["done", name, expect.stringContaining(names.at(index - 1))]);
  }
  expect(warningSpy).not.toHaveBeenCalled();
});

test("a run continues while runs in its tools finish, fail and are aborted", async () => {
  const abortController = new AbortController();
  const { run, requests } = await setUpFixture((request) => {
    const prompt = getUserText(request);
    if (prompt === "abort") abortController.abort(new Error("stopped"));
    if (prompt === "outer")
      return countReplies(request) === 0 ? createCallReply(createCall("delegate")) : createSubmitReply("outer");
    return { finish: createSubmitReply("inner"), fail: { fault: "auth" }, abort: { fault: "stall" } }[prompt];
  });
  const delegateTool = createStubTool("delegate", async () => [
    (await run({ prompt: "finish" })).submitted.answer,
    (await getRejection(run({ prompt: "fail" }))).kind,
    (await getRejection(run({ prompt: "abort", signal: abortController.signal }))).message,
  ]);
  expect(await run({ prompt: "outer", tools: [delegateTool] })).toMatchObject({
    submitted: { answer: "outer" },
    turns: 2,
  });
  expect(getToolResults(requests.at(-1))).toEqual(['["inner","auth","stopped"]']);
});

test("a run that a tool started may outlive the run that it was started from", async () => {
  let outerRun;
  let innerRun;
  const { run, requests } = await setUpFixture(async (request) => {
    if (getUserText(request) === "inner") return outerRun.then(() => createSubmitReply("inner"));
    if (countReplies(request) === 0) return createCallReply(createCall("start"));
    await vi.waitUntil(() => requests.length === 3, { timeout: 50_000 });
    return createSubmitReply("outer");
  });
  const startTool = createStubTool("start", () => {
    innerRun = run({ prompt: "inner" });
  });
  outerRun = run({ tools: [startTool] });
  await outerRun;
  expect((await innerRun).submitted).toEqual({ answer: "inner" });
});
