import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { ModelPool, tool } from "anyharness";
import { expect, test } from "vitest";
import { createTempDirectory, PNG } from "../support/files.ts";
import { runTask } from "./resume-task.mjs";
import {
  BACKENDS,
  countReplies,
  createCall,
  createCallReply,
  createKeepReply,
  createSubmitReply,
  describeEachBackend,
  getToolResults,
  getUserText,
} from "./suite.ts";

const IMAGE = { type: "image", mediaType: "image/png", data: PNG };
const FALLBACK_TARGETS = BACKENDS.filter(({ name }) => name !== "deepseek, Ark");

const createWriteCall = (index) => createCall("write", { index });
const createRange = (length) => Array.from({ length }, (_, index) => index);

/** `metadata` holds Claude Code's session and device ids. The parsed body keeps its key order. */
const serializeBody = ({ body }) => JSON.stringify({ ...body, metadata: undefined });

describeEachBackend((setUpFixture, config) => {
  /** Runs `replies` in a child process, kills it during request `killedIndex`, and resumes the run in this process. */
  async function runWithKill(replies, killedIndex, options) {
    let child;
    let exitPromise;
    const { server, requests } = await setUpFixture(async () => {
      const requestIndex = requests.length - 1;
      if (requestIndex === killedIndex) {
        child.kill("SIGKILL");
        await exitPromise;
      }
      return replies[requestIndex > killedIndex ? requestIndex - 1 : requestIndex];
    });
    const directory = createTempDirectory();
    const effectsPath = join(directory, "effects.txt");
    const checkpoint = join(directory, "run.jsonl");
    const taskOptions = { ...config, ...options, checkpoint, effectsPath, imageData: PNG };
    const env = { ...server.env, PATH: process.env.PATH, HOME: createTempDirectory(), TMPDIR: createTempDirectory() };
    const args = ["test/conformance/resume-task.mjs", JSON.stringify(taskOptions)];
    child = spawn(process.execPath, args, { env, stdio: "inherit" });
    exitPromise = once(child, "exit");
    expect(await exitPromise).toEqual([null, "SIGKILL"]);
    await runTask({ ...taskOptions, env: server.env });
    return { requests, effects: readFileSync(effectsPath, "utf8").trim().split("\n").map(Number) };
  }

  test("a kill at turn 30 of 40 costs one request, which is repeated byte for byte, and no side effect", async () => {
    const replies = [
      ...createRange(39).map((index) => createCallReply(createWriteCall(index))),
      createSubmitReply("a"),
    ];
    const { requests, effects } = await runWithKill(replies, 29, { maxTurns: 100 });
    expect(requests).toHaveLength(41);
    expect(serializeBody(requests[30])).toBe(serializeBody(requests[29]));
    expect(effects).toEqual(createRange(39));
  });

  test("the repeated request keeps reasoning state, parallel and failed calls, an image, a nudge and a notice", async () => {
    const parallelCalls = ["plot", "unknown_tool", "fail", "Empty"].map((name) => createCall(name));
    const replies = [
      { thinking: "First thought.", text: "Starting.", ...createCallReply(...parallelCalls, createWriteCall(0)) },
      { thinking: "Second thought.", text: "Finished?" },
      ...createRange(26).map((index) => createCallReply(createWriteCall(index + 1))),
      createSubmitReply("a"),
    ];
    const { requests, effects } = await runWithKill(replies, 28, { maxTurns: 30, reasoningEffort: "high" });
    const killedBody = serializeBody(requests[28]);
    for (const text of [
      "First thought.",
      "The call failed",
      "unknown_tool",
      PNG,
      "has been accepted",
      "3 turns left",
    ]) {
      expect(killedBody).toContain(text);
    }
    expect(requests).toHaveLength(30);
    expect(serializeBody(requests[29])).toBe(killedBody);
    expect(effects).toEqual(createRange(27));
  });

  test("under context.maxTokens the repeated request is trimmed as the killed one was", async () => {
    const createLongCall = (index) => createCall("write", { index, padding: "word ".repeat(400) });
    const replies = [...createRange(12).map((index) => createCallReply(createLongCall(index))), createSubmitReply("a")];
    const { requests } = await runWithKill(replies, 10, { context: { maxTokens: 3000 } });
    expect(countReplies(requests[10])).toBeLessThan(10);
    expect(serializeBody(requests[11])).toBe(serializeBody(requests[10]));
  });

  test.each(FALLBACK_TARGETS)("a fallback to $name continues the transcript for one more request", async (target) => {
    const nextConfig = { harness: target.harness, model: `${target.model}-next` };
    const replies = [
      { thinking: "First thought.", ...createCallReply(createCall("plot"), createCall("keep", { piece: "bad" })) },
      "Finished?",
      createKeepReply("a"),
      createKeepReply("b"),
      createSubmitReply("right"),
    ];
    const { run, requests, handlerCalls } = await setUpFixture((request) =>
      countReplies(request) === 3 && !request.model.endsWith("-next")
        ? { fault: "auth" }
        : replies[countReplies(request)],
    );
    const plotTool = tool({
      name: "plot",
      description: "Plot.",
      input: { type: "object" },
      run: () => ["the plot", IMAGE],
    });
    const result = await run({ pool: new ModelPool([config, nextConfig]), tools: [plotTool] });
    expect(result).toMatchObject({ effectiveConfig: nextConfig, state: { pieces: ["a", "b"] } });
    expect(handlerCalls).toEqual(["keep:bad", "keep:a", "keep:b", "submit:right"]);
    expect(requests).toHaveLength(replies.length + 1);
    expect(getToolResults(requests[4])).toEqual(
      ["the plot", "does not fit", "kept a"].map((text) => expect.stringContaining(text)),
    );
    expect(getUserText(requests[4])).toContain("no call of submit has been accepted");
    expect(JSON.stringify(requests[4].body)).toContain(PNG);
  });

  test("a transcript that ends in a reply without calls continues with a nudge", async () => {
    const checkpoint = join(createTempDirectory(), "run.jsonl");
    const { run, getRunError, requests } = await setUpFixture([
      createKeepReply("a"),
      "Finished?",
      createSubmitReply("a"),
    ]);
    expect(await getRunError({ checkpoint, maxTurns: 2 })).toMatchObject({ reason: "maxTurns" });
    await run({ checkpoint, maxTurns: 100 });
    expect(countReplies(requests[2])).toBe(2);
    expect(getUserText(requests[2])).toContain("no call of submit has been accepted");
  });

  test("tools are sent in code-unit order of their names", async () => {
    const tools = ["run_code", "Zoom", "_hidden", "look-up"].map((name) =>
      tool({ name, description: name, input: { type: "object" }, run: () => "done" }),
    );
    const { run, requests } = await setUpFixture([createSubmitReply("right")]);
    await run({ tools });
    const expectedNames = ["Zoom", "_hidden", "keep", "look-up", "run_code", "submit"];
    expect(requests[0].tools.map(({ name }) => name)).toEqual(expectedNames);
  });
});
