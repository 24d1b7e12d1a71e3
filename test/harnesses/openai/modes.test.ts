import { backendCapabilities, ConfigurationError } from "anyharness";
import { describe, expect, test } from "vitest";
import { createCall, createCallReply, getToolResults } from "../../conformance/suite.ts";
import { PNG } from "../../support/files.ts";
import { createStubTool, PDF_BASE64, SUBMIT_REPLY } from "../fixture.ts";
import { ARK_MODEL, CHAINING_ENV, CHAT_ENV, createStepCall, OPENAI_MODEL, setUpFixture } from "./fixture.ts";

test.each([
  [OPENAI_MODEL, {}, "responses", false],
  [ARK_MODEL, {}, "responses", false],
  ["xai/grok-4.7", {}, "responses", false],
  ["xai/grok-4.7", { OPENAI_AGENTS_SERVER_STATE: "1" }, "responses", true],
  ["groq/m", {}, "chat", false],
  ["vllm/m", { OPENAI_AGENTS_API: "responses" }, "responses", false],
  [OPENAI_MODEL, CHAINING_ENV, "responses", true],
  [ARK_MODEL, { OPENAI_AGENTS_SERVER_STATE: " False " }, "responses", false],
  [OPENAI_MODEL, { ...CHAT_ENV, OPENAI_AGENTS_SERVER_STATE: "1" }, "chat", false],
  [ARK_MODEL, CHAT_ENV, "chat", false],
  [OPENAI_MODEL, { OPENAI_AGENTS_API: "", OPENAI_AGENTS_SERVER_STATE: " " }, "responses", false],
])("%s with %j uses %s, and stores and chains responses only on request", async (model, env, wire, usesChaining) => {
  const { run, requests } = await setUpFixture([createCallReply(createStepCall(1)), SUBMIT_REPLY]);
  await run({ model, env });
  expect(requests.map((request) => request.wire)).toEqual([wire, wire]);
  expect(requests[1].body.previous_response_id !== undefined).toBe(usesChaining);
  expect(requests[1].body.store).toBe(wire === "responses" ? usesChaining : undefined);
  expect(backendCapabilities({ harness: "openai", model, env }).responseChaining).toBe(usesChaining);
});

test.each([
  ["OPENAI_AGENTS_API", "chat", /OPENAI_AGENTS_API.*chat_completions/],
  ["OPENAI_AGENTS_SERVER_STATE", "never", /OPENAI_AGENTS_SERVER_STATE.*never/],
])("%s=%s throws ConfigurationError before any request", async (name, value, message) => {
  const { run, requests } = await setUpFixture([SUBMIT_REPLY]);
  const error = await run({ model: "groq/m", env: { [name]: value } }).catch((error) => error);
  expect(error).toBeInstanceOf(ConfigurationError);
  expect(error.message).toMatch(message);
  expect(requests).toEqual([]);
});

test("a local server needs no key, and is sent none", async () => {
  const { run, requests } = await setUpFixture([SUBMIT_REPLY]);
  await run({ model: "ollama/qwen3", env: { OLLAMA_API_KEY: undefined } });
  expect(requests[0].headers).not.toHaveProperty("authorization");
});

test.each([
  [OPENAI_MODEL, {}, { reasoning: { effort: "high", summary: "auto" }, max_output_tokens: 500 }],
  [ARK_MODEL, {}, { reasoning: { effort: "high" }, max_output_tokens: 500 }],
  [OPENAI_MODEL, CHAT_ENV, { reasoning_effort: "high", max_completion_tokens: 500, max_tokens: undefined }],
  ["deepseek/deepseek-flash", {}, { thinking: { type: "enabled" }, reasoning_effort: "high", max_tokens: 500 }],
])("%s with %j receives reasoningEffort and maxOutputTokens in its own fields", async (model, env, fields) => {
  const { run, requests } = await setUpFixture([SUBMIT_REPLY]);
  await run({ model, env, reasoningEffort: "high", maxOutputTokens: 500 });
  for (const [name, value] of Object.entries(fields)) expect(requests[0].body[name], name).toEqual(value);
});

test("the SDK adds no settings of its own, and Ark's default max_output_tokens is raised", async () => {
  const { run, requests } = await setUpFixture([SUBMIT_REPLY, SUBMIT_REPLY]);
  await run();
  await run({ model: ARK_MODEL });
  expect(Object.keys(requests[0].body).sort()).toEqual(["input", "model", "store", "stream", "tools"]);
  expect(requests[1].body.max_output_tokens).toBe(32_768);
});

describe.each([
  [OPENAI_MODEL, {}],
  [OPENAI_MODEL, CHAINING_ENV],
  [OPENAI_MODEL, CHAT_ENV],
  [ARK_MODEL, {}],
  [ARK_MODEL, CHAINING_ENV],
  ["deepseek/deepseek-flash", {}],
  ["openrouter/some/model", {}],
  ["mistral/mistral-large-latest", {}],
])("%s with %j", (model, env) => {
  test("reasoning state is preserved across calls, a nudge, an empty reply and the turn notice", async () => {
    const { run, requests } = await setUpFixture([
      { thinking: "First thought.", text: "Looking.", ...createCallReply(createStepCall(1), createStepCall(2)) },
      { thinking: "Second thought.", text: "Done?" },
      { thinking: "Only a thought." },
      { thinking: "Third thought.", ...createCallReply(createStepCall(3)) },
      SUBMIT_REPLY,
    ]);
    const deltas = { text_delta: "", thinking_delta: "" };
    const onEvent = ({ type, text }) => {
      if (type in deltas) deltas[type] += text;
    };
    await run({ model, env, maxTurns: 5, onEvent });
    expect(deltas).toEqual({
      text_delta: "Looking.Done?",
      thinking_delta: "First thought.Second thought.Only a thought.Third thought.",
    });
    expect(getToolResults(requests[4])).toEqual(["did 1", "did 2", "did 3"]);
    expect(requests[4].messages.at(-1).content).toContain("1 turn left");
  });

  test("images and documents from tools reach the model, with or without text beside them", async () => {
    const image = { type: "image", mediaType: "image/png", data: PNG };
    const pdf = { type: "document", mediaType: "application/pdf", data: PDF_BASE64, name: "a.pdf" };
    const csv = { type: "document", mediaType: "text/csv", data: btoa("a,b") };
    const tools = [
      createStubTool("alone", () => image),
      createStubTool("mixed", () => ["Three things:", image, pdf, csv]),
    ];
    const { run, requests } = await setUpFixture([
      createCallReply(createCall("alone"), createCall("mixed"), createStepCall(1)),
      createCallReply(createStepCall(2)),
      SUBMIT_REPLY,
    ]);
    await run({ model, env, tools });
    const blocks = requests[2].messages.flatMap(({ content }) => content);
    expect(blocks.filter(({ type }) => type === "image" || type === "document")).toMatchObject([
      image,
      image,
      { type: "document", data: pdf.data },
    ]);
    expect(JSON.stringify(requests[2].messages)).toMatch(/Three things:.*a,b/);
  });

  test("repeated, empty and over-long call ids each get their own result", async () => {
    const { run, requests } = await setUpFixture([
      createCallReply(createStepCall(1, "abcdefghi")),
      createCallReply(createStepCall(1, "abcdefghi")),
      createCallReply(
        createStepCall(2, "twice"),
        createStepCall(3, "twice"),
        createStepCall(4, ""),
        createStepCall(5, "x".repeat(80)),
      ),
      SUBMIT_REPLY,
    ]);
    await run({ model, env });
    expect(getToolResults(requests[3])).toEqual(["did 1", "did 1", "did 2", "did 3", "did 4", "did 5"]);
  });

  test("an unknown tool's result keeps its index among the results, for any name", async () => {
    const { run, requests } = await setUpFixture([
      createCallReply(createCall("no.such tool"), createStepCall(1), createCall("__proto__")),
      SUBMIT_REPLY,
    ]);
    await run({ model, env });
    expect(getToolResults(requests[1])).toEqual([
      expect.stringContaining("no.such tool"),
      "did 1",
      expect.stringContaining("__proto__"),
    ]);
  });
});

describe.each([[{}], [CHAINING_ENV], [CHAT_ENV]])("with %j", (env) => {
  test("the turn notice keeps its index across a failed request and a nudge", async () => {
    const steps = Array.from({ length: 27 }, (_, n) => createCallReply(createStepCall(n)));
    const { run, requests } = await setUpFixture([
      ...steps,
      { fault: "server" },
      "Hm.",
      createCallReply(createStepCall(27)),
      SUBMIT_REPLY,
    ]);
    await run({ env });
    expect(
      requests
        .at(-1)
        .messages.map(({ role }) => role)
        .join(" "),
    ).toBe(`user ${"assistant tool ".repeat(27)}user assistant user assistant tool`);
    expect(requests.at(-1).messages[55].content).toContain("3 turns left");
  });

  test("tool names that differ only in hyphen and underscore stay distinct", async () => {
    const tools = [createStubTool("look-up", () => "hyphen"), createStubTool("look_up", () => "underscore")];
    const { run, requests } = await setUpFixture([
      createCallReply(createCall("look-up"), createCall("look_up")),
      SUBMIT_REPLY,
    ]);
    await run({ env, tools });
    expect(getToolResults(requests[1])).toEqual(["hyphen", "underscore"]);
  });

  test("an empty result is sent unchanged, and a lone surrogate is replaced", async () => {
    const tools = [createStubTool("empty", () => ""), createStubTool("half", () => "a\ud83d")];
    const { run, requests } = await setUpFixture([
      createCallReply(createCall("empty"), createCall("half")),
      SUBMIT_REPLY,
    ]);
    await run({ env, tools });
    expect(getToolResults(requests[1])).toEqual(["", "a\ufffd"]);
  });

  test("a listener that throws during a reply ends the run and the request", async () => {
    const { run, server } = await setUpFixture([{ fault: "stall", text: "Half a rep" }]);
    const reason = new Error("No more");
    const onEvent = ({ type }) => {
      if (type === "text_delta") throw reason;
    };
    await expect(run({ env, onEvent })).rejects.toBe(reason);
    await expect.poll(server.connections).toBe(0);
  });
});
