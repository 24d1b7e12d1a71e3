import { Agent, ModelPool, runAgent } from "anyharness";
import { ScriptedLLM } from "anyharness/testing";
import { describe, expect, test } from "vitest";
import { createCallReply, createStubTool } from "../agent/support.ts";
import { addFallbackReply, createSubmitReply, FALLBACK_CONFIG } from "../conformance/suite.ts";
import { getResultContents, submitTool } from "../journal/support.ts";
import { collectItems, getRejection } from "../support/async.ts";
import { PNG } from "../support/files.ts";
import { setUpFixture } from "./native-fixture.ts";

const failingTool = createStubTool("fail", () => Promise.reject(new Error("The table is locked")));
const readTool = createStubTool("read", ({ page = 0, size = 1 }) => `<page ${page}> ${"x".repeat(size)}`, {
  readOnly: true,
});
const plotTool = createStubTool("plot", () => [{ type: "image", mediaType: "image/png", data: PNG }], {
  readOnly: true,
});
const tools = [failingTool, readTool, plotTool];
const createAnswerReply = (answer) => createCallReply(["submit_answer", { answer }]);
const measureRequestSize = ({ messages }) => JSON.stringify(messages).length;

/** Each function resolves to the answer or to the failure reason. */
const INTERFACES = {
  async runAgent(llm, options) {
    const answerTool = createStubTool("submit_answer", () => "accepted");
    const runPromise = runAgent({
      prompt: "Go.",
      tools: [...tools, answerTool],
      submitTool: answerTool,
      llm,
      ...options,
    });
    return runPromise.then(
      ({ submitted }) => submitted,
      (error) => error.reason ?? error.kind ?? error.message,
    );
  },
  async Agent(llm, options) {
    const runPromise = new Agent(llm, { tools, output: { type: "object" } }).run("Go.", options);
    return runPromise.then(
      ({ output, stopReason }) => output ?? stopReason,
      (error) => error.kind ?? error.message,
    );
  },
};

describe.each(Object.entries(INTERFACES))("%s", (_name, runInterface) => {
  test("a submission after a failed call of the same reply is rejected", async () => {
    const llm = new ScriptedLLM([
      createCallReply("fail", ["submit_answer", { answer: "saved" }]),
      createAnswerReply("not saved"),
    ]);
    expect(await runInterface(llm)).toEqual({ answer: "not saved" });
    expect(getResultContents(llm.requests[1])).toEqual([
      "The table is locked",
      expect.stringMatching(/call of fail .* failed/),
    ]);
  });

  test("several different submissions in one reply are all rejected", async () => {
    const llm = new ScriptedLLM([
      createCallReply(...["a", "b"].map((answer) => ["submit_answer", { answer }])),
      createAnswerReply("a, b"),
    ]);
    expect(await runInterface(llm)).toEqual({ answer: "a, b" });
    expect(getResultContents(llm.requests[1])).toEqual(Array(2).fill(expect.stringContaining("2 times")));
  });

  test.each([
    ["replies only with text", () => "Done.", 3, /max_?nudges/i],
    ["repeats a failing call", () => createCallReply("fail"), 5, /repeated_?failures/i],
    ["repeats a successful call", () => createCallReply("read"), 10, /repeated_?failures/i],
  ])("a model that %s is stopped", async (_description, script, requestCount, reason) => {
    const llm = new ScriptedLLM(script);
    expect(await runInterface(llm)).toMatch(reason);
    expect(llm.requests).toHaveLength(requestCount);
  });

  test("a model that repeats a successful call is warned first", async () => {
    const llm = new ScriptedLLM(({ messages }) =>
      messages.at(-1).origin === "notice" ? createAnswerReply("a") : createCallReply("read"),
    );
    expect(await runInterface(llm)).toEqual({ answer: "a" });
    expect(llm.requests).toHaveLength(6);
  });

  test("media that the vendor rejects is replaced by a note, and the other results are unchanged", async () => {
    const llm = new ScriptedLLM(({ messages }) => {
      if (JSON.stringify(messages).includes(PNG)) return { fault: "invalid_request" };
      return messages.length === 1 ? createCallReply("read", "plot") : createAnswerReply("a");
    });
    expect(await runInterface(llm)).toEqual({ answer: "a" });
    expect(getResultContents(llm.requests[2])).toEqual([
      "<page 0> x",
      expect.stringContaining("This image cannot be shown"),
    ]);
  });

  test.each(["context_length", "invalid_request"])("a burst of large results is shortened after %s", async (fault) => {
    const burstReply = createCallReply(...[1, 2, 3].map((page) => ["read", { page, size: 50_000 }]));
    const llm = new ScriptedLLM((request) => {
      if (measureRequestSize(request) > 100_000) return { fault };
      return request.messages.length === 1 ? burstReply : createAnswerReply("a");
    });
    expect(await runInterface(llm)).toEqual({ answer: "a" });
    expect(getResultContents(llm.requests[2])).toEqual(Array(3).fill(expect.stringMatching(/^<page \d>.*too large/s)));
  });

  test("a rejected promise from onEvent ends the run", async () => {
    const onEvent = () => Promise.reject(new Error("The database is down"));
    expect(await runInterface(new ScriptedLLM(() => createCallReply("read")), { onEvent })).toBe(
      "The database is down",
    );
  });
});

test("an Agent's tool results are restored if the request still fails after replacing them", async () => {
  const llm = new ScriptedLLM(({ messages }) =>
    messages.length === 1 ? createCallReply("plot") : { fault: "invalid_request" },
  );
  const error = await getRejection(new Agent(llm, { tools }).run("Go."));
  expect([llm.requests.length, JSON.stringify(error.progress.messages).includes(PNG)]).toEqual([4, true]);
});

test("stream() throws after a truncated reply", async () => {
  const agent = new Agent(new ScriptedLLM([{ text: "It goes on and", finishReason: "length" }]));
  await expect(collectItems(agent.stream("Go."))).rejects.toMatchObject({
    name: "AgentIncompleteError",
    reason: "incompleteReply",
  });
});

test.each(["context_length", "invalid_request"])(
  "a read-only task tolerates any number of %s errors while it makes progress",
  async (fault) => {
    const llm = new ScriptedLLM((request) => {
      if (measureRequestSize(request) > 30_000) return { fault };
      const page =
        Math.max(
          0,
          ...[...JSON.stringify(request.messages).matchAll(/<page (\d+)>/g)].map(([, number]) => Number(number)),
        ) + 1;
      return page > 20 ? createCallReply("submit") : createCallReply(["read", { page, size: 8000 }]);
    });
    const resetEvents = [];
    const onEvent = (event) => event.type === "reset" && resetEvents.push(event);
    await runAgent({
      prompt: "Read.",
      tools: [readTool, submitTool],
      submitTool,
      llm,
      maxTurns: 60,
      onEvent,
    });
    expect(resetEvents.length).toBeGreaterThan(3);
  },
);

test("a 5xx for a long transcript starts a new session after a probe succeeds", async () => {
  const { run, requests, getEvents } = await setUpFixture(({ messages }) => {
    if (messages.length > 1) return { fault: "server" };
    return messages[0].content.includes("Work so far") ? createSubmitReply("right") : createCallReply("read");
  });
  await run({ tools: [readTool] });
  expect([getEvents("probe_finished").length, getEvents("reset").length, requests.length]).toEqual([1, 1, 9]);
});

test("a request that always gets a 5xx fails while other runs succeed, and does not advance the shared pool", async () => {
  const { run, getRunError } = await setUpFixture(({ messages }) =>
    messages[0].content === "Bad." ? { fault: "server" } : createSubmitReply("right"),
  );
  const pool = new ModelPool([{ harness: "native", model: "groq/first" }, FALLBACK_CONFIG]);
  let error;
  const errorPromise = getRunError({ prompt: "Bad.", pool }).then((rejection) => (error = rejection));
  while (!error) await run({ pool });
  await errorPromise;
  expect(error).toMatchObject({ kind: "server", message: expect.stringContaining("while other requests succeed") });
  expect(pool.current.model).toBe("groq/first");
});

test("five rejected submissions move only that run to the next candidate, with its transcript", async () => {
  let attemptCount = 0;
  const { run, requests } = await setUpFixture(addFallbackReply(() => createSubmitReply(`wrong ${attemptCount++}`)));
  const pool = new ModelPool([{ harness: "native", model: "groq/first" }, FALLBACK_CONFIG]);
  expect(await run({ pool })).toMatchObject({ effectiveConfig: FALLBACK_CONFIG, turns: 6 });
  expect([getResultContents(requests[5]).length, pool.current.model]).toEqual([5, "groq/first"]);
});
