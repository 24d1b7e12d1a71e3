import { AgentIncompleteError, accept, tool } from "anyharness";
import { expect, test } from "vitest";
import { z } from "zod";
import { PNG } from "../support/files.ts";
import {
  createCall,
  createCallReply,
  createKeepReply,
  createSubmitReply,
  describeEachBackend,
  getMessageText,
  getToolResults,
  getUserText,
  repeatLastReply,
} from "./suite.ts";

const EMPTY_INPUT = { type: "object", properties: {} };

describeEachBackend((setUpFixture, config) => {
  test("a rejected submit is returned as an error result, and an accepted one ends the run", async () => {
    const usage = { promptTokens: 100, cachedTokens: 30, completionTokens: 10 };
    const { run, requests, handlerCalls } = await setUpFixture([
      { ...createSubmitReply("wrong"), usage },
      { ...createSubmitReply("right"), text: "Here it is.", usage },
    ]);
    expect(await run({ system: "Be exact." })).toMatchObject({
      submitted: { answer: "right" },
      effectiveConfig: config,
      turns: 2,
      usage: { promptTokens: 200, cachedTokens: 60, completionTokens: 20, totalTokens: 220 },
      usageComplete: true,
      text: "Here it is.",
      state: {},
    });
    expect(handlerCalls).toEqual(["submit:wrong", "submit:right"]);
    expect(requests).toHaveLength(2);
    expect(getToolResults(requests[1])).toEqual([expect.stringContaining("wrong is not it")]);
    expect(requests[0].messages[0].role).toBe("system");
    expect(getMessageText(requests[0].messages[0])).toContain("Be exact.");
  });

  test("no call after the accepted one runs", async () => {
    const reply = createCallReply(
      createCall("keep", { piece: "a" }),
      createCall("submit", { answer: "first" }),
      createCall("submit", { answer: "first" }),
      createCall("keep", { piece: "b" }),
    );
    const { run, handlerCalls, requests } = await setUpFixture([reply]);
    expect(await run()).toMatchObject({ submitted: { answer: "first" }, state: { pieces: ["a"] } });
    expect(handlerCalls).toEqual(["keep:a", "submit:first"]);
    expect(requests).toHaveLength(1);
  });

  test.each([
    ["a failed call", createCall("keep", { piece: "bad" })],
    ["a different submit", createCall("submit", { answer: "other" })],
  ])("a submit after %s in the same reply is rejected", async (_name, earlierCall) => {
    const { run, handlerCalls, requests } = await setUpFixture([
      createCallReply(earlierCall, createCall("submit", { answer: "early" })),
      createSubmitReply("right"),
    ]);
    expect((await run()).submitted).toEqual({ answer: "right" });
    expect(handlerCalls.filter((entry) => entry.startsWith("submit"))).toEqual(["submit:right"]);
    expect(getToolResults(requests[1])).toHaveLength(2);
  });

  test.each([
    ["a control token in the name", createCallReply(createCall("keep<|channel|>commentary", { piece: "a" }))],
    ["a call written as text", '<tool_call>{"name": "keep", "arguments": {"piece": "a"}}</tool_call>'],
  ])("%s is repaired, and the next request holds the repaired call", async (_name, reply) => {
    const { run, handlerCalls, requests } = await setUpFixture([reply, createSubmitReply("right")]);
    await run();
    expect(handlerCalls).toEqual(["keep:a", "submit:right"]);
    expect(requests[1].messages.slice(-2)).toMatchObject([
      { toolCalls: [{ name: "keep", arguments: { piece: "a" } }] },
      { content: "kept a" },
    ]);
  });

  test("a result that JSON would turn into {} is an error that names its type", async () => {
    const lookupTool = tool({ name: "lookup", description: "Look.", input: EMPTY_INPUT, run: () => new WeakMap() });
    const { run, requests } = await setUpFixture([createCallReply(createCall("lookup")), createSubmitReply("right")]);
    await run({ tools: [lookupTool] });
    expect(getToolResults(requests[1])).toEqual([expect.stringContaining("WeakMap")]);
  });

  test("a handler gets deps, and its accepted value is the submission", async () => {
    const finishTool = tool({
      name: "finish",
      description: "Finish.",
      input: z.object({ n: z.number() }),
      run: ({ n }, { deps }) => accept({ product: n * deps.factor }),
    });
    const { run } = await setUpFixture([createCallReply(createCall("finish", { n: 6 }))]);
    const result = await run({ tools: [finishTool], submitTool: finishTool, deps: { factor: 7 } });
    expect(result.submitted).toEqual({ product: 42 });
  });

  test("_submitted from another tool neither ends the run nor reaches the model", async () => {
    const run = () => ({ content: [{ type: "text", text: "shown" }], _submitted: "host-only" });
    const fixture = await setUpFixture([createCallReply(createCall("other")), createSubmitReply("right")]);
    const result = await fixture.run({
      tools: [tool({ name: "other", description: "Other.", input: EMPTY_INPUT, run })],
    });
    expect(result.submitted).toEqual({ answer: "right" });
    expect(JSON.stringify(fixture.requests[1].body)).not.toContain("host-only");
  });

  test("a handler that throws gives an error result, and its change to state is rolled back", async () => {
    const { run, requests } = await setUpFixture([
      createKeepReply("a"),
      createKeepReply("bad"),
      createSubmitReply("right"),
    ]);
    expect((await run()).state).toEqual({ pieces: ["a"] });
    expect(getToolResults(requests[2])).toEqual([
      expect.stringContaining("kept a"),
      expect.stringContaining("does not fit"),
    ]);
  });

  test.each([
    ["invalid arguments", createCall("submit", { answer: 7 }), "invalid_arguments", /answer/],
    ["invalid JSON", createCall("submit", '{"answer":"tru'), "invalid_json", /JSON/],
    ["arguments that are not an object", createCall("submit", '["x"]'), "invalid_json", /JSON|object/],
    ["an unknown tool", createCall("Bash", { command: "true" }), "unknown_tool", /Bash/],
  ])(
    "%s: the model receives an error, and the other calls run",
    async (_name, invalidCall, failure, expectedMessage) => {
      const { run, handlerCalls, requests, getEvents } = await setUpFixture([
        createCallReply(invalidCall, createCall("keep", { piece: "a" })),
        createSubmitReply("right"),
      ]);
      expect((await run()).turns).toBe(2);
      expect(handlerCalls).toEqual(["keep:a", "submit:right"]);
      expect(getToolResults(requests[1])).toEqual([
        expect.stringMatching(expectedMessage),
        expect.stringContaining("kept a"),
      ]);
      expect(getEvents("tool_finished")[0].failure).toBe(failure);
    },
  );

  test.each([
    ["complete", { answer: "cut" }],
    ["truncated", '{"answer":"cu'],
  ])("no call of a cut-off reply runs, with %s arguments", async (_name, args) => {
    const truncatedReply = {
      ...createCallReply(createCall("keep", { piece: "a" }), createCall("submit", args)),
      finishReason: "length",
    };
    const { run, handlerCalls } = await setUpFixture([truncatedReply, createSubmitReply("right")]);
    expect(await run()).toMatchObject({ submitted: { answer: "right" }, turns: 2 });
    expect(handlerCalls).toEqual(["submit:right"]);
  });

  test("tools keep their names and schemas, and a call may have no arguments", async () => {
    const input = {
      type: "object",
      properties: { node: { $ref: "#/$defs/node" } },
      $defs: { node: { anyOf: [{ type: "string", minLength: 2 }, { type: "null" }] } },
    };
    const hyphenatedTool = tool({ name: "look-up_2", description: "Look.", input, run: () => "looked" });
    const { run, requests } = await setUpFixture([
      createCallReply(createCall("look-up_2", "")),
      createSubmitReply("right"),
    ]);
    await run({ tools: [hyphenatedTool] });
    expect(requests[0].tools.map(({ name }) => name).sort()).toEqual(["keep", "look-up_2", "submit"]);
    expect(requests[0].tools.find(({ name }) => name === "look-up_2").inputSchema).toMatchObject(input);
    expect(getToolResults(requests[1])).toEqual([expect.stringContaining("looked")]);
  });

  test("adjacent readOnly calls run concurrently, and other calls serially", async () => {
    const completionOrder = [];
    let onSecondCall;
    const secondCallPromise = new Promise((resolve) => {
      onSecondCall = resolve;
    });
    const lookTool = tool({
      name: "look",
      description: "Look.",
      input: z.object({ n: z.number() }),
      readOnly: true,
      async run({ n }, { state }) {
        if (n === 1) await secondCallPromise;
        onSecondCall();
        completionOrder.push(n);
        return `look ${n} saw ${state.pieces ?? "nothing"}`;
      },
    });
    const reply = createCallReply(
      createCall("look", { n: 1 }),
      createCall("look", { n: 2 }),
      createCall("keep", { piece: "a" }),
      createCall("look", { n: 3 }),
    );
    const { run, requests } = await setUpFixture([reply, createSubmitReply("right")]);
    await run({ tools: [lookTool] });
    expect(completionOrder).toEqual([2, 1, 3]);
    const expectedTexts = ["look 1 saw nothing", "look 2 saw nothing", "kept a", "look 3 saw a"];
    expect(getToolResults(requests[1])).toEqual(expectedTexts.map((text) => expect.stringContaining(text)));
  });

  test("an image in a result reaches the model", async () => {
    const content = [
      { type: "text", text: "the plot" },
      { type: "image", data: PNG, mimeType: "image/png" },
    ];
    const plotTool = tool({ name: "plot", description: "Plot.", input: EMPTY_INPUT, run: () => ({ content }) });
    const { run, requests } = await setUpFixture([
      createCallReply(createCall("plot"), createCall("keep", { piece: "a" })),
      createKeepReply("b"),
      createSubmitReply("right"),
    ]);
    await run({ tools: [plotTool] });
    for (const request of requests.slice(1)) {
      const blocks = request.messages.flatMap((message) => message.content);
      expect(blocks.filter((block) => block.type === "image")).toEqual([expect.objectContaining({ data: PNG })]);
      expect(getToolResults(request)[0]).toContain("the plot");
    }
  });

  test("a long result is sent inline, truncated in the middle", async () => {
    const longTool = tool({
      name: "long",
      description: "Long.",
      input: EMPTY_INPUT,
      run: () => `HEAD${"x ".repeat(50_000)}TAIL`,
    });
    const { run, requests } = await setUpFixture([createCallReply(createCall("long")), createSubmitReply("right")]);
    await run({ tools: [longTool] });
    const [result] = getToolResults(requests[1]);
    expect(result).toMatch(/HEAD.*TAIL/s);
    expect(result.length).toBeGreaterThan(60_000);
    expect(result.length).toBeLessThan(65_000);
  });

  test("thinking is sent back in the vendor's format, and events are emitted in order", async () => {
    const thinkingReply = { ...createKeepReply("a"), thinking: "Let me see.", text: "Keeping it." };
    const { run, events, getEvents } = await setUpFixture([thinkingReply, createSubmitReply("right")]);
    await run({ reasoningEffort: "high" });
    const joinDeltas = (type) => getEvents(type).reduce((joinedText, { text }) => joinedText + text, "");
    expect([joinDeltas("thinking_delta"), joinDeltas("text_delta")]).toEqual(["Let me see.", "Keeping it."]);
    expect(getEvents("turn_finished")[0].response).toMatchObject({
      content: "Keeping it.",
      thinking: "Let me see.",
      finishReason: "tool_calls",
      toolCalls: [{ name: "keep", arguments: { piece: "a" } }],
    });
    const turnEventTypes = ["turn_started", "turn_finished", "tool_started", "tool_finished"];
    expect(events.map(({ type }) => type).filter((type) => !type.endsWith("_delta"))).toEqual([
      "run_started",
      "session_started",
      ...turnEventTypes,
      ...turnEventTypes,
      "session_finished",
      "finished",
    ]);
  });

  test("a reply without calls is followed by a nudge in the same session", async () => {
    const { run, requests, getEvents } = await setUpFixture([
      createKeepReply("a"),
      "I am done.",
      createSubmitReply("right"),
    ]);
    expect((await run()).turns).toBe(3);
    expect(getToolResults(requests[2])).toHaveLength(1);
    expect(getUserText(requests[2])).toContain("no call of submit has been accepted");
    expect(getEvents("session_started")).toHaveLength(1);
  });

  test("an empty reply is a counted turn", async () => {
    const { run, requests } = await setUpFixture(["", createSubmitReply("right")]);
    expect((await run()).turns).toBe(2);
    expect(requests).toHaveLength(2);
  });

  test("maxTurns is exact, and the model is warned once when 10% of the turns remain", async () => {
    let pieceCount = 0;
    const { getRunError, requests } = await setUpFixture(() => createKeepReply(`p${++pieceCount}`));
    const error = await getRunError({ maxTurns: 20 });
    expect(error).toBeInstanceOf(AgentIncompleteError);
    expect(error).toMatchObject({ reason: "maxTurns", progress: { turns: 20 } });
    expect(error.progress.state.pieces).toHaveLength(20);
    const warnings = requests.map(({ messages }) => JSON.stringify(messages).split("2 turns left").length - 1);
    expect(warnings).toEqual([...Array(18).fill(0), 1, 1]);
  });

  test("a submit on the last turn is accepted", async () => {
    const { run } = await setUpFixture([createKeepReply("a"), createSubmitReply("right")]);
    expect((await run({ maxTurns: 2 })).turns).toBe(2);
  });

  test("maxTotalTokens prevents the next request", async () => {
    const { getRunError, requests } = await setUpFixture(
      repeatLastReply({ ...createKeepReply("a"), usage: { promptTokens: 90, completionTokens: 10 } }),
    );
    expect(await getRunError({ maxTotalTokens: 250 })).toMatchObject({ reason: "maxTotalTokens" });
    expect(requests).toHaveLength(3);
  });

  test("a reply without usage makes the usage incomplete and the cost an estimate", async () => {
    const { run } = await setUpFixture([{ ...createKeepReply("a"), usage: null }, createSubmitReply("right")]);
    const result = await run({ prices: { [config.model]: { input: 1, output: 1 } } });
    expect(result).toMatchObject({ usageComplete: false, costEstimated: true });
    expect(result.costUsd).toBeGreaterThan(result.usage.totalTokens / 1e6);
  });

  test("TaskCreate, TaskUpdate and TaskList share one task list", async () => {
    const { run, requests } = await setUpFixture([
      createCallReply(createCall("TaskCreate", { subject: "Count", description: "Count them" })),
      createCallReply(createCall("TaskUpdate", { taskId: "1", status: "completed" }), createCall("TaskList")),
      createSubmitReply("right"),
    ]);
    await run({ allowedBuiltin: ["tasks"] });
    expect(getToolResults(requests[2]).at(-1)).toMatch(/completed.*Count|Count.*completed/);
  });
});
