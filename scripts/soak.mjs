// Runs random tasks on all four harnesses, with each of FEATURES, injected faults and aborts. Resource usage must not
// grow between rounds.
// Usage: npm run test:soak -- [minutes = 20]. It needs Linux, for /proc, and bubblewrap.
import assert from "node:assert/strict";
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { AgentApprovalError, configureLogging, ModelPool, parseModelPool, runAgent, tool } from "anyharness";
import { startModelServer } from "anyharness/testing";
import { Graph } from "anyharness/workflows";

const DURATION_MINUTES = Number(process.argv[2] ?? 20);
const ROUND_COUNT = 20;
const CONCURRENCY = 4;
const ITEM_COUNT = 4;
const FAULT_RATE = 0.12;
const ABORT_RATE = 0.15;
const MAX_HEAP_GROWTH_MB = 8;
const CANDIDATES = parseModelPool(
  "native:gemini/gemini-3-pro,openai:gpt-6-luna,claude:claude-sonnet-5,deepseek:deepseek-v4-pro,openai:groq/any,native:claude-sonnet-5",
);
const PRICES = Object.fromEntries(CANDIDATES.map(({ model }) => [model, { input: 1, output: 5 }]));
const LIMITS = { maxBackoffMs: 20, requestTimeoutMs: 3000 };
const FEATURES = ["sub-agent", "approval", "attachment", "cost cap", "graph", "write"];
const CHECKPOINT_FEATURES = ["approval", "graph"];
const SUB_AGENT_PROMPT = "Check one item.";
const FAULT_REPLIES = [
  { fault: "rate_limit", retryAfterMs: 5 },
  { fault: "overloaded" },
  { fault: "server" },
  { fault: "connection", text: "Partial" },
  { fault: "stall", text: "Partial" },
  { fault: "context_length" },
  { fault: "auth" },
  { text: "Truncated", finishReason: "length" },
  { toolCalls: [{ name: "store_item", arguments: "{invalid" }] },
  "A reply without a call.",
];
const WRITE_CALLS = [
  { name: "Write", arguments: { file_path: "source.txt", content: "written" } },
  { name: "Bash", arguments: { command: "cp source.txt copy.txt" } },
];

/** Matches the index in a result, or in a successful call of a briefing that omits results. */
const STORED_INDEX_PATTERN = /(?<=stored item )\d|(?<=store_item\(\{\\"index\\":)\d(?=\}\) -> \(omitted\))/g;

const pickRandom = (values) => values[Math.floor(Math.random() * values.length)];

function createReply({ messages, tools = [] }) {
  if (Math.random() < FAULT_RATE) return pickRandom(FAULT_REPLIES);
  const transcript = JSON.stringify(messages);
  const storedCount = new Set(transcript.match(STORED_INDEX_PATTERN)).size;
  if (transcript.includes(SUB_AGENT_PROMPT) || storedCount === ITEM_COUNT) return { toolCalls: [{ name: "submit" }] };
  const toolCalls = [
    { name: "Grep", arguments: { pattern: "match" } },
    ...(tools.some(({ name }) => name === "Bash") ? WRITE_CALLS : []),
    { name: "store_item", arguments: { index: storedCount } },
  ];
  return { thinking: "Store the next item.", toolCalls };
}

const input = { type: "object", properties: { index: { type: "number" } } };
const submitTool = tool({ name: "submit", description: "Submit.", input, run: () => "accepted" });

function createStoreTool(feature) {
  return tool({
    name: "store_item",
    description: "Store an item.",
    input,
    resumable: feature === "sub-agent",
    needsApproval: feature === "approval" && (({ index }) => index === 1),
    async run({ index }, context) {
      if (feature === "sub-agent" && index === 1) {
        await runAgent({ prompt: SUB_AGENT_PROMPT, tools: [submitTool], submitTool, parent: context });
        countOutcome("sub-agent finished");
      }
      return `stored item ${context.state.items.push(index) - 1}`;
    },
  });
}

const rootDirectory = mkdtempSync(join(tmpdir(), "anyharness-soak-"));
const [tempDirectory, runsDirectory] = ["tmp", "runs"].map((name) =>
  mkdirSync(join(rootDirectory, name), { recursive: true }),
);
process.env.TMPDIR = tempDirectory;
configureLogging({ level: "silent" });

const outcomeCounts = {};
const countOutcome = (outcome) => (outcomeCounts[outcome] = (outcomeCounts[outcome] ?? 0) + 1);
let runCount = 0;
const unexpectedErrors = [];
process.on("unhandledRejection", (error) => unexpectedErrors.push(error));
process.on("warning", (warning) => unexpectedErrors.push(warning));

function createTask(feature, cwd, env) {
  return {
    prompt: "Store the items.",
    tools: [createStoreTool(feature), submitTool],
    submitTool,
    state: { items: [] },
    pool: new ModelPool([pickRandom(CANDIDATES), pickRandom(CANDIDATES)]),
    cwd,
    env,
    limits: LIMITS,
    ...(feature === "attachment" && { attachments: [join(cwd, "notes.txt")] }),
    // The lower cap stops a run, and the higher one does not.
    ...(feature === "cost cap" && { maxCostUsd: pickRandom([0.0001, 10]), prices: PRICES }),
    ...(feature === "write" && { write: true, check: "test -f copy.txt" }),
  };
}

/** Approves every pending call, and continues the run from its checkpoint. */
async function runWithApprovals(options) {
  try {
    return await runAgent(options);
  } catch (error) {
    if (!(error instanceof AgentApprovalError)) throw error;
    countOutcome("approval given");
    const approvals = Object.fromEntries(error.pending.map(({ callId }) => [callId, true]));
    return runWithApprovals({ ...options, approvals });
  }
}

/** Runs `task` in each of two consecutive nodes, and returns the second result. */
async function runAsGraph(task, options) {
  async function runNode(_state, parent) {
    const { state, effectiveConfig } = await runAgent({ ...task, parent });
    return { state, effectiveConfig };
  }
  const graph = new Graph().add("first", runNode, { start: true }).add("second", runNode).connect("first", "second");
  return graph.build().run({}, options);
}

/** Aborts some runs at a random time. A run with a checkpoint is then resumed. */
async function runWithAbort(feature, task, checkpoint) {
  const startRun = (signal) =>
    feature === "graph" ? runAsGraph(task, { checkpoint, signal }) : runWithApprovals({ ...task, checkpoint, signal });
  const signal = Math.random() < ABORT_RATE ? AbortSignal.timeout(Math.round(Math.random() ** 3 * 1000)) : undefined;
  try {
    return await startRun(signal);
  } catch (error) {
    if (!signal?.aborted || error !== signal.reason) throw error;
    countOutcome(checkpoint ? "resumed after an abort" : "aborted");
    return checkpoint && startRun();
  }
}

/** Returns the name of a documented failure of a run, or undefined for any other error. */
function getFailureName(error) {
  const runError = error.progress ? error : error.cause;
  return runError?.progress && (runError.kind ?? runError.reason ?? runError.name);
}

async function runRandomTask(env) {
  const feature = FEATURES[runCount++ % FEATURES.length];
  const runDirectory = mkdtempSync(join(runsDirectory, "run-"));
  const cwd = mkdirSync(join(runDirectory, "workspace"), { recursive: true });
  writeFileSync(join(cwd, "notes.txt"), "first line\nmatch\n");
  const hasCheckpoint = CHECKPOINT_FEATURES.includes(feature) || Math.random() < 0.5;
  const checkpoint = hasCheckpoint ? join(runDirectory, "run.jsonl") : undefined;
  try {
    const result = await runWithAbort(feature, createTask(feature, cwd, env), checkpoint);
    if (!result) return;
    assert.deepEqual(result.state.items, [...Array(ITEM_COUNT).keys()]);
    if (feature === "write") assert.equal(readFileSync(join(cwd, "copy.txt"), "utf8"), "written");
    countOutcome(`accepted with ${feature}`);
    countOutcome(`accepted on ${result.effectiveConfig.harness}`);
  } catch (error) {
    const failureName = getFailureName(error);
    if (failureName) countOutcome(failureName);
    else unexpectedErrors.push(error);
  } finally {
    const lockPath = join(runDirectory, "run.jsonl.lock");
    if (existsSync(lockPath)) unexpectedErrors.push(new Error(`A run with ${feature} did not release ${lockPath}`));
    rmSync(runDirectory, { recursive: true });
  }
}

async function runRound() {
  // A server for each round, because its stored responses would count as heap growth.
  const server = await startModelServer(createReply, { record: false });
  const deadlineMs = Date.now() + (DURATION_MINUTES * 60_000) / ROUND_COUNT;
  async function runWorker() {
    while (Date.now() < deadlineMs) await runRandomTask(server.env);
  }
  await Promise.all(Array.from({ length: CONCURRENCY }, runWorker));
  await server.close();
}

async function measureResources() {
  await sleep(1000);
  globalThis.gc();
  const { heapUsed, rss } = process.memoryUsage();
  return {
    runCount,
    heapMb: Math.round(heapUsed / 1e5) / 10,
    rssMb: Math.round(rss / 1e6),
    descriptorCount: readdirSync("/proc/self/fd").length,
    listenerCount: process.eventNames().reduce((sum, name) => sum + process.listenerCount(name), 0),
    childCount: process.getActiveResourcesInfo().filter((kind) => kind === "ProcessWrap").length,
    fileCount: readdirSync(tempDirectory).length + readdirSync(runsDirectory).length,
  };
}

const samples = [];
for (let roundIndex = 0; roundIndex < ROUND_COUNT; roundIndex++) {
  await runRound();
  samples.push(await measureResources());
  console.log(JSON.stringify(samples.at(-1)));
}
rmSync(rootDirectory, { recursive: true });
console.log(outcomeCounts);

for (const error of unexpectedErrors.slice(0, 10)) console.error(error);
assert.equal(unexpectedErrors.length, 0, `Expected no unexpected error, received ${unexpectedErrors.length}`);

const REQUIRED_OUTCOMES = [
  ...FEATURES.map((feature) => `accepted with ${feature}`),
  ...CANDIDATES.map(({ harness }) => `accepted on ${harness}`),
  ...["sub-agent finished", "approval given", "maxCostUsd", "resumed after an abort"],
];
for (const outcome of REQUIRED_OUTCOMES) assert.ok(outcomeCounts[outcome] > 0, `No run had the outcome "${outcome}"`);

const getMaximum = (key, selectedSamples) => Math.max(...selectedSamples.map((sample) => sample[key]));
for (const key of ["childCount", "fileCount"]) {
  assert.equal(getMaximum(key, samples), 0, `${key} must be 0 after each round, received ${getMaximum(key, samples)}`);
}
// The first five rounds load the SDKs and warm up the JIT compiler, so their maximum is the baseline.
for (const [key, maxGrowth] of Object.entries({ descriptorCount: 0, listenerCount: 0, heapMb: MAX_HEAP_GROWTH_MB })) {
  const growth = getMaximum(key, samples.slice(-5)) - getMaximum(key, samples.slice(0, 5));
  assert.ok(growth <= maxGrowth, `${key} grew by ${growth}, and the limit is ${maxGrowth}`);
}
