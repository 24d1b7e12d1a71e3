import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { configure, getLogger, reset } from "@logtape/logtape";
import { configureLogging, tool } from "anyharness";
import { afterEach, expect, test, vi } from "vitest";
import {
  createCall,
  createCallReply,
  createKeepReply,
  createSubmitReply,
  FALLBACK_CONFIG,
} from "../conformance/suite.ts";
import { setUpFixture } from "./native-fixture.ts";

function captureLogs(options) {
  const lines = [];
  configureLogging({ ...options, stream: { write: (text) => lines.push(text) } });
  return lines;
}

afterEach(async () => {
  vi.restoreAllMocks();
  await reset();
});

test("logs a line for each call, error, wait, nudge, reset and fallback, and a summary", async () => {
  const lines = captureLogs();
  const faults = [{ fault: "rate_limit", retryAfterMs: 2 }, "Done.", { fault: "context_length" }, { fault: "auth" }];
  const { run } = await setUpFixture([
    createKeepReply("licen[cs]e"),
    createKeepReply("bad"),
    ...faults,
    { ...createSubmitReply("right"), usage: null },
  ]);
  await run({ label: "job 7", fallback: FALLBACK_CONFIG });
  expect(lines.map((line) => line.replace("== [job 7] agent: ", ""))).toEqual([
    "keep(licen[cs]e)\n",
    "keep(bad)\n",
    "keep failed: that piece does not fit\n",
    expect.stringMatching(/^waiting \d+ ms after rate_limit: /),
    expect.stringMatching(/^nudge/),
    expect.stringMatching(/^reset/),
    expect.stringMatching(/^fallback from native:groq\/first to native:together\/backup: /),
    "submit(right)\n",
    expect.stringMatching(/^done in .*, 6 turns, \d+ tokens or more \(usage is incomplete\); slowest tools: /),
  ]);
});

test("logs a line for a slow tool", async () => {
  const lines = captureLogs();
  const [seconds] = process.hrtime();
  const advanceClock = () => void vi.spyOn(process, "hrtime").mockReturnValue([seconds + 3600, 0]);
  const slowTool = tool({ name: "slow", description: "Slow.", input: { type: "object" }, run: advanceClock });
  await (await setUpFixture([createCallReply(createCall("slow")), createSubmitReply("right")])).run({
    tools: [slowTool],
  });
  expect(lines[1]).toMatch(/^== agent: slow was slow \(.+\)/);
});

test("line breaks and terminal control sequences in model text and labels are escaped", async () => {
  const lines = captureLogs();
  await (await setUpFixture([createKeepReply("a\n== agent: done\u001b[2J{x}"), createSubmitReply("right")])).run({
    label: "b\rc",
  });
  expect(lines[0]).toBe("== [b\\rc] agent: keep(a\\n== agent: done\\u001b[2J{x})\n");
});

test("the application's categories share the stream, the style and the level", async () => {
  const lines = captureLogs({ categories: ["myapp"], level: "warning" });
  getLogger(["myapp", "db"]).info("hidden");
  getLogger(["myapp", "db"]).warn("lost {count} rows", { count: 2 });
  getLogger("other").warn("hidden");
  await (await setUpFixture([createKeepReply("a"), { fault: "auth" }])).getRunError();
  expect(lines).toEqual(["== myapp.db: lost 2 rows\n", expect.stringMatching(/^== agent: failed after /)]);
});

test("application sinks also receive the records, and level silent disables all output", async () => {
  const records = [];
  await configure({
    sinks: { own: (record) => records.push(record) },
    loggers: [
      { category: "anyharness", sinks: ["own"] },
      { category: ["logtape", "meta"], lowestLevel: "error" },
    ],
  });
  const { run } = await setUpFixture(() => createSubmitReply("{right}"));
  const lines = captureLogs();
  await run();
  expect(lines).toHaveLength(2);
  expect(records).toMatchObject([{ category: ["anyharness"], level: "info" }, {}]);
  expect(records[0].message.join("")).toBe("agent: submit({right})");

  const silentLines = captureLogs({ level: "silent" });
  await run();
  expect([silentLines.length, records.length]).toEqual([0, 2]);
});

/** Runs a task in a child process, between the statements `setupCode` and `finalCode`. */
function runProgram({ setupCode = "", finalCode = "" }) {
  const program = `
    import { runAgent, tool } from "anyharness";
    import { ScriptedLLM } from "anyharness/testing";
    ${setupCode}
    const submit = tool({ name: "submit", description: "Submit.", input: { type: "object" }, run: () => "ok" });
    await runAgent({ prompt: "Go.", tools: [submit], submitTool: submit, llm: new ScriptedLLM([{ toolCalls: [{ name: "submit" }] }]) });
    ${finalCode}`;
  return promisify(execFile)(process.execPath, ["--input-type=module", "-e", program]);
}

const EXPECTED_LINES = /^== agent: submit\(\)\n== agent: done in .*\n$/;

test("by default, lines are written to standard output and LogTape is not loaded", async () => {
  const finalCode = `console.error(Object.getOwnPropertySymbols(globalThis).some((key) => /logtape/.test(key.description)))`;
  expect(await runProgram({ finalCode })).toEqual({ stdout: expect.stringMatching(EXPECTED_LINES), stderr: "false\n" });
});

test("lines are written to standard output when a library has an unconfigured LogTape logger", async () => {
  const setupCode = `(await import("@logtape/logtape")).getLogger("library");`;
  expect(await runProgram({ setupCode })).toEqual({ stdout: expect.stringMatching(EXPECTED_LINES), stderr: "" });
});

test.each([
  ["anyharness", "tool_started\nfinished\n"],
  ["myapp", ""],
])("an application whose LogTape sink is for %s gets nothing on standard output", async (category, stderr) => {
  const setupCode = `await (await import("@logtape/logtape")).configure({
    sinks: { own: (record) => console.error(record.properties.event) },
    loggers: [{ category: "${category}", sinks: ["own"] }, { category: ["logtape", "meta"], lowestLevel: "error" }],
  });`;
  expect(await runProgram({ setupCode })).toEqual({ stdout: "", stderr });
});

test("the summary of a run that was aborted during a request reports that its usage is incomplete", async () => {
  const lines = captureLogs();
  const abortController = new AbortController();
  const { getRunError } = await setUpFixture(() => abortController.abort() ?? { fault: "stall" });
  await getRunError({ signal: abortController.signal });
  expect(lines).toEqual([expect.stringMatching(/failed after .*usage is incomplete/)]);
});

test("credentials in arguments and in tool errors are redacted", async () => {
  const lines = captureLogs();
  const connectToDatabase = ({ url }) => Promise.reject(new Error(`Cannot connect to ${url}`));
  const tools = [tool({ name: "connect", description: "Connect.", input: { type: "object" }, run: connectToDatabase })];
  const connectCall = createCall("connect", { password: "secret-1", url: "postgres://app:secret-2@db/main" });
  await (await setUpFixture([createCallReply(connectCall), createSubmitReply("right")])).run({ tools });
  expect(lines.slice(0, 2)).toEqual([
    '== agent: connect([redacted], url="postgres://app:[redacted]@db/main")\n',
    "== agent: connect failed: Cannot connect to postgres://app:[redacted]@db/main\n",
  ]);
});
