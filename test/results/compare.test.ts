import { existsSync } from "node:fs";
import { join } from "node:path";
import { compareBatches, exportResults } from "anyharness";
import fc from "fast-check";
import { beforeAll, describe, expect, test } from "vitest";
import { parseNumber } from "../../src/batch/tables/compare/values.ts";
import { serializeXlsx } from "../../src/batch/tables/export/xlsx.ts";
import { replaceFile } from "../../src/files/replace-file.ts";
import { runCli } from "../cli/cli.ts";
import { createTempDirectory } from "../support/files.ts";
import { INVALID_REQUEST, runScriptedBatch, SPREADSHEET_EDGE_CASES, writeTempFile } from "./support.ts";

const compareWithCsv = (outputDirectories, csv, options) =>
  compareBatches(outputDirectories, { expected: writeTempFile("labels.csv", csv), ...options });

describe("two batches", () => {
  const LABELS = "id,total,vendor\na,1,Acme\nb,2,Bolt\nc,3,Cog\nd,4,Dyn\n";
  const [a, b, c, d] = ["Acme", "Bolt", "Cog", "Dyn"].map((vendor, index) => ({ total: index + 1, vendor }));
  let outputDirectories;
  beforeAll(async () => {
    const baselineBatch = await runScriptedBatch({ a, b: { ...b, total: 20 }, c: INVALID_REQUEST, d });
    outputDirectories = [baselineBatch, await runScriptedBatch({ a, b, c, d, e: a }, { model: "groq/strong" })];
  });

  test("scores each field and item, and counts a failed item as wrong", async () => {
    const { batches, itemCount, disagreements, warnings } = await compareWithCsv(outputDirectories, LABELS);
    expect([itemCount, warnings]).toEqual([4, []]);
    expect(batches).toMatchObject([
      {
        accuracy: { correct: 2, total: 4 },
        fields: { total: { ratio: 0.5 }, vendor: { ratio: 0.75 } },
        failedCount: 1,
      },
      { accuracy: { correct: 4, high: 1 }, models: ["groq/strong"], failedCount: 0 },
    ]);
    expect(batches.map((batch) => batch.costPerCorrectUsd)).toEqual([expect.closeTo(0.015, 9), expect.closeTo(0.1, 9)]);
    // The 95% Wilson intervals of 3 in 4 and of 4 in 4.
    expect(batches[0].fields.vendor).toMatchObject({ low: expect.closeTo(0.3006, 4), high: expect.closeTo(0.9544, 4) });
    expect(batches[1].accuracy.low).toBeCloseTo(0.5101, 4);
    expect(disagreements).toMatchObject([
      { id: "b", fields: [{ field: "total", expected: 2, values: [20, 2], isCorrect: [false, true] }] },
      { id: "c", runs: [{ status: "failed" }, { status: "ok" }] },
    ]);
    expect(existsSync(disagreements[0].runs[1].checkpoint)).toBe(true);
  });

  test("without expected values, gives the agreement on the items that both have", async () => {
    const { agreement, batches, warnings } = await compareBatches(outputDirectories);
    expect(agreement).toEqual({ total: 0.5, vendor: 0.75 });
    expect(batches[0].accuracy).toBeUndefined();
    expect(warnings).toEqual(["Left out: 1 item that not every batch has finished."]);
  });

  test("reports unmatched rows, unknown columns and blank cells", async () => {
    const { warnings, batches } = await compareWithCsv(
      outputDirectories,
      "id,Total,vendor,notes\na,1,,x\nb,2,Bolt,y\nz,3,Cog,z\n",
    );
    expect(warnings).toEqual([
      expect.stringMatching(/^No item matches 1 row of .*: "z"/),
      expect.stringContaining('no answer has such a field: "notes"'),
      expect.stringContaining("1 blank cell"),
    ]);
    expect(batches[0].fields).toMatchObject({ total: { total: 2 }, vendor: { total: 1 } });
  });

  test.each([
    ["id,total\na,1\na,2\n", 'line 3: id "a" has another "total" on an earlier line'],
    ["id,total\nx,1\n", 'must have a column "id" with item ids such as "a"'],
    ["id,sum\na,1\n", 'a field of the answers ("total", "vendor"), received "sum"'],
    ["id,total\na,12%\n", 'line 2: column "total" must be a number'],
  ])("rejects %j", (csv, message) => expect(compareWithCsv(outputDirectories, csv)).rejects.toThrow(message));

  test("names the option if the expected file does not exist", async () => {
    const comparison = compareBatches(outputDirectories, { expected: "missing.csv" });
    await expect(comparison).rejects.toThrow('expected must be an existing file, received "missing.csv"');
  });

  test("the command prints a table or JSON", async () => {
    const args = ["compare", ...outputDirectories, "--expected", writeTempFile("labels.csv", LABELS)];
    const { code, stdout } = await runCli(args);
    expect(code).toBe(0);
    expect(stdout).toMatch(/^vendor +75\.0% \(30\.1–95\.4%\) +100\.0% \(51\.0–100\.0%\)$/m);
    expect(stdout).toMatch(/^Cost per correct item +\$0\.015 +\$0\.10$/m);
    expect(stdout).toMatch(/^c +total +3 +\(failed\) +3$/m);
    expect(JSON.parse((await runCli([...args, "--json"])).stdout).batches[0].accuracy.correct).toBe(2);
  });
});

describe("equality", () => {
  const answer = { total: 1234.5, count: 1234, due: "2024-02-01", paid: true, code: "00123", name: "Café  Noir" };
  let out;
  beforeAll(async () => {
    out = await runScriptedBatch({ "in/a.pdf": { ...answer, po: null, tags: ["A", "b"], party: { city: "Oslo" } } });
  });
  const isCorrect = async (cells, options) => {
    const expected = writeTempFile("labels.jsonl", JSON.stringify({ id: "in/a.pdf", ...cells }));
    return (await compareBatches([out], { expected, ...options })).batches[0].accuracy.correct === 1;
  };

  test.each([
    ...["1234.50", "$1,234.50", "1.234,50 €", "1 234,5", "CHF 1'234.50", "1.2345E+03", "１２３４．５"].map((total) => ({
      total,
    })),
    ...["1 Feb 2024", "February 1st, 2024", "01.02.2024", "2024/2/1", "2024-02-01 00:00:00"].map((due) => ({ due })),
    { total: "1234,5", count: "1.234" },
    { total: "1234.5", count: "1,234" },
    { paid: "Yes" },
    { name: " CAFE\u0301 noir " },
    { po: null },
    { po: "null" },
    { tags: '["a","B"]' },
    { "Party City": "oslo" },
    { expected: { party: { city: "Oslo" } } },
  ])("%j is correct", async (cells) => expect(await isCorrect(cells)).toBe(true));

  test.each([
    { total: "1234.51" },
    { total: "(1,234.50)" },
    { total: "n/a" },
    { total: "1234.5", count: "1.234" },
    { due: "Jan 2, 2024" },
    { paid: "FALSE" },
    { code: 123 },
    { po: "PO-1" },
    { tags: ["b", "a"] },
    { party: null },
  ])("%j is wrong", async (cells) => expect(await isCorrect(cells)).toBe(false));

  test("an ambiguous number or date is an error until an option resolves it", async () => {
    await expect(isCorrect({ count: "1,234" })).rejects.toThrow('"1,234", which could be 1234 or 1.234');
    await expect(isCorrect({ due: "01/02/2024" })).rejects.toThrow("could be 2024-02-01 or 2024-01-02");
    await expect(isCorrect({ due: "01/02/24" })).rejects.toThrow("must be a date such as");
    expect(await isCorrect({ count: "1,234" }, { decimalSeparator: "." })).toBe(true);
    expect(await isCorrect({ due: "01/02/2024" }, { dateOrder: "dmy" })).toBe(true);
    expect(await isCorrect({ due: "01/02/2024" }, { dateOrder: "mdy" })).toBe(false);
  });

  test("1.234 in a workbook is exact in a numeric cell, and follows the other text cells in a text cell", async () => {
    async function countCorrect(total, count) {
      const expected = join(createTempDirectory(), "labels.xlsx");
      const table = { columns: ["id", "total", "count"], rows: [["in/a.pdf", total, count]] };
      await replaceFile(expected, serializeXlsx(table));
      return (await compareBatches([out], { expected })).batches[0].fields.count.correct;
    }
    expect(await countCorrect("1.234,5", "1.234")).toBe(1);
    expect(await countCorrect("1.234,5", 1.234)).toBe(0);
    await expect(countCorrect(1234.5, "1.234")).rejects.toThrow("could be 1.234 or 1234");
  });

  test("another date of the file determines the order, and a column of file names is the key", async () => {
    const { batches } = await compareWithCsv([out], "File;Due\nin\\a.pdf;01/02/2024\nin\\b.pdf;25/02/2024\n");
    expect(batches[0].accuracy).toMatchObject({ correct: 1, total: 1 });
  });

  test("a number formatted for a locale has its value under that locale's decimal separator", () => {
    const locales = fc.constantFrom(["en-US", "."], ["en-IN", "."], ["de-CH", "."], ["de-DE", ","], ["fr-FR", ","]);
    const property = fc.property(fc.integer(), locales, (cents, [locale, separator]) => {
      const text = (cents / 100).toLocaleString(locale, { style: "currency", currency: "EUR" });
      expect(parseNumber(text)[separator], text).toBe(cents / 100);
    });
    fc.assert(property, { seed: 1, numRuns: 500 });
  });
});

test.each(["csv", "xlsx", "jsonl"])("a batch is fully correct against its own %s export", async (extension) => {
  const answer = {
    ...SPREADSHEET_EDGE_CASES,
    id: "INV-1",
    status: "paid",
    rate: 1.234,
    lines: [{ n: 1 }],
    sent: false,
  };
  const items = ["a", "b"].map((id) => ({ id, path: `in/${id}.pdf`, model: "T-800" }));
  const out = await runScriptedBatch({ a: answer, b: { ...answer, rate: 0.5 } }, { items });
  const expected = join(createTempDirectory(), `labels.${extension}`);
  await exportResults(out, { path: expected });
  const { fields, disagreements, warnings } = await compareBatches([out], { expected });
  expect([fields, disagreements, warnings]).toEqual([Object.keys(answer), [], []]);
});

test("items without an id are matched by an input column, and a stale answer is wrong", async () => {
  const items = [{ text: "p" }, { text: "q" }];
  const out = await runScriptedBatch({ p: { n: 1 }, q: { n: 2 } }, { items });
  await runScriptedBatch({ p: { n: 1 }, q: INVALID_REQUEST }, { items, out, redo: "all" });
  const { batches } = await compareWithCsv([out], "text,n\np,1\nq,2\n");
  expect(batches[0]).toMatchObject({ accuracy: { correct: 1, total: 2 }, failedCount: 1 });
});

test("the command redacts credentials, after comparing them", async () => {
  const outputDirectories = [
    await runScriptedBatch({ a: { password: "hunter2" } }),
    await runScriptedBatch({ a: { password: "hunter3" } }),
  ];
  const { disagreements } = JSON.parse((await runCli(["compare", ...outputDirectories, "--json"])).stdout);
  expect(disagreements[0].fields).toEqual([{ field: "password", values: ["[redacted]", "[redacted]"] }]);
});
