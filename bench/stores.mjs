// node bench/stores.mjs [concurrent runs = 500]
// Runs tasks of 20 turns on each store. It starts a PostgreSQL server on loopback, with fsync on.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { startPostgres } from "../test/integration/postgres-server.mjs";
import { formatTable } from "./lib/markdown.mjs";
import { ROOT, runInTempDirectory } from "./lib/prepare.mjs";

execFileSync(process.execPath, ["scripts/bundle.mjs"], { cwd: ROOT, stdio: "inherit" });
const { configureLogging, createFileStore, runAgent, tool } = await import("../dist/index.js");
const { createPostgresStore } = await import("../dist/postgres.js");
const { ScriptedLLM } = await import("../dist/testing.js");

const TURN_COUNT = 20;
const MAX_CONNECTIONS = 10;
const SCENARIOS = [
  { runCount: 1, modelLatencyMs: 20 },
  { runCount: Number(process.argv[2] ?? 500), modelLatencyMs: 500 },
];

const input = { type: "object", properties: { index: { type: "number" } } };
const stepTool = tool({ name: "step", description: "A call with effects.", input, run: () => "x".repeat(1000) });
const submitTool = tool({ name: "submit", description: "Submit.", input, run: () => "ok" });

async function measureSeconds(store, { runCount, modelLatencyMs }) {
  async function createReply({ messages }) {
    await sleep(modelLatencyMs);
    const index = messages.filter(({ role }) => role === "tool").length + 1;
    return { toolCalls: [{ name: index < TURN_COUNT ? "step" : "submit", arguments: { index } }] };
  }
  const llm = new ScriptedLLM(createReply, { record: false });
  const task = { prompt: "Go.", llm, tools: [stepTool, submitTool], submitTool: submitTool };
  const keys = Array.from({ length: runCount }, () => crypto.randomUUID());
  const startedAtMs = performance.now();
  await Promise.all(keys.map((key) => runAgent({ ...task, checkpoint: store && { store, key } })));
  const seconds = (performance.now() - startedAtMs) / 1000;
  for (const key of store ? keys : []) {
    const { records } = await store.readJournal(key);
    assert.equal(records.filter(({ type }) => type === "tool_finished").length, TURN_COUNT);
  }
  return seconds.toFixed(2);
}

async function measurePostgres(connectionString, scenario) {
  const pool = new pg.Pool({ connectionString, max: MAX_CONNECTIONS });
  const store = createPostgresStore({ pool });
  await store.readJournal("migrate");
  const counts = { appends: 0, statements: 0 };
  const originalQuery = pool.query.bind(pool);
  pool.query = (config) => {
    counts.statements++;
    if (config.text.includes("INSERT INTO anyharness_records")) counts.appends++;
    return originalQuery(config);
  };
  const seconds = await measureSeconds(store, scenario);
  const connectionCount = pool.totalCount;
  await store.close();
  await pool.end();
  // `measureSeconds` reads each journal with one statement, which is not counted.
  const turnCount = scenario.runCount * TURN_COUNT;
  const statementsPerTurn = (counts.statements - scenario.runCount) / turnCount;
  return [seconds, (counts.appends / turnCount).toFixed(2), statementsPerTurn.toFixed(2), connectionCount];
}

configureLogging({ level: "silent" });
const server = await startPostgres();
try {
  await measureSeconds(undefined, SCENARIOS[0]);
  const rows = [];
  for (const scenario of SCENARIOS) {
    rows.push([
      scenario.runCount,
      `${scenario.modelLatencyMs} ms`,
      await measureSeconds(undefined, scenario),
      await runInTempDirectory((directory) => measureSeconds(createFileStore(directory), scenario)),
      ...(await measurePostgres(await server.createDatabase(), scenario)),
    ]);
  }
  const header = ["Concurrent runs", "Model latency", "No store, s", "Files, s", "PostgreSQL, s"];
  console.log(
    formatTable(
      [...header, "Appends a turn", "All statements a turn", "Connections"],
      rows.map((row) => row.map(String)),
    ),
  );
} finally {
  await server.close();
}
