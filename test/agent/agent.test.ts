import { Agent, ConfigurationError, Message, Retrying, Text } from "anyharness";
import { ScriptedLLM } from "anyharness/testing";
import { describe, expect, test, vi } from "vitest";
import { collectItems } from "../support/async.ts";
import { PNG } from "../support/files.ts";
import { createCallReply, createServedLLM, createStubTool, deepFreeze, getToolResults, MODELS } from "./support.ts";

const countTool = createStubTool("count", (_, { state }) => (state.count = (state.count ?? 0) + 1));
const getRoles = ({ messages }) => messages.map(({ role }) => role).join(" ");

describe.each(MODELS)("with %s", (model) => {
  test("a run calls tools, returns an answer and resumes from its JSON", async () => {
    const usage = { promptTokens: 100, completionTokens: 10, cachedTokens: 60 };
    const selectReply = [
      { thinking: "Count first.", ...createCallReply("count"), usage },
      { text: "One.", usage },
      createCallReply("count"),
      "Two.",
    ];
    const { llm, server } = await createServedLLM(model, selectReply, { reasoningEffort: "low" });
    const agent = new Agent(llm, { system: "Be brief.", tools: [countTool] });

    const firstResult = await agent.run("Count.");
    expect(firstResult).toMatchObject({ output: "One.", stopReason: "answer", turns: 2, state: { count: 1 } });
    expect(firstResult.usage).toMatchObject({
      promptTokens: 200,
      completionTokens: 20,
      cachedTokens: 120,
      totalTokens: 220,
    });
    expect(getRoles(firstResult)).toBe("user assistant tool assistant");
    expect(firstResult.messages[1].content).toEqual([{ type: "thinking", text: "Count first." }]);
    const restoredResult = JSON.parse(JSON.stringify(firstResult));
    expect(restoredResult).toEqual(firstResult);

    const secondResult = await agent.run("Again.", deepFreeze({ from: restoredResult }));
    expect(secondResult).toMatchObject({ output: "Two.", turns: 2, state: { count: 2 } });
    expect(getRoles(server.requests.at(-1))).toBe("system user assistant tool assistant user assistant tool");
    expect(server.errors).toEqual([]);
  });

  test.each([
    ["length", "truncated"],
    ["content_filter", "refused"],
  ])("finish reason %s gives stop reason %s, no output and no tool execution", async (finishReason, stopReason) => {
    const { llm } = await createServedLLM(model, [{ text: "Half", ...createCallReply("count"), finishReason }]);
    const result = await new Agent(llm, { tools: [countTool] }).run("Count.");
    expect([result.stopReason, result.output, result.state]).toEqual([stopReason, undefined, {}]);
    expect(getRoles(result)).toBe("user assistant");
  });
});

test("a prompt may be a string, blocks or messages, and is not mutated", async () => {
  const image = { type: "image", mediaType: "image/png", data: PNG };
  const history = [Message.human("A"), Message.ai("B"), Message.human("C")];
  const llm = new ScriptedLLM(() => "Yes.");
  for (const prompt of deepFreeze(["A", image, ["A", image], history])) await new Agent(llm).run(prompt);
  expect(llm.requests.map(({ messages }) => messages)).toEqual([
    [Message.human("A")],
    [Message.human([image])],
    [Message.human([Text("A"), image])],
    history,
  ]);
});

describe("budgets", () => {
  test("maxTurns defaults to 20 per run, and the last reply's tool calls are executed", async () => {
    const llm = new ScriptedLLM(() => ({ text: "Working.", ...createCallReply("count") }));
    const agent = new Agent(llm, { tools: [countTool] });
    const firstResult = await agent.run("Count.");
    expect(firstResult).toMatchObject({ stopReason: "max_turns", turns: 20, state: { count: 20 } });
    expect(firstResult).not.toHaveProperty("output");
    expect(await agent.run([], { from: firstResult })).toMatchObject({ turns: 20, state: { count: 40 } });
    expect(llm.requests).toHaveLength(40);
  });

  test("maxTotalTokens counts cached tokens in full, for each call of run", async () => {
    const usage = { promptTokens: 90, cachedTokens: 90, completionTokens: 10 };
    const agent = new Agent(new ScriptedLLM(() => ({ ...createCallReply("count"), usage })), {
      tools: [countTool],
      maxTotalTokens: 300,
    });
    const expectedResult = { stopReason: "max_total_tokens", turns: 3, usage: { totalTokens: 300 } };
    const firstResult = await agent.run("Count.");
    expect([firstResult, await agent.run([], { from: firstResult })]).toMatchObject([expectedResult, expectedResult]);
  });

  test("an answer that exhausts a budget is returned", async () => {
    const agent = new Agent(new ScriptedLLM(["Yes."]), { maxTurns: 1, maxTotalTokens: 1 });
    expect(await agent.run("Well?")).toMatchObject({ stopReason: "answer", output: "Yes." });
  });
});

test("the state option replaces the state in from", async () => {
  const agent = new Agent(new ScriptedLLM(() => "Yes."));
  const from = await agent.run("A", { state: { a: 1 } });
  expect((await agent.run("B", { from, state: { b: 2 } })).state).toEqual({ b: 2 });
});

test("one agent serves concurrent runs", async () => {
  const noteTool = createStubTool("note", async ({ text }, { state, deps }) => {
    await new Promise((resolve) => setTimeout(resolve, deps.id % 5));
    state.notes.push(`${text} of ${deps.id}`);
  });
  const selectReply = ({ messages }) =>
    messages.length < 5 ? createCallReply(["note", { text: messages[0].content }]) : "Done.";
  const agent = new Agent(new ScriptedLLM(selectReply), { tools: [noteTool] });
  const state = { notes: [] };
  const ids = [...Array(50).keys()];
  const results = await Promise.all(ids.map((id) => agent.run(`task ${id}`, { state, deps: { id } })));
  expect(results).toMatchObject(
    ids.map((id) => ({ turns: 3, state: { notes: Array(2).fill(`task ${id} of ${id}`) } })),
  );
});

describe("events", () => {
  const selectReply = [{ thinking: "Hm.", text: "Wait. ", ...createCallReply(["count", { by: 1 }]) }, "It is one."];
  const createAgent = () => new Agent(new ScriptedLLM(selectReply), { tools: [countTool] });

  test("stream yields the text, without thinking", async () => {
    const chunks = await collectItems(createAgent().stream("Count."));
    expect(chunks.length).toBeGreaterThan(2);
    expect(chunks.join("")).toBe("Wait. It is one.");
  });

  test("streamEvents and onEvent emit the same events: each reply before its calls, the result last", async () => {
    const receivedEvents = [];
    const events = await collectItems(
      createAgent().streamEvents("Count.", { onEvent: (event) => receivedEvents.push(event) }),
    );
    expect(receivedEvents).toEqual(events);
    expect(events.filter(({ type }, index) => type !== events[index + 1]?.type)).toMatchObject([
      { type: "turn_started", turn: 1, at: expect.any(Number) },
      { type: "thinking_delta" },
      { type: "text_delta" },
      { type: "turn_finished", turn: 1, response: { content: "Wait. ", toolCalls: [{ name: "count" }] } },
      { type: "tool_started", name: "count", arguments: { by: 1 }, readOnly: false },
      { type: "tool_finished", name: "count", result: { content: "1", isError: false } },
      { type: "turn_started", turn: 2 },
      { type: "text_delta" },
      { type: "turn_finished", turn: 2 },
      { type: "finished", result: { output: "It is one.", state: { count: 1 } } },
    ]);
  });

  test.each(["turn_started", "text_delta", "turn_finished", "tool_started"])(
    "an onEvent that throws at %s ends the run before the tool runs",
    async (type) => {
      const error = new Error("onEvent failed");
      const runPromise = createAgent().run("Count.", {
        onEvent(event) {
          if (event.type === type) throw error;
        },
      });
      await expect(runPromise).rejects.toBe(error);
      expect(runPromise.soFar()).toMatchObject({ turns: 1 });
      expect(runPromise.soFar().state).toEqual({});
    },
  );
});

describe("asTool", () => {
  const usage = { promptTokens: 10, completionTokens: 1 };
  const subAgentDefinition = { name: "delegate", description: "Delegates." };
  const runWithSubAgent = (subAgent, options) => {
    const llm = new ScriptedLLM([
      { ...createCallReply(["delegate", { task: "A" }], ["delegate", { task: "B" }]), usage },
      { text: "Done.", usage },
    ]);
    return new Agent(llm, { tools: [subAgent] }).run("Private.", options);
  };

  test("a sub-agent receives its task, the parent's deps and a new state, and its usage is counted", async () => {
    const readDepsTool = createStubTool("read_deps", (_, { state, deps }) => `${deps.user} ${++state.count}`);
    const llm = new ScriptedLLM(({ messages: [task, , result] }) =>
      result ? { text: `${task.content} ${result.content}`, usage } : { ...createCallReply("read_deps"), usage },
    );
    const subAgent = new Agent(llm, { tools: [readDepsTool] }).asTool({ ...subAgentDefinition, state: { count: 5 } });
    const result = await runWithSubAgent(subAgent, { deps: { user: "ada" }, state: { count: 0 } });
    expect(getToolResults(result).map(({ content }) => content)).toEqual(["A ada 6", "B ada 6"]);
    expect(result).toMatchObject({ turns: 2, state: { count: 0 }, usage: { totalTokens: 66 } });
    expect(JSON.stringify(llm.requests)).not.toContain("Private");
  });

  test("a sub-agent that fails or returns no answer gives an error result, and its usage is counted", async () => {
    const toolCallReply = { ...createCallReply("count"), usage };
    const llm = new ScriptedLLM([toolCallReply, toolCallReply, toolCallReply, { fault: "server" }]);
    const result = await runWithSubAgent(
      new Agent(llm, { tools: [countTool], maxTurns: 2 }).asTool(subAgentDefinition),
    );
    expect(getToolResults(result)).toMatchObject([
      { isError: true, content: "delegate gave no answer (max_turns)" },
      { isError: true, content: "Scripted fault: server" },
    ]);
    expect(result.usage.totalTokens).toBe(55);
  });

  test("a structured answer is returned as JSON, regardless of its field names", async () => {
    const llm = new ScriptedLLM(() => createCallReply(["submit_answer", { isError: true }]));
    const [result] = getToolResults(
      await runWithSubAgent(new Agent(llm, { output: { type: "object" } }).asTool(subAgentDefinition)),
    );
    expect([result.content, result.isError]).toEqual(['{"isError":true}', undefined]);
  });

  test("an abort stops the sub-agent, and its usage is counted", async () => {
    const { llm, server } = await createServedLLM(MODELS[0], [
      { ...createCallReply("count"), usage },
      { fault: "stall" },
    ]);
    const abortController = new AbortController();
    const runPromise = runWithSubAgent(new Agent(llm, { tools: [countTool] }).asTool(subAgentDefinition), {
      signal: abortController.signal,
    });
    await vi.waitFor(() => expect(server.requests).toHaveLength(2), 30_000);
    abortController.abort();
    await expect(runPromise).rejects.toThrow(/abort/);
    expect(runPromise.soFar().usage.totalTokens).toBe(22);
    await vi.waitFor(() => expect(server.connections()).toBe(0), 30_000);
  });
});

describe("invalid options throw ConfigurationError before any request", () => {
  const llm = new ScriptedLLM([]);

  test.each([
    ["openai/gpt-5", {}, /llm must be an LLM/],
    [llm, { maxTurn: 3 }, /no option "maxTurn"/],
    [llm, { maxTurns: 0 }, /maxTurns must be a whole number of at least 1/],
    [llm, { maxTotalTokens: "many" }, /maxTotalTokens/],
    [llm, { maxResultChars: 0 }, /maxResultChars/],
    [llm, { system: ["A", "B"] }, /system must be a string/],
    [llm, { context: { maxImages: -1 } }, /context\.maxImages/],
    [llm, { context: 100_000 }, /context must be an object/],
    [llm, { output: "json" }, /output is not a usable schema/],
    [llm, { output: { type: "object" }, tools: [createStubTool("submit_answer", () => {})] }, /Two tools/],
  ])("in the constructor (%#)", (model, options, message) => {
    expect(() => new Agent(model, options)).toThrow(ConfigurationError);
    expect(() => new Agent(model, options)).toThrow(message);
  });

  test.each([
    ["", {}, /prompt must be/],
    [undefined, {}, /prompt must be/],
    [[Message.human("A"), "B"], {}, /prompt must be/],
    [[], {}, /nothing to send/],
    ["A", { history: [] }, /no option "history"/],
    ["A", { state: [] }, /state must be a plain JSON object/],
    ["A", { from: [Message.human("Earlier")] }, /`from` must be/],
    ["A", { from: Promise.resolve({ messages: [] }) }, /awaited loadSession/],
  ])("in a run (%#)", async (prompt, options, message) => {
    const agent = new Agent(llm);
    await expect(agent.run(prompt, options)).rejects.toThrow(message);
    await expect(collectItems(agent.stream(prompt, options))).rejects.toThrow(ConfigurationError);
    expect(llm.requests).toEqual([]);
  });
});

test.each([
  ["without", undefined],
  ["with", () => {}],
])("Retrying retries an empty reply %s onEvent", async (_description, onEvent) => {
  const { llm, server } = await createServedLLM(MODELS[0], ["", "Answer."]);
  const result = await new Agent(new Retrying(llm, { backoffMs: 1 })).run("Go.", { onEvent });
  expect([result.output, result.turns, server.requests.length]).toEqual(["Answer.", 1, 2]);
});
