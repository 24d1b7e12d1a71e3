import { readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { exportResults } from "anyharness";
import { parse } from "csv-parse/sync";
import fc from "fast-check";
import { expect, test } from "vitest";
import { serializeXlsx } from "../../src/batch/tables/export/xlsx.ts";
import { readWorksheets } from "../../src/documents/index.ts";
import { replaceFile } from "../../src/files/replace-file.ts";
import { runCli } from "../cli/cli.ts";
import { getSamplePath } from "../documents/support.ts";
import { createTempDirectory } from "../support/files.ts";
import { INVALID_REQUEST, readJsonLines, runScriptedBatch, SPREADSHEET_EDGE_CASES, writeTempFile } from "./support.ts";

async function exportFile(out, name, options = {}) {
  const path = join(createTempDirectory(), name);
  await exportResults(out, { path, ...options });
  return path;
}

const exportRows = async (out, options) => readJsonLines(await exportFile(out, "rows.jsonl", options));

async function readXlsxRows(path) {
  const rows = [];
  for await (const { cells } of (await readWorksheets(path))[0].readRows()) rows.push(cells);
  return rows;
}

test("writes the input's columns, the flattened answer, and failed items with their error", async () => {
  const answers = {
    a: { vendor: { name: "Acme" }, tags: ["x"], total: -1.5 },
    b: INVALID_REQUEST,
    c: { vendor: null },
  };
  const out = await runScriptedBatch(answers, { items: writeTempFile("items.csv", "id,code\na,007\nb,008\nc,009\n") });
  const path = join(createTempDirectory(), "table.csv");
  const { code, stdout, stderr } = await runCli(["export", out, "-o", path]);
  expect([code, stdout, stderr]).toEqual([0, `${path}\n`, "Wrote 3 rows.\nThe status of 1 item is not ok.\n"]);
  expect(readFileSync(path, "utf8").split("\r\n")).toEqual([
    "\ufeffid,code,vendor.name,tags,total,status,model,costUsd,costEstimated,error",
    'a,007,Acme,"[""x""]",-1.5,ok,groq/cheap,0.01,FALSE,',
    expect.stringMatching(/^b,008,,,,failed,groq\/cheap,0,FALSE,.+/),
    "c,009,,,,ok,groq/cheap,0.01,FALSE,",
    "",
  ]);
});

test("keeps every value when names collide", async () => {
  const answer = { id: "INV-1", Status: "paid", total: 2, "a.b": 3, a: { b: 4 } };
  const out = await runScriptedBatch({ x: answer }, { items: [{ id: "x", total: 1, model: "T-800" }] });
  expect((await exportRows(out))[0]).toMatchObject({
    id: "x",
    total: 1,
    "input.model": "T-800",
    "answer.id": "INV-1",
    "answer.Status": "paid",
    "answer.total": 2,
    "a.b": 3,
    a: { b: 4 },
    status: "ok",
    model: "groq/cheap",
  });
});

test("explode gives a row for each element, keeps items without elements, and counts each cost once", async () => {
  const out = await runScriptedBatch({
    a: { n: 1, lines: [{ sku: "p" }, { sku: "q" }] },
    b: { n: 2, lines: [] },
    c: INVALID_REQUEST,
  });
  const rows = await exportRows(out, { explode: "lines" });
  expect(rows.map((row) => [row.id, row.n, row["lines.sku"], row.costUsd])).toEqual([
    ["a", 1, "p", 0.01],
    ["a", 1, "q", null],
    ["b", 2, null, 0.01],
    ["c", null, null, 0],
  ]);
  expect(rows[0]).not.toHaveProperty("lines");
  await expect(exportRows(out, { explode: "n" })).rejects.toThrow('a list in the answers (lines), received "n"');
});

test("quoteSources has the location of each quote on its row, and marks the quote of a scan unverified", async () => {
  const quoteSchema = { type: "string", "x-quote": true };
  const output = { type: "object", properties: { title: quoteSchema, lines: { type: "array", items: quoteSchema } } };
  const answers = {
    text: { title: "Invoice", lines: ["Bolts", "Nuts"] },
    scan: { title: "Scanned" },
    b: INVALID_REQUEST,
  };
  const textPath = writeTempFile("a.txt", "Invoice\nBolts\nNuts");
  const createOptions = ({ id }) => ({
    tools: undefined,
    submitTool: undefined,
    output,
    attachments: [id === "scan" ? getSamplePath("scan.pdf") : textPath],
  });
  const out = await runScriptedBatch(answers, { taskOptions: createOptions });
  const path = join(createTempDirectory(), "rows.jsonl");
  expect(await exportResults(out, { path, explode: "lines" })).toMatchObject({ unverifiedCount: 1 });
  expect(readJsonLines(path).map(({ quoteSources }) => quoteSources)).toEqual([
    "title: a.txt, line 1; lines.0: a.txt, line 2",
    "title: a.txt, line 1; lines.1: a.txt, line 3",
    "title: scan.pdf, unverified",
    null,
  ]);
});

test("marks an answer stale after its new run failed", async () => {
  const out = await runScriptedBatch({ a: { n: 1 } });
  await runScriptedBatch({ a: INVALID_REQUEST }, { out, redo: "all" });
  expect(await exportRows(out)).toMatchObject([{ id: "a", n: 1, status: "stale", error: expect.any(String) }]);
});

test("after a trial, omits the items that have not started, and marks a changed item stale", async () => {
  const out = await runScriptedBatch({ a: { n: 1 }, b: { n: 2 } });
  const items = [{ id: "a" }, { id: "b", text: "edited" }, { id: "c" }];
  await runScriptedBatch({ a: { n: 1 }, b: { n: 2 }, c: {} }, { out, items, limit: 1 });
  const path = join(createTempDirectory(), "rows.jsonl");
  expect(await exportResults(out, { path })).toMatchObject({ rowCount: 2, incompleteCount: 1, pendingCount: 1 });
  expect(readJsonLines(path).map(({ status }) => status)).toEqual(["ok", "stale"]);
});

test("gives a duplicate item without an id its own row", async () => {
  const out = await runScriptedBatch(
    { p: { n: 1 }, q: { n: 2 } },
    { items: [{ text: "p" }, { text: "q" }, { text: "p" }] },
  );
  expect((await exportRows(out)).map(({ text, n, costUsd }) => [text, n, costUsd])).toEqual([
    ["p", 1, 0.01],
    ["q", 2, 0.01],
    ["p", 1, null],
  ]);
});

test("exports a directory of layout version 1", async () => {
  const out = fileURLToPath(new URL("../fixtures/batches/v1", import.meta.url));
  expect(await exportRows(out)).toMatchObject([
    { id: "done", status: "ok", echo: "About done", costUsd: expect.any(Number) },
    { status: "ok", echo: "About no id" },
    { id: 7, status: "failed", error: "The request has an invalid value." },
    { id: "interrupted", status: "unfinished" },
  ]);
});

test("CSV escapes text that a spreadsheet would evaluate, also in the header", async () => {
  const out = await runScriptedBatch({ a: { ...SPREADSHEET_EDGE_CASES, "=name": "\t=1", negative: "-12.50" } });
  const csv = readFileSync(await exportFile(out, "table.csv"), "utf8");
  const escapedEntries = ["formula", "plus", "minus", "at"].map((name) => [name, `'${SPREADSHEET_EDGE_CASES[name]}`]);
  expect(parse(csv, { bom: true, columns: true })).toMatchObject([
    { ...SPREADSHEET_EDGE_CASES, ...Object.fromEntries(escapedEntries), "'=name": "'\t=1", negative: "-12.50" },
  ]);
  expect(csv).toContain(',"a;=1+1",');
});

test("text over Excel's cell limit continues in further columns", async () => {
  const notes = `${"x".repeat(32_765)}🧾${"y".repeat(40_000)}`;
  const [header, row] = await readXlsxRows(await exportFile(await runScriptedBatch({ a: { notes } }), "table.xlsx"));
  expect(header.slice(0, 5)).toEqual(["id", "notes", "notes (2)", "notes (3)", "status"]);
  expect(row.slice(1, 4).join("")).toBe(notes);
  expect(row.every((cell) => cell.length <= 32_767 && cell.isWellFormed())).toBe(true);
});

test("any text survives a round trip through XLSX", async () => {
  const fragment = fc.oneof(
    fc.string({ unit: "binary-ascii" }),
    fc.constantFrom("_x0041", "_", "\r\n", "\uffff", "🧾"),
  );
  const texts = fc.sample(fc.array(fragment), { seed: 1, numRuns: 500 }).map((parts) => `(${parts.join("")})`);
  const path = join(createTempDirectory(), "table.xlsx");
  await replaceFile(path, serializeXlsx({ columns: ["text"], rows: texts.map((text) => [text]) }));
  expect((await readXlsxRows(path)).flat()).toEqual(["text", ...texts]);
});

test("rejects a table with more columns than XLSX allows", () => {
  const columns = Array.from({ length: 16_385 }, (_, index) => `column${index}`);
  expect(() => serializeXlsx({ columns, rows: [] })).toThrow("column count 16385 exceeds the XLSX maximum of 16384");
});

test("rejects an unknown extension, and the batch's own results file", async () => {
  const out = await runScriptedBatch({ a: {} });
  await expect(exportFile(out, "table.xls")).rejects.toThrow("ends in .csv, .xlsx or .jsonl");
  await expect(exportResults(out, { path: join(out, "results.jsonl") })).rejects.toThrow("the batch's own files");
});
