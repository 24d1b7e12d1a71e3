import { spawn } from "node:child_process";
import { getEventListeners, once } from "node:events";
import { tool } from "anyharness";
import { expect, test, vi } from "vitest";
import { getProcessTree } from "../../src/tools/mcp/processes.ts";
import { waitForever, waitUntil } from "../support/async.ts";
import { createTempDirectory } from "../support/files.ts";
import { isRunning } from "./processes.ts";
import {
  createCall,
  createCallReply,
  createKeepReply,
  createSubmitReply,
  describeEachBackend,
  getToolResults,
  getUserText,
} from "./suite.ts";

const abortReason = new Error("Aborted by the test");

describeEachBackend((setUpFixture, config) => {
  test.each([
    ["a request", { fault: "stall" }, undefined],
    ["a reply", { fault: "stall", text: "Half a rep" }, "text_delta"],
    ["a wait", { fault: "rate_limit", retryAfterMs: 3_600_000 }, "waiting"],
    [
      "a handler that ignores it",
      createCallReply(createCall("hang"), createCall("keep", { piece: "late" })),
      "tool_started",
    ],
    ["the start of a session", createSubmitReply("right"), "session_started"],
  ])("an abort during %s rejects with its reason", async (_name, reply, eventType) => {
    const abortController = new AbortController();
    const hangTool = tool({
      name: "hang",
      description: "Hang.",
      input: { type: "object", properties: {} },
      run: waitForever,
    });
    const { getRunError, requests, handlerCalls } = await setUpFixture(() => {
      if (!eventType) abortController.abort(abortReason);
      return reply;
    });
    const onEvent = ({ type }) => type === eventType && queueMicrotask(() => abortController.abort(abortReason));
    expect(await getRunError({ tools: [hangTool], signal: abortController.signal, onEvent })).toBe(abortReason);
    expect(requests).toHaveLength(eventType === "session_started" ? 0 : 1);
    expect(handlerCalls).toEqual([]);
    expect(getEventListeners(abortController.signal, "abort")).toEqual([]);
  });

  test("a throwing onEvent ends the run with that error", async () => {
    const { getRunError, requests } = await setUpFixture(() => createKeepReply("a"));
    const onEvent = ({ type }) => {
      if (type === "tool_finished") throw abortReason;
    };
    expect(await getRunError({ onEvent })).toBe(abortReason);
    expect(requests).toHaveLength(1);
  });

  test("ten concurrent runs are isolated", async () => {
    const { run, requests } = await setUpFixture((request) => {
      const [name] = getUserText(request).match(/job-\d/);
      return getToolResults(request).length === 0 ? createKeepReply(name) : createSubmitReply(name);
    });
    const names = Array.from({ length: 10 }, (_, index) => `job-${index}`);
    const state = { pieces: [] };
    const results = await Promise.all(names.map((name) => run({ prompt: `Do ${name}.`, state })));
    expect(results).toMatchObject(
      names.map((name) => ({ submitted: { answer: name }, turns: 2, state: { pieces: [name] } })),
    );
    for (const { body } of requests) expect(new Set(JSON.stringify(body).match(/job-\d/g)).size).toBe(1);
    expect(state).toEqual({ pieces: [] });
  });

  test("no other vendor's key or organisation is sent, and env replaces process.env", async () => {
    const vendor = config.model.split("/")[0].toUpperCase();
    const ambientVariables = [
      "OPENAI_ORG_ID",
      "OPENAI_PROJECT_ID",
      "OPENAI_API_KEY",
      "ANTHROPIC_API_KEY",
      "ANTHROPIC_AUTH_TOKEN",
    ];
    for (const name of [...ambientVariables, `${vendor}_API_KEY`]) vi.stubEnv(name, "ambient-value");
    vi.stubEnv("OPENAI_CUSTOM_HEADERS", "x-extra: ambient-value");
    try {
      const { run, requests, server } = await setUpFixture([createSubmitReply("right")]);
      await run();
      const headers = JSON.stringify(requests[0].headers);
      expect(headers).toContain(server.env[`${vendor}_API_KEY`]);
      expect(headers).not.toContain("ambient-value");
    } finally {
      vi.unstubAllEnvs();
    }
  });

  test.each(["SIGKILL", "SIGTERM"])(
    "%s terminates the host process and its descendants, and no further request is sent",
    async (signal) => {
      let hostProcess;
      let exitPromise;
      let treePids;
      const { server, requests } = await setUpFixture(async () => {
        if (requests.length === 3) {
          treePids = await getProcessTree(hostProcess.pid);
          hostProcess.kill(signal);
          await exitPromise;
        }
        return createCallReply(createCall("step"));
      });
      const env = { ...server.env, PATH: process.env.PATH, HOME: createTempDirectory(), TMPDIR: createTempDirectory() };
      hostProcess = spawn(process.execPath, ["test/conformance/host-process.mjs", config.harness, config.model], {
        env,
        stdio: ["ignore", "ignore", "inherit"],
      });
      exitPromise = once(hostProcess, "exit");
      const [exitCode, exitSignal] = await exitPromise;
      expect(exitSignal ?? exitCode).toBeOneOf([signal, 143]);
      await waitUntil(() => expect(treePids.filter(isRunning)).toEqual([]));
      await waitUntil(() => expect(server.connections()).toBe(0));
      expect(requests).toHaveLength(3);
    },
  );
});
