// Measures what the sandbox and the snapshots add to a call, in a workspace of 5,000 files. Needs bubblewrap.
// Usage: node bench/sandbox.mjs [file count] [rounds]
import { execFile } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { loadavg, tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { configureLogging, runAgent } from "../dist/index.js";
import { ScriptedLLM } from "../dist/testing.js";

const [fileCount = 5000, roundCount = 40] = process.argv.slice(2).map(Number);
const FILES_PER_DIRECTORY = 20;
const COMMAND = "echo $RANDOM >> changed.txt";

const createBashCall = () => ({ name: "Bash", arguments: { command: `${COMMAND} # ${Math.random()}` } });
const createWriteCall = () => ({ name: "Write", arguments: { file_path: "changed.txt", content: `${Math.random()}` } });

const getMedian = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

function createWorkspace(cwd) {
  for (let index = 0; index < fileCount; index++) {
    const directory = join(cwd, "src", String(Math.floor(index / FILES_PER_DIRECTORY)));
    mkdirSync(directory, { recursive: true });
    writeFileSync(join(directory, `${index}.js`), `export const value${index} = ${index};\n`.repeat(250));
  }
  for (const name of [".git", "test"]) mkdirSync(join(cwd, name));
  writeFileSync(join(cwd, ".env"), "TOKEN=dummy\n");
}

/** `cpuMs` includes the child processes that have exited, which /proc counts in ticks of 10 ms. */
function readClocks() {
  const { user, system } = process.cpuUsage();
  const [childUserTicks, childSystemTicks] = readFileSync("/proc/self/stat", "utf8")
    .split(") ")[1]
    .split(" ")
    .slice(13, 15);
  return {
    wallMs: performance.now(),
    cpuMs: (user + system) / 1000 + 10 * (Number(childUserTicks) + Number(childSystemTicks)),
  };
}

const subtractTimes = (a, b) => ({ wallMs: a.wallMs - b.wallMs, cpuMs: a.cpuMs - b.cpuMs });

const summarizeTimes = (samples) => ({
  wallMs: getMedian(samples.map(({ wallMs }) => wallMs)),
  cpuMs: samples.reduce((sum, { cpuMs }) => sum + cpuMs, 0) / samples.length,
});

/** Makes one call a turn, and runs `COMMAND` outside the sandbox. A call is timed from the model's reply to its result. */
async function measureCalls(cwd, createCall, checkpoint) {
  const [callTimes, unconfinedTimes] = [[], []];
  let start = readClocks();
  let setupTimes;
  const llm = new ScriptedLLM(async () => {
    setupTimes ??= subtractTimes(readClocks(), start);
    if (unconfinedTimes.length === roundCount) return { toolCalls: [{ name: "submit_answer", arguments: {} }] };
    const unconfinedStart = readClocks();
    await promisify(execFile)("bash", ["--norc", "-c", COMMAND], { cwd: root });
    unconfinedTimes.push(subtractTimes(readClocks(), unconfinedStart));
    return { toolCalls: [createCall()] };
  });
  function onEvent(event) {
    if (event.type === "turn_finished") start = readClocks();
    if (event.type !== "tool_finished" || event.name === "submit_answer") return;
    if (event.failure) throw new Error(event.result.content);
    callTimes.push(subtractTimes(readClocks(), start));
  }
  const task = { prompt: "Measure.", output: { type: "object" }, cwd, write: true, protect: ["test/**"] };
  await runAgent({ ...task, llm, onEvent, checkpoint, maxTurns: roundCount + 10 });
  return { setup: setupTimes, call: summarizeTimes(callTimes), unconfined: summarizeTimes(unconfinedTimes) };
}

configureLogging({ level: "silent" });
const root = mkdtempSync(join(tmpdir(), "anyharness-bench-"));
try {
  const cwd = join(root, "workspace");
  createWorkspace(cwd);
  const bashTimes = await measureCalls(cwd, createBashCall);
  const storedBashTimes = await measureCalls(cwd, createBashCall, join(root, "bash.jsonl"));
  const writeTimes = await measureCalls(cwd, createWriteCall);
  const storedWriteTimes = await measureCalls(cwd, createWriteCall, join(root, "write.jsonl"));
  const rows = {
    "Command outside the sandbox": bashTimes.unconfined,
    "Added by the sandbox (target: under 30 ms)": subtractTimes(bashTimes.call, bashTimes.unconfined),
    "Added to a Write of one file by both snapshots and the journal (target for one snapshot: under 50 ms)":
      subtractTimes(storedWriteTimes.call, writeTimes.call),
    "Added to a command by the sandbox, both snapshots and the journal": subtractTimes(
      storedBashTimes.call,
      storedBashTimes.unconfined,
    ),
    "Start of a run, with the first snapshot": storedBashTimes.setup,
  };
  console.log(`${fileCount} files, ${roundCount} calls, load average ${loadavg()[0].toFixed(1)}`);
  console.log("Median wall ms  Mean CPU ms");
  for (const [name, { wallMs, cpuMs }] of Object.entries(rows)) {
    console.log(`${wallMs.toFixed(1).padStart(14)} ${cpuMs.toFixed(1).padStart(12)}  ${name}`);
  }
} finally {
  rmSync(root, { recursive: true, force: true });
}
