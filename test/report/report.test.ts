import { appendFileSync, mkdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { runAgent, runBatch, tool } from "anyharness";
import { ScriptedLLM } from "anyharness/testing";
import { beforeAll, describe, expect, test } from "vitest";
// The page needs the bundled script.
import { renderReport } from "../../dist/index.js";
import { getLogsPath } from "../../src/batch/output-directory/layout.ts";
import { runCli } from "../cli/cli.ts";
import { createTempDirectory, PNG } from "../support/files.ts";
import { startTestServer } from "../testing/serve.ts";
import {
  createReplyEvent,
  createToolFinishEvent,
  createToolStartEvent,
  getCheckpointPath,
  MARKUP,
  runWithAllEvents,
  START_EVENTS,
  writeBatch,
  writeJournal,
} from "./samples.ts";

/** The page's JSON elements, by id. */
async function parseReport(path) {
  const html = await renderReport(path);
  const elements = html.matchAll(/<script type="application\/json" id="([\w-]+)">([^<]*)<\/script>/g);
  return { html, ...Object.fromEntries([...elements].map(([, id, json]) => [id, JSON.parse(json)])) };
}

const writeTempJournal = (events) =>
  writeJournal(join(createTempDirectory(), "run.jsonl"), [...START_EVENTS, ...events]);
const createTurnEvent = (turn, timestampMs) => ({ type: "turn_started", turn, at: timestampMs });
const createRateLimitEvent = (timestampMs) => ({
  type: "request_failed",
  error: { name: "ProviderError", message: "", kind: "rate_limit" },
  at: timestampMs,
});

describe("the report of one run", () => {
  test("shows the patch of a run that wrote files", async () => {
    const cwd = createTempDirectory();
    const checkpoint = join(createTempDirectory(), "run.jsonl");
    const llm = new ScriptedLLM([
      { toolCalls: [{ name: "Write", arguments: { file_path: "a.txt", content: "one\n" } }] },
      { toolCalls: [{ name: "submit", arguments: {} }] },
    ]);
    const submitTool = tool({
      name: "submit",
      description: "Submits.",
      input: { type: "object" },
      run: () => "accepted",
    });
    await runAgent({
      prompt: "Go.",
      llm,
      tools: [submitTool],
      submitTool,
      cwd,
      write: true,
      checkpoint,
    });
    expect((await parseReport(checkpoint))["details-0"].patch.text).toMatch(/\+\+\+ b\/a\.txt\n.*\n\+one\n/);
  });

  test("shows repairs, approvals and replaced results", async () => {
    const approval = { approvalId: "c", callId: "c", name: "look", arguments: {} };
    const { "details-0": details } = await parseReport(
      writeTempJournal([
        createTurnEvent(1, 0),
        { ...createReplyEvent(1, 10, ["c"]), repairs: ["parsed a call from text"] },
        { type: "approval_requested", ...approval, at: 10 },
        { type: "approval_decided", approvalId: "c", decision: { arguments: { password: "hunter2" } }, at: 20 },
        createToolStartEvent("c", 20),
        createToolFinishEvent("c", 30, "large", { repairs: ["removed null"] }),
        { type: "results_replaced", results: [{ callId: "c", content: "small" }], at: 40 },
      ]),
    );
    expect(details.entries.slice(2)).toMatchObject([
      { kind: "reply", repairs: ["parsed a call from text"], calls: [{ repairs: ["removed null"] }] },
      { title: "Approval requested for look (c)" },
      { title: "Approved c with edited arguments", text: { text: '{"password":"[redacted]"}' } },
      { title: "Replaced 1 tool result that the vendor rejected", text: { text: "small" } },
    ]);
  });

  test("lists all events in order, and contains no key or markup", async () => {
    const { html, report, "details-0": details } = await parseReport(await runWithAllEvents());
    expect(report.summary).toMatchObject({ name: MARKUP, status: "ok", backend: "native:groq/b", turns: 5 });
    expect(details.entries.map(({ kind }) => kind).join(" ")).toBe(
      "message message session reply message error wait reply error resumed session message error reset " +
        "session message error fallback session reply",
    );
    expect(details.images).toEqual([`data:image/png;base64,${PNG}`]);
    expect(html).not.toMatch(/dummy-key|<img|<b>/);
  });

  test.each(["openai", "claude", "deepseek"])(
    "has each tool call with its result on the %s harness",
    async (harness) => {
      const calls = [
        { name: "Read", arguments: { file_path: "a.txt" } },
        { name: "submit_answer", arguments: { answer: "hi" } },
      ];
      const { env } = await startTestServer(calls.map((call) => ({ toolCalls: [call] })));
      const cwd = createTempDirectory({ "a.txt": "hello" });
      const model = harness === "claude" ? "anthropic/a" : `${harness}/a`;
      await runAgent({
        prompt: "Go.",
        output: { type: "object" },
        harness,
        model,
        env,
        cwd,
        checkpoint: join(cwd, "c"),
      });
      const { "details-0": details } = await parseReport(join(cwd, "c"));
      expect(details.entries.flatMap((entry) => entry.calls ?? [])).toMatchObject([
        { name: "Read", output: [{ text: expect.stringContaining("hello") }] },
        { name: "submit_answer", outcomeLabel: "accepted" },
      ]);
    },
  );

  test("counts overlapping calls once, and excludes the time between a stop and a restart", async () => {
    const { report, "details-0": details } = await parseReport(
      writeTempJournal([
        createTurnEvent(1, 0),
        createRateLimitEvent(100),
        { type: "waiting", kind: "rate_limit", ms: 1000, at: 100 },
        createReplyEvent(1, 1500, ["a", "b"]),
        createToolStartEvent("a", 1500),
        createToolStartEvent("b", 1600),
        createToolFinishEvent("a", 1800),
        createToolFinishEvent("b", 2000),
        createTurnEvent(2, 2000),
        createRateLimitEvent(2050),
        { type: "waiting", kind: "rate_limit", ms: 60_000, at: 2050 },
        { type: "run_resumed", turns: 1, at: 3_602_050 },
        createTurnEvent(2, 3_602_050),
        createReplyEvent(2, 3_602_250, ["c"]),
        createToolStartEvent("c", 3_602_250),
      ]),
    );
    expect(report.summary).toMatchObject({ status: "unfinished", turns: 2, tokens: 200 });
    expect(report.summary.time).toEqual({ model: 100 + 400 + 50 + 200, tools: 500, waiting: 1000, total: 2250 });
    expect(details.entries.at(-2).title).toBe("Resumed 60.0 min later");
    expect(details.entries.at(-1).calls[0].output).toBeUndefined();
  });

  test("nests each sub-agent's transcript under its label, and counts its tokens", async () => {
    const createChildEvents = (scope, label) =>
      [{ ...START_EVENTS[0], label }, createTurnEvent(1, 0), createReplyEvent(1, 0)].map((event) => ({
        ...event,
        scope,
      }));
    const { report, "details-0": details } = await parseReport(
      writeTempJournal([
        createTurnEvent(1, 0),
        createReplyEvent(1, 0, ["a"]),
        createToolStartEvent("a", 0),
        ...createChildEvents("/1.0:x-0", "researcher"),
        ...createChildEvents("/1.0:x-0/1.0:y-0", "reader"),
        { type: "finished", result: {}, at: 0, scope: "/1.0:x-0" },
        createToolFinishEvent("a", 0, "summary"),
      ]),
    );
    expect(report.summary).toMatchObject({ name: "run.jsonl", status: "unfinished", turns: 1, tokens: 300 });
    const [reply, child] = details.entries.slice(-2);
    expect(reply.calls[0].output).toEqual([{ text: "summary" }]);
    expect(child).toMatchObject({ kind: "sub-agent", title: "researcher", status: "ok", tokens: 200 });
    expect(child.entries.at(-1)).toMatchObject({ title: "reader", status: "unfinished" });
  });

  test("redacts credentials, and escapes control characters", async () => {
    const text = "\u009b2J \u202e postgres://app:hunter2@db/x";
    const accepted = { value: { password: "hunter2" } };
    const { html, "details-0": details } = await parseReport(
      writeTempJournal([createReplyEvent(1, 0, ["a"]), createToolFinishEvent("a", 0, text, { accepted })]),
    );
    expect(html).not.toMatch(/hunter2|[\u0080-\u009f\u202e]/);
    expect(details.entries.at(-1).calls[0].output[0].text).toBe(text.replace("hunter2", "[redacted]"));
  });

  test("shows throttled time as a wait", async () => {
    const { report } = await parseReport(
      writeTempJournal([
        createTurnEvent(1, 10),
        createReplyEvent(1, 110),
        createTurnEvent(2, 5110),
        createReplyEvent(2, 5210),
      ]),
    );
    expect(report.summary.time).toEqual({ model: 200, tools: 0, waiting: 5000, total: 5210 });
  });

  test("truncates only the longest texts", async () => {
    const longText = "🌍".repeat(4.25 * 2 ** 20);
    const { html, "details-0": details } = await parseReport(
      writeTempJournal([
        createTurnEvent(1, 0),
        createReplyEvent(1, 0, ["a", "b", "c"]),
        createToolFinishEvent("a", 0, longText),
        createToolFinishEvent("b", 0, "short"),
        createToolFinishEvent("c", 0, longText),
      ]),
    );
    const [[a], [b]] = details.entries.at(-1).calls.map(({ output }) => output);
    expect([a.text.length + a.omittedChars, a.text.isWellFormed(), b, details.truncatedCount]).toEqual([
      longText.length,
      true,
      { text: "short" },
      2,
    ]);
    expect(html.length).toBeLessThan(17 * 2 ** 20);
  });
});

describe("the report of a batch", () => {
  test("has a row for each item that runBatch ran, or could not start", async () => {
    const out = createTempDirectory();
    const submitTool = tool({
      name: "submit",
      description: "Submits.",
      input: { type: "object" },
      run: () => "accepted",
    });
    const llm = new ScriptedLLM(({ messages }) =>
      messages[0].content === "easy" ? { toolCalls: [{ name: "submit", arguments: { a: 1 } }] } : "No.",
    );
    function createTask({ id }) {
      if (id === "../broken") throw new Error("no such sample");
      return { prompt: id, tools: [submitTool], submitTool, llm };
    }
    await runBatch({ items: ["easy", "hard", "../broken"].map((id) => ({ id })), task: createTask, out });

    const { report } = await parseReport(out);
    expect(report.rows).toMatchObject([
      { name: "easy", status: "ok", preview: '{"a":1}', turns: 1 },
      { name: "hard", status: "failed", cause: "Stopped without submitting", turns: 3 },
      { name: "../broken", status: "failed", preview: expect.stringContaining("no such sample"), turns: 0 },
    ]);
    expect([report.totals.unreadable, report.transcriptCount]).toEqual([0, 3]);
  });

  test("groups failures by kind, and user errors by message pattern", async () => {
    const errors = [
      { name: "AgentIncompleteError", reason: "maxTurns", message: "in 30 turns" },
      { name: "ProviderError", kind: "auth", message: "one vendor's words" },
      { name: "ProviderError", kind: "auth", message: "another's" },
      ...["a/b.csv", "c/d.csv", "'e f'"].map((file) => ({ name: "Error", message: `cannot open ${file} today` })),
    ];
    const { report } = await parseReport(
      await writeBatch([...errors.map((error, id) => ({ id, error })), { id: "fine" }]),
    );
    expect(report.causes.map(({ title, count }) => [title, count])).toEqual([
      ["Error: cannot open … today", 3],
      ["Authentication failed", 2],
      ["Turn limit reached", 1],
    ]);
    expect(report.totals).toMatchObject({
      runs: 7,
      ok: 1,
      failed: 6,
      unfinished: 0,
      turns: 7,
      tokens: 700,
      unreadable: 0,
    });
  });

  test("keeps a row for an unfinished, truncated, corrupt or missing checkpoint", async () => {
    const out = await writeBatch(["truncated", "corrupt", "missing"].map((id) => ({ id })));
    const getItemPath = (id) => getCheckpointPath(out, id);
    appendFileSync(getItemPath("truncated"), '{"type":"fini');
    writeFileSync(getItemPath("corrupt"), readFileSync(getItemPath("corrupt"), "utf8").replace("seen", "SEEN"));
    rmSync(getItemPath("missing"));
    writeJournal(getItemPath("running"), [...START_EVENTS, createTurnEvent(1, 0), createReplyEvent(1, 5)]);
    appendFileSync(join(getLogsPath(out), "0-of-1.jsonl"), '{"id":"running","content":"","at":1}\n{"id":"to');

    const { report } = await parseReport(out);
    expect(report.rows.map(({ name, status, tokens, readError }) => [name, status, tokens, readError])).toEqual([
      ["truncated", "ok", 100, undefined],
      ["corrupt", "ok", 100, expect.stringContaining("line 7 ")],
      ["missing", "ok", 100, expect.stringContaining("is missing")],
      ["running", "unfinished", 100, undefined],
    ]);
    expect(report.transcriptCount).toBe(2);
  });

  describe("past its size limits", () => {
    let page;
    beforeAll(async () => {
      const items = Array.from({ length: 25_060 }, (_, id) => ({
        id,
        ...(id < 120 ? { content: "x".repeat(300_000) } : { turns: 0 }),
        error: id < 25_000 ? undefined : { name: `Error${id}`, message: "no" },
      }));
      items[118].tokens = 9999;
      items[119].error = { name: "Error", message: "no" };
      page = await parseReport(await writeBatch(items));
    }, 60_000);

    test("evicts successful rows past 25,000, and still counts every run and cause", () => {
      const { totals, rows, causes } = page.report;
      expect(totals).toMatchObject({ runs: 25_060, failed: 61 });
      expect([rows.length, rows.filter(({ cause }) => cause).length]).toEqual([25_000, 61]);
      expect([causes.length, causes[0]]).toMatchObject([51, { title: "Other causes", count: 11 }]);
    });

    test("keeps the transcripts of failures and of the largest run", () => {
      expect(page.html.length - JSON.stringify(page.report).length).toBeLessThan(25 * 2 ** 20);
      expect([0, 117, 118, 119].map((rowIndex) => `details-${rowIndex}` in page)).toEqual([true, false, true, true]);
    });
  });
});

describe("the report command", () => {
  test("writes an owner-only file beside a checkpoint, in a batch directory or at -o", async () => {
    const cwd = createTempDirectory();
    writeJournal(join(cwd, "a.jsonl"), START_EVENTS);
    mkdirSync(join(cwd, "out"));
    await writeBatch([], join(cwd, "out"));
    for (const [args, file] of [
      [["a.jsonl"], "a.report.html"],
      [["out/"], "out/report.html"],
      [["out", "-o", "new/b.html"], "new/b.html"],
    ]) {
      expect(await runCli(["report", ...args], { cwd })).toMatchObject({ code: 0, stdout: `${file}\n` });
      expect(readFileSync(join(cwd, file), "utf8")).toMatch(/^<!doctype html>/);
      expect(statSync(join(cwd, file)).mode & 0o777).toBe(0o600);
    }
  });

  test("-o - prints the page", async () => {
    const path = writeTempJournal([]);
    expect(await runCli(["report", path, "-o", "-"])).toMatchObject({
      code: 0,
      stderr: "",
      stdout: await renderReport(path),
    });
  });

  test.each([
    [["nowhere"], "nowhere does not exist"],
    [["empty.jsonl"], "empty.jsonl contains no run"],
    [["results.jsonl"], "results.jsonl is not an anyharness checkpoint"],
    [["."], " is not a batch directory"],
    [["run", "-o", "./run"], "would overwrite ./run"],
    [["run", "-o", "results.jsonl"], "would overwrite results.jsonl"],
    [["run", "-o", "pages/"], "such as pages/report.html"],
  ])("exits with code 2 for %j", async (args, message) => {
    const cwd = createTempDirectory({ "empty.jsonl": "", "results.jsonl": '{"id":1}\n' });
    writeJournal(join(cwd, "run"), START_EVENTS);
    const { code, stderr } = await runCli(["report", ...args], { cwd });
    expect([code, stderr.split("\n")]).toEqual([2, [expect.stringContaining(message), ""]]);
  });
});
