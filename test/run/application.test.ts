// Effects of application code and process state on a run.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { trace } from "@opentelemetry/api";
import { accept, ModelPool, ProviderError, runAgent } from "anyharness";
import { ScriptedLLM } from "anyharness/testing";
import { expect, test } from "vitest";
import { createStubTool } from "../agent/support.ts";
import { createCheckpointPath } from "../checkpoints/support.ts";
import {
  createCall,
  createCallReply,
  createKeepReply,
  createSubmitReply,
  FALLBACK_CONFIG,
} from "../conformance/suite.ts";
import { createTempDirectory } from "../support/files.ts";
import { setUpFixture } from "./native-fixture.ts";

/** Runs `body` in a child process, where `createTask(script)`, `pingReply` and `submitReply` are defined. */
function startProgram(body, commandPrefix = []) {
  const program = `
    import { runAgent, tool } from "anyharness";
    import { ScriptedLLM } from "anyharness/testing";
    const tools = ["ping", "submit"].map((name) => tool({ name, description: name, input: { type: "object" }, run: () => "ok" }));
    const [pingReply, submitReply] = tools.map(({ name }) => ({ toolCalls: [{ name }] }));
    const createTask = (script) => ({ prompt: "Go.", tools, submitTool: "submit", llm: new ScriptedLLM(script) });
    ${body}`;
  const [command, ...args] = [...commandPrefix, process.execPath, "--input-type=module", "-e", program];
  const child = spawn(command, args);
  const exitAndOutput = Promise.all([once(child, "exit"), child.stderr.toArray()]);
  return { child, exitPromise: exitAndOutput.then(([[code], output]) => ({ code, stderr: output.join("") })) };
}

test("a closed standard output does not end the run", async () => {
  const { child, exitPromise } = startProgram(`
    const delayReplies = (replies) => () => new Promise((resolve) => setTimeout(resolve, 5, replies.shift()));
    console.error((await runAgent(createTask(delayReplies([pingReply, pingReply, pingReply, submitReply])))).turns);`);
  child.stdout.destroy();
  expect(await exitPromise).toEqual({ code: 0, stderr: "4\n" });
});

test("temporary file descriptor exhaustion does not lose the lease", async () => {
  const body = `
    const { openSync, closeSync } = await import("node:fs");
    const descriptors = [];
    function onEvent({ type, turn }) {
      if (type === "turn_finished") for (const descriptor of descriptors.splice(0)) closeSync(descriptor);
      if (type === "turn_started" && turn === 2) try { while (true) descriptors.push(openSync("/dev/null")); } catch {}
    }
    console.error((await runAgent({ ...createTask([pingReply, submitReply]), checkpoint: ${JSON.stringify(createCheckpointPath())}, onEvent })).turns);`;
  const { exitPromise } = startProgram(body, ["sh", "-c", 'ulimit -n 256; exec "$@"', "sh"]);
  expect(await exitPromise).toEqual({ code: 0, stderr: "2\n" });
});

test("a relative checkpoint path is unaffected by process.chdir", async () => {
  const [initialDirectory, laterDirectory] = [createTempDirectory(), createTempDirectory()];
  const { exitPromise } = startProgram(`
    await runAgent(createTask([submitReply]));
    const { utimesSync, writeFileSync } = await import("node:fs");
    process.chdir(${JSON.stringify(initialDirectory)});
    // The run waits for this empty lock to expire, and the directory changes during that wait.
    writeFileSync("run.jsonl.lock", "");
    utimesSync("run.jsonl.lock", new Date(), new Date(Date.now() - 1800));
    setTimeout(() => process.chdir(${JSON.stringify(laterDirectory)}), 1);
    await runAgent({ ...createTask([submitReply]), checkpoint: "run.jsonl" });`);
  expect(await exitPromise).toEqual({ code: 0, stderr: "" });
  expect([initialDirectory, laterDirectory].map((path) => existsSync(join(path, "run.jsonl")))).toEqual([true, false]);
});

test("an options object may be reused immediately", async () => {
  const llm = new ScriptedLLM(({ messages }) => createSubmitReply(messages[0].content));
  const options = { prompt: "", tools: [createStubTool("submit", () => "ok")], submitTool: "submit", llm };
  const results = await Promise.all(["a", "b"].map((prompt) => runAgent(Object.assign(options, { prompt }))));
  expect(results.map(({ submitted }) => submitted.answer)).toEqual(["a", "b"]);
});

test("a model error inside briefing does not advance the pool", async () => {
  const cause = new ProviderError("Invalid API key for the summary model", { kind: "auth" });
  const pool = new ModelPool([{ harness: "native", model: "groq/first" }, FALLBACK_CONFIG]);
  const { getRunError } = await setUpFixture([createKeepReply("a"), { fault: "context_length" }]);
  const error = await getRunError({ pool, briefing: () => Promise.reject(cause) });
  expect(error).toMatchObject({ message: `briefing() failed: ${cause.message}`, cause });
  expect(pool.current.model).toBe("groq/first");
});

test("an abort cancels a briefing that never resolves", async () => {
  const abortController = new AbortController();
  const briefing = () => new Promise(() => setTimeout(() => abortController.abort(), 1));
  const { getRunError } = await setUpFixture([{ fault: "context_length" }]);
  expect(await getRunError({ briefing, signal: abortController.signal })).toBe(abortController.signal.reason);
});

test("a tracer that throws does not mask the run's error", async () => {
  const throwError = () => {
    throw new Error("isRecording failed");
  };
  const startSpan = (name) => Object.assign(trace.getTracer("test").startSpan(name), { isRecording: throwError });
  const { getRunError, events } = await setUpFixture([{ fault: "auth" }]);
  expect(await getRunError({ tracer: { startSpan } })).toMatchObject({ kind: "auth" });
  expect(events.at(-1).type).toBe("failed");
});

test.each([
  ["nothing", () => {}, { answer: "right" }],
  ["accept(undefined)", () => accept(undefined), undefined],
  ["its state", (_input, { state }) => accept(state), { pieces: ["a"] }],
])("a submit tool may return %s", async (_name, handler, submitted) => {
  const { run, requests } = await setUpFixture([
    createKeepReply("a"),
    createCallReply(createCall("finish", { answer: "right" })),
  ]);
  const options = {
    tools: [createStubTool("finish", handler)],
    submitTool: "finish",
    checkpoint: createCheckpointPath(),
  };
  expect([(await run(options)).submitted, (await run(options)).submitted]).toEqual([submitted, submitted]);
  expect(requests).toHaveLength(2);
});

test("mutations after a handler returns are excluded from the result, before and after a restart", async () => {
  const handlerValue = { rows: [1] };
  let retainedContext;
  const captureTool = createStubTool("capture", (_input, context) => {
    retainedContext = context;
    context.state.own = handlerValue;
  });
  const mutateTool = createStubTool("mutate", () => {
    handlerValue.rows.push(2);
    retainedContext.state.late = true;
  });
  const { run } = await setUpFixture([
    createCallReply(createCall("capture")),
    createCallReply(createCall("mutate")),
    createSubmitReply("right"),
  ]);
  const options = { tools: [captureTool, mutateTool], checkpoint: createCheckpointPath() };
  expect([(await run(options)).state, (await run(options)).state]).toEqual(Array(2).fill({ own: { rows: [1] } }));
});
