import { configureLogging, ModelPool, runAgent, tool } from "anyharness";
import { startModelServer } from "anyharness/testing";
import { afterEach, beforeEach, describe, expect } from "vitest";
import { z } from "zod";
import { watchForLeaks } from "./leaks.ts";

/** One entry for each harness and wire. */
export const BACKENDS = [
  { name: "native", harness: "native", model: "anthropic/claude-sonnet-5" },
  { name: "openai, Responses", harness: "openai", model: "openai/gpt-6-luna" },
  { name: "openai, Chat", harness: "openai", model: "groq/openai/gpt-oss-120b" },
  { name: "claude", harness: "claude", model: "anthropic/claude-sonnet-5" },
  { name: "deepseek", harness: "deepseek", model: "deepseek/deepseek-flash" },
  { name: "deepseek, Ark", harness: "deepseek", model: "ark/doubao-seed-2-1-turbo-260628" },
];

export const FALLBACK_CONFIG = { harness: "native", model: "together/backup" };

export const createCall = (name, args = {}) => ({ name, arguments: args });
export const createCallReply = (...toolCalls) => ({ toolCalls });
export const createSubmitReply = (value) => createCallReply(createCall("submit", { answer: value }));
export const createKeepReply = (piece) => createCallReply(createCall("keep", { piece }));

export const getMessageText = ({ content }) =>
  typeof content === "string" ? content : content.map((block) => block.text ?? "").join("");
const createRoleTextGetter = (role) => (request) =>
  request.messages.filter((message) => message.role === role).map(getMessageText);
export const getToolResults = createRoleTextGetter("tool");
export const getUserText = (request) => createRoleTextGetter("user")(request).join("\n");
export const countReplies = (request) => createRoleTextGetter("assistant")(request).length;

/** Returns a script that gives `replies` in order, and then repeats the last one. */
export function repeatLastReply(...replies) {
  return () => (replies.length > 1 ? replies.shift() : replies[0]);
}

/** `primaryScript` scripts the first candidate. The fallback candidate submits immediately. */
export const addFallbackReply = (primaryScript) => (request) =>
  request.model === "backup" ? createSubmitReply("backup") : primaryScript(request);

/**
 * Defines the tests in `defineTests` for every backend, or for those of the harness in TEST_HARNESS. After each test the model
 * server must have rejected no request, and the run must have leaked no resource.
 */
export function describeEachBackend(defineTests) {
  const selectedBackends = BACKENDS.filter(({ harness }) => harness === (process.env.TEST_HARNESS ?? harness));
  describe.each(selectedBackends)("$name", ({ harness, model }) => {
    const servers = [];
    let expectNoLeaks;
    beforeEach(() => {
      configureLogging({ level: "silent" });
      expectNoLeaks = watchForLeaks();
    });
    afterEach(async () => {
      const startedServers = servers.splice(0);
      try {
        await expectNoLeaks();
      } finally {
        await Promise.all(startedServers.map((server) => server.close()));
      }
      expect(startedServers.flatMap((server) => server.errors)).toEqual([]);
    });

    async function setUpFixture(script) {
      const server = await startModelServer(script);
      servers.push(server);
      return createFixture(server, { harness, model });
    }
    defineTests(setUpFixture, { harness, model });
  });
}

export function createFixture(server, config) {
  /** Each call of a handler, as `name:argument`. */
  const handlerCalls = [];
  const events = [];
  const submitTool = tool({
    name: "submit",
    description: "Submit the answer.",
    input: z.object({ answer: z.string() }),
    run({ answer }) {
      handlerCalls.push(`submit:${answer}`);
      if (answer.startsWith("wrong")) throw new Error(`${answer} is not it`);
      return "accepted";
    },
  });
  const keepTool = tool({
    name: "keep",
    description: "Keep one piece.",
    input: z.object({ piece: z.string() }),
    run({ piece }, { state }) {
      handlerCalls.push(`keep:${piece}`);
      state.pieces = [...(state.pieces ?? []), piece];
      if (piece === "bad") throw new Error("that piece does not fit");
      return `kept ${piece}`;
    },
  });

  const run = ({ tools = [], limits, fallback, ...options } = {}) =>
    runAgent({
      prompt: "Find the answer.",
      tools: [submitTool, keepTool, ...tools],
      submitTool: "submit",
      ...(fallback ? { pool: new ModelPool([config, fallback]) } : options.pool ? {} : config),
      env: server.env,
      limits: { maxBackoffMs: 5, ...limits },
      onEvent: (event) => events.push(event),
      ...options,
    });
  const getRunError = (options) =>
    run(options).then(
      (result) => expect.unreachable(`Expected a rejection, received ${JSON.stringify(result)}`),
      (error) => error,
    );
  const getEvents = (type) => events.filter((event) => event.type === type);
  return { server, requests: server.requests, handlerCalls, events, getEvents, run, getRunError };
}
