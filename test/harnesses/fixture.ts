import { configureLogging, runAgent, tool } from "anyharness";
import { startModelServer } from "anyharness/testing";
import { expect, onTestFinished } from "vitest";
import { createCall, createCallReply } from "../conformance/suite.ts";
import { createPdf } from "../documents/support.ts";

configureLogging({ level: "silent" });

export const PDF_BASE64 = Buffer.from(createPdf([""])).toString("base64");
export const SUBMIT_REPLY = createCallReply(createCall("submit"));
export const STEP_REPLY = createCallReply(createCall("step"));

export const createStubTool = (name, run = () => "done", overrides = {}) =>
  tool({ name, description: name, input: { type: "object" }, run, ...overrides });

/** Returns fixture functions whose runs have the options in `config`, a submit tool and `defaultTools`. */
export function bindHarness(config, defaultTools = []) {
  function createRunner(baseEnv) {
    const events = [];
    const run = ({ tools = [], env, limits, onEvent, ...options } = {}) =>
      runAgent({
        prompt: "Go.",
        tools: [createStubTool("submit", () => "accepted"), ...defaultTools, ...tools],
        submitTool: "submit",
        ...config,
        env: { ...baseEnv, ...env },
        limits: { maxBackoffMs: 5, ...limits },
        onEvent(event) {
          events.push(event);
          onEvent?.(event);
        },
        ...options,
      });
    return { run, events, getEvents: (type) => events.filter((event) => event.type === type) };
  }

  /** Starts a model server for one test, which fails if the server has rejected a request. */
  async function setUpFixture(script) {
    const server = await startModelServer(script);
    onTestFinished(async () => {
      await server.close();
      expect(server.errors).toEqual([]);
    });
    return { server, requests: server.requests, ...createRunner(server.env) };
  }
  return { createRunner, setUpFixture };
}
