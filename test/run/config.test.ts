import {
  backendCapabilities,
  ConfigurationError,
  ModelPool,
  parseModelPool,
  resolveAgentConfig,
  resolveModelPool,
  runAgent,
  tool,
} from "anyharness";
import { ScriptedLLM, startModelServer } from "anyharness/testing";
import { afterAll, expect, test } from "vitest";
import { resolveLimits } from "../../src/run/limits.ts";
import { createTempDirectory } from "../support/files.ts";

const POOL_SPEC = "claude:opus, native:ollama/qwen3:8b";

test.each([
  [{}, {}, "openai:doubao-seed-2-1-turbo-260628"],
  [{}, { HARNESS: "Claude" }, "claude:claude-sonnet-5"],
  [{}, { HARNESS: " ", MODEL: "groq/openai/gpt-oss-120b" }, "native:groq/openai/gpt-oss-120b"],
  [{}, { MODEL: "gpt-6-luna" }, "openai:gpt-6-luna"],
  [{}, { AGENT_MODEL_POOL: POOL_SPEC, HARNESS: "openai", MODEL: "gpt-6-luna" }, "claude:opus"],
  [
    { model: "gemini/gemini-3-pro" },
    { AGENT_MODEL_POOL: POOL_SPEC, MODEL: "gpt-6-luna" },
    "native:gemini/gemini-3-pro",
  ],
  [{ harness: "deepseek" }, { HARNESS: "claude", MODEL: "deepseek-v4-pro" }, "deepseek:deepseek-v4-pro"],
])("%j with the environment %j chooses %s", (options, env, expected) => {
  const { harness, model } = resolveAgentConfig({ ...options, env });
  expect(`${harness}:${model}`).toBe(expected);
});

test("a pool entry is split at its first colon", () => {
  const candidates = [
    { harness: "claude", model: "opus" },
    { harness: "native", model: "ollama/qwen3:8b" },
  ];
  expect(parseModelPool(POOL_SPEC)).toEqual(candidates);
  expect(resolveModelPool({ env: { AGENT_MODEL_POOL: POOL_SPEC } }).candidates).toEqual(candidates);
});

test("capabilities differ by harness, vendor and environment", () => {
  const getCapabilities = (harness, model, env = {}) => backendCapabilities({ harness, model, env });
  expect(getCapabilities("native", "groq/any")).toEqual({
    builtins: ["read", "glob", "grep", "tasks"],
    imageToolResults: true,
    responseChaining: false,
    transcriptResume: true,
    contextPolicy: true,
    reportsCost: false,
  });
  expect(getCapabilities("claude", "opus")).toMatchObject({ reportsCost: true, transcriptResume: true });
  expect(getCapabilities("openai", "gpt-6-luna").responseChaining).toBe(false);
  expect(getCapabilities("openai", "gpt-6-luna", { OPENAI_AGENTS_SERVER_STATE: "1" }).responseChaining).toBe(true);
  expect(getCapabilities("openai", "groq/any").responseChaining).toBe(false);
});

test("the limits have their documented defaults", () => {
  const MINUTE_MS = 60_000;
  expect(resolveLimits({}, {})).toEqual({
    wallMs: 180 * MINUTE_MS,
    maxBackoffMs: 10 * MINUTE_MS,
    maxTotalWaitMs: 720 * MINUTE_MS,
    outageMs: 5 * MINUTE_MS,
    requestTimeoutMs: 15 * MINUTE_MS,
    maxNudges: 2,
    maxContextResets: 2,
    maxOutputResets: 2,
    maxRejectedSubmissions: 5,
  });
});

const server = await startModelServer([]);
afterAll(() => server.close());

const createTestTool = (name) =>
  tool({ name, description: name, input: { type: "object", properties: {} }, run: () => "ok" });
const createEnvOptions = (env) => ({ model: undefined, env: { ...server.env, MODEL: "groq/any", ...env } });

test.each([
  [{ prompt: " " }, /prompt/],
  [{ maxturns: 3 }, /maxturns/],
  [{ maxTurns: 0 }, /maxTurns/],
  [{ briefing: "Go on." }, /briefing must be a function/],
  [{ onEvent: {} }, /onEvent must be a function/],
  [{ version: { rows: 7 } }, /version must be a string or a number/],
  [{ signal: new AbortController() }, /must be an AbortSignal/],
  [{ tracer: {} }, /OpenTelemetry Tracer/],
  [{ submitTool: "finish" }, /finish/],
  [{ submitTool: createTestTool("submit") }, /not the tool/],
  [{ tools: [createTestTool("submit"), createTestTool("submit")] }, /submit/],
  [{ tools: [createTestTool("submit"), createTestTool("Read")], cwd: "." }, /Read is the name of a built-in/],
  [{ allowedBuiltin: ["bash"] }, /bash/],
  [{ allowedBuiltin: ["read"] }, /cwd/],
  [{ cwd: `${createTempDirectory()}/missing` }, /missing/],
  [{ cwd: "package.json" }, /directory/],
  [{ harness: "codex" }, /codex.*openai|openai.*codex/],
  [{ model: "mystery" }, /vendor\/model/],
  [{ harness: "claude" }, /^model must be of a vendor that the claude harness supports, received "groq.*native/],
  [{ harness: "openai", model: "gemini/gemini-3-pro" }, /openai harness supports, received "gemini.*native/],
  [{ harness: "deepseek", model: "claude-sonnet-5" }, /Use "anthropic\/claude-sonnet-5" on the native/],
  [
    { harness: "openai", model: "openai/gpt-5", env: { OPENAI_AGENTS_SERVER_STATE: "1" }, context: { maxImages: 2 } },
    /cannot apply context.*native/,
  ],
  [{ env: { GROQ_BASE_URL: server.url } }, /Set GROQ_API_KEY/],
  [{ llm: new ScriptedLLM([]) }, /model has no effect beside llm/],
  [{ llm: new ScriptedLLM([]), model: undefined, harness: "claude" }, /only on the native harness/],
  [{ pool: new ModelPool(parseModelPool(POOL_SPEC)) }, /either pool/],
  [{ pool: POOL_SPEC, model: undefined }, /parseModelPool/],
  [{ limits: { wall: 1 } }, /wall/],
  [{ limits: { maxNudges: -1 } }, /maxNudges/],
  [{ prices: { any: { input: 1 } } }, /output/],
  [createEnvOptions({ AGENT_MODEL_POOL: "native:groq/any,gpt-6-luna" }), /"gpt-6-luna" must be written harness:model/],
  [createEnvOptions({ AGENT_MODEL_POOL: "native:groq/any,ollama/qwen3:8b" }), /harness:model/],
  [createEnvOptions({ AGENT_MODEL_POOL: "native:groq/any,claude:groq/any" }), /claude harness supports/],
  [
    { ...createEnvOptions({ AGENT_MODEL_POOL: "native:groq/any,claude:opus" }), reasoningEffort: "ultra" },
    /claude.*ultra/,
  ],
  [createEnvOptions({ HARNESS: "codex" }), /HARNESS/],
  [createEnvOptions({ AGENT_WALL_MIN: "3h" }), /AGENT_WALL_MIN must be a number/],
  [createEnvOptions({ OPENAI_AGENTS_MAX_NUDGES: "1.5" }), /MAX_NUDGES must be a whole number/],
  [createEnvOptions({ OPENAI_AGENTS_REQUEST_TIMEOUT_S: "0" }), /TIMEOUT_S must be a number, above 0/],
])("invalid configuration %# is rejected before any request", async (options, message) => {
  const task = {
    prompt: "Go.",
    tools: [createTestTool("submit")],
    submitTool: "submit",
    model: "groq/any",
    env: server.env,
  };
  const error = await runAgent({ ...task, ...options }).catch((error) => error);
  expect(error).toBeInstanceOf(ConfigurationError);
  expect(error.message).toMatch(message);
  expect(server.requests).toEqual([]);
});
