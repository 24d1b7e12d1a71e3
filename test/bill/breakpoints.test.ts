import { Agent, Caching, createLLM, Fallback, Message, Retrying, runAgent } from "anyharness";
import { expect, test } from "vitest";
import {
  CLAUDE,
  createCallReply,
  createTool,
  GPT,
  hasToolResult,
  LONG_TEXT,
  listBreakpoints,
  startServer,
  stepTool,
  submitTool,
} from "./support.ts";

const callStepThenAnswer = (request) => (hasToolResult(request) ? "Done." : createCallReply("step"));
const listRequestBreakpoints = ({ requests }) => requests.map(({ body }) => listBreakpoints(body));
const ALL_MARKS = ["system.0", "tools.0", ""];

test("an Agent with tools caches every request, also through wrappers", async () => {
  const server = await startServer(callStepThenAnswer);
  const llm = new Caching(new Retrying(new Fallback([createLLM(CLAUDE, { env: server.env })])));
  await new Agent(llm, { system: "Be exact.", tools: [stepTool] }).run("Go.");
  expect(listRequestBreakpoints(server)).toEqual([ALL_MARKS, ALL_MARKS]);
});

test("runAgent({ llm }) and its sub-agent cache their conversations", async () => {
  const server = await startServer((request) => {
    if (request.tools[0].name === "step") return callStepThenAnswer(request);
    return createCallReply(hasToolResult(request) ? "submit" : "delegate");
  });
  const llm = createLLM(CLAUDE, { env: server.env });
  const child = new Agent(llm, { tools: [stepTool] });
  const delegateTool = createTool("delegate", async (_input, parent) => (await child.run("Go.", { parent })).output);
  await runAgent({ llm, prompt: "Go.", tools: [delegateTool, submitTool], submitTool: submitTool });
  expect(server.requests.map(({ body }) => body.cache_control)).toEqual(Array(4).fill({ type: "ephemeral" }));
});

test("cachePrompt overrides the default in both directions", async () => {
  const server = await startServer((request) => (request.tools.length > 0 ? callStepThenAnswer(request) : "Done."));
  await new Agent(createLLM(CLAUDE, { env: server.env, cachePrompt: false }), {
    system: LONG_TEXT,
    tools: [stepTool],
  }).run("Go.");
  await new Agent(createLLM(CLAUDE, { env: server.env, cachePrompt: true }), { system: LONG_TEXT }).run("Go.");
  expect(listRequestBreakpoints(server)).toEqual([[], [], ["system.0", ""]]);
});

test.each([
  [CLAUDE, {}, "system.0", undefined],
  [GPT, { api: "responses" }, "input.0.content.0", { mode: "explicit" }],
  [GPT, { api: "chat" }, "messages.0.content.0", { mode: "explicit" }],
])(
  "a single call to %s %j writes no cache entry, except for a repeated system prompt",
  async (model, options, systemPath, cacheOptions) => {
    const server = await startServer(() => "Done.");
    const llm = createLLM(model, { env: server.env, ...options });
    for (const text of ["First.", "Second."])
      await llm.generate([Message.system(LONG_TEXT), Message.human(text + LONG_TEXT)]);
    expect(listRequestBreakpoints(server)).toEqual([[], [systemPath]]);
    expect(server.requests.map(({ body }) => body.prompt_cache_options)).toEqual([cacheOptions, cacheOptions]);
  },
);

test.each(["openai/gpt-5.5", "groq/gpt-6-luna"])("%s receives no cache fields", async (model) => {
  const server = await startServer(callStepThenAnswer);
  await new Agent(createLLM(model, { env: server.env }), { system: LONG_TEXT, tools: [stepTool] }).run("Go.");
  expect(JSON.stringify(server.requests.map(({ body }) => body))).not.toMatch(/prompt_cache|cache_control/);
});

test("a run that can only submit writes its instructions, and its prompt only after a reply", async () => {
  const server = await startServer(["Thinking.", createCallReply("submit")]);
  const options = { harness: "native", model: CLAUDE, env: server.env, tools: [submitTool], submitTool: submitTool };
  await runAgent({ ...options, system: LONG_TEXT, prompt: LONG_TEXT });
  expect(listRequestBreakpoints(server)).toEqual([["system.0", "tools.0"], ALL_MARKS]);
});

test("a hand-written tool loop is cached from its first tool result", async () => {
  const server = await startServer(callStepThenAnswer);
  const llm = createLLM(CLAUDE, { env: server.env });
  const messages = [Message.human(LONG_TEXT)];
  const reply = await llm.generate(messages, { tools: [stepTool] });
  const result = Message.tool("done", { callId: reply.toolCalls[0].id, name: "step" });
  await llm.generate([...messages, Message.ai(reply), result], { tools: [stepTool] });
  expect(listRequestBreakpoints(server)).toEqual([[], ["tools.0", ""]]);
});

test.each([
  [CLAUDE, "cache_control"],
  [GPT, "prompt_cache"],
])("breakpoints that a server for %s rejects are dropped, also from later requests", async (model, field) => {
  const server = await startServer(() => "Done.");
  let rejectionCount = 0;
  const rejectBreakpoints = async (url, init) => {
    if (!String(init.body).includes(field)) return fetch(url, init);
    rejectionCount++;
    return Response.json({ error: { message: `Unknown parameter: ${field}` } }, { status: 400 });
  };
  const llm = createLLM(model, { env: server.env, fetch: rejectBreakpoints });
  const messages = [Message.system(LONG_TEXT), Message.human(`${LONG_TEXT}Item.`)];
  const options = { tools: [stepTool], cache: { isContinued: false, sharedPrefixLength: 2 * LONG_TEXT.length } };
  await llm.generate(messages, options);
  await llm.generate(messages, options);
  expect(rejectionCount).toBe(1);
  expect(server.requests.map(({ body }) => body.messages.at(-1).content)).toEqual(Array(2).fill(`${LONG_TEXT}Item.`));
});

test("where a top-level breakpoint is rejected, the last tool result gets one instead", async () => {
  const server = await startServer(callStepThenAnswer);
  const rejectTopLevelBreakpoint = async (url, init) =>
    JSON.parse(init.body).cache_control
      ? Response.json({ error: { message: "cache_control: Extra inputs are not permitted" } }, { status: 400 })
      : fetch(url, init);
  await new Agent(createLLM(CLAUDE, { env: server.env, fetch: rejectTopLevelBreakpoint }), { tools: [stepTool] }).run(
    "Go.",
  );
  expect(listRequestBreakpoints(server)).toEqual([["tools.0"], ["messages.2.content.0", "tools.0"]]);
});
