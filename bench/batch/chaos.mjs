import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { startModelServer } from "../../dist/testing.js";
import { createRandom } from "../lib/data.mjs";
import { createBatchFixture, createModelReply, readLines } from "./fixture.mjs";

const TURN_COUNT = 10;
const KILL_COUNT = 5;
const FAULTS = {
  429: { fault: "rate_limit", retryAfterMs: 50 },
  "5xx": { fault: "server" },
  cut: { fault: "connection", text: "Partial reply" },
  stalled: { fault: "stall" },
};

/** Runs a batch through faults, an outage, a revoked key and kills. Asserts the results and the request count. */
export async function runChaosBatch(
  directory,
  { count, concurrency, outageMs, seed, maxBackoffMs = 500, maxStallCount = Infinity },
) {
  const random = createRandom(seed);
  const minRequestCount = count * TURN_COUNT;
  const killThresholds = Array.from(
    { length: KILL_COUNT },
    (_, kill) => (minRequestCount * (kill + 0.1 + 0.8 * random())) / KILL_COUNT,
  );
  const requests = {
    answered: 0,
    outage: 0,
    revoked: 0,
    ...Object.fromEntries(Object.keys(FAULTS).map((name) => [name, 0])),
  };
  let outageEndMs;
  let command;

  function selectOutcome({ vendor }) {
    if (requests.answered >= minRequestCount * 0.3) outageEndMs ??= performance.now() + outageMs;
    if (performance.now() < outageEndMs) return ["outage", { fault: random() < 0.5 ? "server" : "connection" }];
    if (requests.answered >= minRequestCount / 2 && vendor === "openai") return ["revoked", { fault: "auth" }];
    const faults = Object.entries(FAULTS).filter(([name]) => name !== "stalled" || requests.stalled < maxStallCount);
    return random() < 0.1 ? faults[Math.floor(random() * faults.length)] : ["answered"];
  }
  function createReply(request) {
    const [outcome, fault] = selectOutcome(request);
    requests[outcome]++;
    if (requests.answered >= killThresholds[0] && !command.killTimer) {
      killThresholds.shift();
      command.killTimer = setTimeout(({ child }) => child.kill("SIGKILL"), random() * 10, command);
    }
    return fault ?? createModelReply(request);
  }

  const batch = createBatchFixture(directory, {
    count,
    turns: TURN_COUNT,
    limits: { requestTimeoutMs: 2000, maxBackoffMs },
  });
  const server = await startModelServer(createReply, { record: false });
  const HANDLER_LOG = join(directory, "handlers.log");
  const AGENT_MODEL_POOL = "native:openai/gpt-6-luna,native:anthropic/claude-sonnet-5";
  let killCount = -1;
  let exit;
  try {
    do {
      killCount++;
      command = batch.startCommand({ ...server.env, HANDLER_LOG, AGENT_MODEL_POOL }, "--concurrency", concurrency);
      exit = await command.ended;
    } while (exit.signal === "SIGKILL");
  } finally {
    await server.close();
  }

  const results = batch.checkResults(exit);
  assert.equal(killCount, KILL_COUNT);
  for (const [outcome, count] of Object.entries(requests)) assert.ok(count > 0, `No request was ${outcome}`);
  assert.equal(new Set(results.map(({ effectiveConfig }) => effectiveConfig.model)).size, 2);

  // A handler that was killed before its result was saved counts as interrupted, and the model calls it again.
  const interrupted = findInterruptedPieces(batch.out);
  const callCounts = new Map();
  for (const piece of readLines(HANDLER_LOG)) callCounts.set(piece, (callCounts.get(piece) ?? 0) + 1);
  const repeatedPieces = [...callCounts].filter(
    ([piece, count]) => count > 1 + interrupted.filter((otherPiece) => otherPiece === piece).length,
  );
  assert.equal(callCounts.size, count * (TURN_COUNT - 1));
  assert.deepEqual(repeatedPieces, [], "Finished handlers ran again");

  const extraRequestRatio = requests.answered / minRequestCount - 1;
  assert.ok(extraRequestRatio <= 0.03, `${requests.answered} calls were paid for, and ${minRequestCount} were needed`);
  return { requests, minRequestCount, extraRequestRatio, killCount, interrupted: interrupted.length };
}

function findInterruptedPieces(out) {
  const checkpoints = readdirSync(join(out, "runs"), { recursive: true }).filter((name) => name.endsWith(".jsonl"));
  return checkpoints.flatMap((name) => {
    const events = readLines(join(out, "runs", name)).map((line) => JSON.parse(line));
    const { label } = events.find(({ type }) => type === "run_started");
    const findStartEvent = (id) => events.find(({ type, callId }) => type === "tool_started" && callId === id);
    const interruptedEvents = events.filter(({ failure }) => failure === "interrupted");
    return interruptedEvents.map(({ callId }) => `${label}/${findStartEvent(callId).arguments.number}`);
  });
}
