import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { configureLogging, ModelPool, parseModelPool, runAgent, tool } from "anyharness";
import { startModelServer } from "anyharness/testing";
import { getCheckpointKey, getLogsPath } from "../../src/batch/output-directory/layout.ts";
import { initializeBatch, locateBatch } from "../../src/batch/output-directory/location.ts";
import { createTokenUsage } from "../../src/core/usage.ts";
import { createHeader, RecordCodec } from "../../src/journal/file-store/format.ts";
import { createTempDirectory, PNG } from "../support/files.ts";

configureLogging({ level: "silent" });

export const getCheckpointPath = (out, id) => join(out, getCheckpointKey(id));

export const MARKUP = `</script><!--<script>window.ran = true</script><img src=x onerror="window.ran = true"><b>&amp;</b>`;

const createCallReply = (name, input = {}) => ({ toolCalls: [{ name, arguments: input }] });

/** The checkpoint of a real run with markup in every text, an image, a wait, a reset, a fallback and a restart. */
export async function runWithAllEvents() {
  const imageTool = tool({
    name: "look",
    description: "Looks.",
    input: { type: "object" },
    run(_input, { state }) {
      state.seen = MARKUP;
      return [`result ${MARKUP}`, { type: "image", mediaType: "image/png", data: PNG }];
    },
  });
  const submitTool = tool({
    name: "submit",
    description: "Submits.",
    input: { type: "object" },
    run({ answer }) {
      if (!answer) throw new Error(`rejection ${MARKUP}`);
    },
  });
  await using server = await startModelServer([
    { ...createCallReply("look", { at: MARKUP }), thinking: `thinking ${MARKUP}`, text: `text ${MARKUP}` },
    { fault: "rate_limit", retryAfterMs: 20 },
    createCallReply("submit"),
    { fault: "context_length" },
    { fault: "auth" },
    createCallReply("submit", { answer: MARKUP }),
  ]);
  const checkpoint = join(createTempDirectory(), "run.jsonl");
  const runWithTurnLimit = (maxTurns) =>
    runAgent({
      prompt: `prompt ${MARKUP}`,
      system: `system ${MARKUP}`,
      label: MARKUP,
      tools: [imageTool, submitTool],
      submitTool,
      checkpoint,
      maxTurns,
      env: server.env,
      pool: new ModelPool(parseModelPool("native:anthropic/a,native:groq/b")),
    });
  await runWithTurnLimit(2).catch((error) => error.reason === "maxTurns" || Promise.reject(error));
  await runWithTurnLimit(30);
  return checkpoint;
}

/** Writes `events`, with their own timestamps, as a checkpoint. */
export function writeJournal(path, events) {
  const codec = new RecordCodec();
  const records = [createHeader({}), ...events];
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, records.map((record) => codec.encode(record)).join(""));
  return path;
}

export const START_EVENTS = [
  { type: "run_started", prompt: "Go.", state: {}, at: 0 },
  { type: "session_started", harness: "native", model: "groq/a", origin: "", at: 0 },
];

export function createReplyEvent(turn, timestampMs, calls = [], promptTokens = 100) {
  const toolCalls = calls.map((id) => ({ id, name: "look", arguments: {} }));
  const response = { content: "", thinking: "", blocks: [], toolCalls, finishReason: "tool_calls", model: "a" };
  return {
    type: "turn_finished",
    turn,
    at: timestampMs,
    response: { ...response, usage: createTokenUsage({ promptTokens }) },
  };
}

export const createToolStartEvent = (callId, timestampMs) => ({
  type: "tool_started",
  callId,
  name: "look",
  arguments: {},
  at: timestampMs,
});

export const createToolFinishEvent = (callId, timestampMs, content = "", overrides = {}) => ({
  type: "tool_finished",
  callId,
  name: "look",
  durationMs: 1,
  at: timestampMs,
  result: { content, isError: false },
  ...overrides,
});

/** Writes a batch directory without running it. An item has one turn, or none and no checkpoint. */
export async function writeBatch(items, out = createTempDirectory()) {
  await initializeBatch(locateBatch(out), new AbortController().signal);
  const logLines = items.map(({ id, error, turns = 1, tokens = 100, content = "seen" }) => {
    if (turns > 0)
      writeJournal(getCheckpointPath(out, id), [
        ...START_EVENTS,
        { type: "turn_started", turn: 1, at: 0 },
        createReplyEvent(1, 900, ["c"], tokens),
        createToolStartEvent("c", 900),
        createToolFinishEvent("c", 1000, content, error ? {} : { accepted: { value: { id } } }),
        ...(error ? [{ type: "failed", error, at: 1000 }] : []),
      ]);
    const outcome = error ? { status: "failed", error, state: {} } : { status: "ok", submitted: { id } };
    const usageFields = { turns, usage: createTokenUsage({ promptTokens: tokens }) };
    const result = { id, ...outcome, ...usageFields, effectiveConfig: { harness: "native", model: "groq/a" } };
    return `${JSON.stringify({ id, content: "", at: 1, result })}\n`;
  });
  mkdirSync(getLogsPath(out));
  writeFileSync(join(getLogsPath(out), "0-of-1.jsonl"), logLines.join(""));
  return out;
}
