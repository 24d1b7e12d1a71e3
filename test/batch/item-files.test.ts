import { execFile } from "node:child_process";
import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { readItemFile } from "../../src/batch/items/item-file.ts";
import { SAMPLE_CHARS } from "../../src/batch/items/line-error.ts";
import { createOfficeFile, readSample } from "../documents/support.ts";
import { createTempDirectory } from "../support/files.ts";
import { readIds, setUpBatch } from "./support.ts";

const createFile = (name, content) => join(createTempDirectory({ [name]: content }), name);

async function readItems(name, content) {
  const items = [];
  for await (const { item } of readItemFile(createFile(name, content))) items.push(item);
  return items;
}

const encodeUtf16 = (text) => Buffer.from(`\ufeff${text}`, "utf16le");
const ITEMS = [
  { id: "007", note: 'Zoë said "hi", twice' },
  { id: "8", note: "two\nlines" },
];
const formatTable = (delimiter) => `id|note\n007|"Zoë said ""hi"", twice"\n8|"two\nlines"\n`.replaceAll("|", delimiter);
const [CSV, TSV] = [formatTable(","), formatTable("\t")];
const JSONL = ITEMS.map((item) => `${JSON.stringify(item)}\n`).join("");

test.each([
  ["a clean table", "a.csv", CSV],
  ["a byte order mark and CRLF", "a.csv", `\ufeff${CSV.replaceAll("\n", "\r\n")}`],
  ["CR alone", "a.csv", CSV.replaceAll("\n", "\r")],
  ["no last line break", "a.CSV", CSV.trimEnd()],
  ["semicolons", "a.csv", formatTable(";")],
  ["pipes", "a.txt", formatTable("|")],
  ["tabs", "a.tsv", TSV],
  ["tabs with another extension", "a.csv", TSV],
  ["spaces after commas", "a.csv", formatTable(", ")],
  ["Excel's Unicode text", "a.txt", encodeUtf16(TSV.replaceAll("\n", "\r\n"))],
  ["big-endian UTF-16", "a.csv", encodeUtf16(CSV).swap16()],
  ["Excel's sep=", "a.csv", `sep=:\r\n${formatTable(":")}`],
  ["empty rows", "a.csv", `\n,\n${CSV.replace("\n8", "\n\n , \n8")},\n\n`],
  ["empty columns", "a.csv", `id,note,,\n007,"Zoë said ""hi"", twice",,\n8,"two\nlines"\n`],
  ["a trailing delimiter", "a.csv", CSV.replace('twice"', 'twice",').replace('lines"', 'lines",')],
  ["ID for id", "a.csv", CSV.replace("id", "ID")],
  ["a title", "a.csv", `Notes\n${CSV}`],
  ["a padded title and an empty row", "a.csv", `Notes of March;\n;\n${formatTable(";")}`],
  ["a title with a comma over semicolons", "a.csv", `Notes, March\n${formatTable(";")}`],
  ["comments", "a.tsv", `# Exported today\n# by hand\n${TSV}`],
  ["two concatenated files", "a.csv", CSV.replace("\n8", "\nid,note\n8")],
  ["JSON Lines", "a.jsonl", JSONL],
  ["JSON Lines from Windows", "a.json", encodeUtf16(`\n${JSONL.replaceAll("\n", "\r\n\r\n")}`)],
  ["JSON Lines with Id and no extension", "items", JSONL.replaceAll('"id"', '"Id"').trimEnd()],
  ["indented objects, as jq prints them", "a.json", ITEMS.map((item) => JSON.stringify(item, null, 2)).join("\n")],
  ["a JSON array", "a.json", `\ufeff${JSON.stringify(ITEMS, null, 2)}`],
  ["a JSON array with another extension", "a.jsonl", JSON.stringify(ITEMS)],
])("%s gives the same items", async (_, name, content) => {
  expect(await readItems(name, content)).toEqual(ITEMS);
});

test.each([
  [
    "decimal commas",
    "name;unit price\na;2,5\nb;3,5\n",
    [
      { name: "a", "unit price": "2,5" },
      { name: "b", "unit price": "3,5" },
    ],
  ],
  ["a title over a table without ids", "Prices in March\nname,price\na,2\n", [{ name: "a", price: "2" }]],
  ["a title of two cells", "Exported,today\nname,id,size\na,1,2\n", [{ name: "a", id: "1", size: "2" }]],
  ["one column", 'question\n"Why, then?"\nA; B\n', [{ question: "Why, then?" }, { question: "A; B" }]],
  ["one column of ids under a title", "My list\nid\n01\n", [{ id: "01" }]],
  ["a value that reads ID", ",city,state\n0,Boise,ID\n", [{ "": "0", city: "Boise", state: "ID" }]],
  [
    "a stray quote",
    'id,size\n1,5" disk\n2,3" disk\n',
    [
      { id: "1", size: '5" disk' },
      { id: "2", size: '3" disk' },
    ],
  ],
  [
    "the word total in a text column",
    "word,meaning\ntotal,whole in 2 senses\n",
    [{ word: "total", meaning: "whole in 2 senses" }],
  ],
  ["a Markdown table", "| id | name |\n|---|:--|\n| 1 | Ann |\n", [{ id: "1", name: "Ann" }]],
  ["columns named by year", "land,2024,2025\nPeru,3,4\n", [{ land: "Peru", 2024: "3", 2025: "4" }]],
  ["a pipe in one value", "title\nA | B\nC\n", [{ title: "A | B" }, { title: "C" }]],
  [
    "a missing number in the first row",
    "name,size\na,n/a\nb,2\n",
    [
      { name: "a", size: "n/a" },
      { name: "b", size: "2" },
    ],
  ],
  ["empty cells between tabs", "a\tb\tc\n\t2\t\n", [{ a: "", b: "2", c: "" }]],
])("reads a table with %s", async (_, content, items) => {
  expect(await readItems("a.csv", content)).toEqual(items);
});

test("a line may be an array, and a column may be __proto__", async () => {
  expect(await readItems("a.jsonl", "[1]\n[2]\n")).toEqual([[1], [2]]);
  expect(Object.entries((await readItems("a.csv", "__proto__,b\n1,2\n"))[0])).toEqual([
    ["__proto__", "1"],
    ["b", "2"],
  ]);
});

describe("an invalid file is rejected with its line number before any request", () => {
  const validRows = Array.from({ length: 300 }, (_, id) => `${id},x\n`).join("");
  test.each([
    ["a.csv", `id,note\n${validRows}a,b,c\n`, "line 302: column 3 has a value, but no name"],
    ["a.csv", 'id,note\n1,"x\ny"\n2\n3,z\n', "line 4: this row has 1 of the 2 columns"],
    ["a.csv", `id,note\n${validRows}a,"open\nb,c\n`, "line 302: this row has an unbalanced quote"],
    ["a.csv", 'id,"note\n1,x\n', "line 1: this row has an unbalanced quote"],
    ["a.csv", "id,ID\n1,2\n", 'line 1: two columns are named "id"'],
    ["a.csv", "prompt\nhello, world\nfoo, bar\n", "line 1: this could be a title or the header of a single column"],
    ["a.csv", "Page title\nHome | Shop\nCart | Shop\n", "line 1: this could be a title or the header of a single"],
    ["a.csv", "Orders,Printed on Monday\nid,note\na,x\n", "line 2: this looks like a header"],
    ["a.csv", "Orders,Week 12\norder,note\nA-1,x\nA-2,y\n", "line 2: this looks like a header"],
    ["a.csv", "Orders,Oslo\nname,price\nnails,2.5\n", "line 2: this looks like a header"],
    ["a.csv", "id,area\n,m2\na,15\nb,20.5\n", "line 2: this looks like a header or a row of units"],
    ["a.csv", "id;name;weight\n-;text;[kg]\n1;a;1,5\n2;b;2\n", "line 2: this looks like a header or a row of units"],
    ["a.csv", "INV-7,paid\nINV-8,open\nINV-10,void\n", "line 1: this looks like an item"],
    ["a.csv", "Ann,2026-01-05\nBo,2026-02-11\n", "line 1: this looks like an item"],
    ["a.csv", "Ann,ann@example.com\nBo,bo@example.org\n", "line 1: this looks like an item"],
    ["a.csv", "Why is the sky blue?\nHow do tides work?\n", "line 1: this looks like an item"],
    ["a.jsonl", '{"id":1}\n{"id":2\n{"id":3}\n', "line 2: this is not JSON"],
    ["a.txt", "https://example.com/a\nhttps://example.com/b\n", "line 1: this looks like an item"],
    ["a.tsv", 'id\tnote\n1\tok\n2\t"open\n3\tok\n4\tsize 5"\n', "line 3: this row has an unbalanced quote"],
    ["a.csv", "id,amount\na,1\nTotal,1\n\nSource:,ledger\nUnaudited,\n", "line 3: this looks like a row of totals"],
    ["a.csv", "id,name,kg\n1,Ann,12.5\n2,Bob,7\n,,19.5\n", "line 4: this looks like a row of totals"],
    ["a.csv", "id,amount\na,1\nSource: ledger,\n", "line 3: this looks like a row of totals or a footnote"],
    ["a.csv", "id,amount\nA1,1\nPrinted by the ledger,\n", "line 3: this looks like a row of totals or a footnote"],
    ["a.csv", "My questions\n\nquestion\nWhy?\n", "line 1: this could be a title or the header"],
    ["a.csv", "id,note\n1,x\n2,y\n1,z\n", /line 4 has the id "1", and so does a different item: .*line 2/],
    ["a.csv", Buffer.from("id,note\n1,Zoë!\n", "latin1"), "it is not UTF-8 or UTF-16 text"],
    ["a.ods", "PK\x03\x04\0\0", "Save a spreadsheet as .xlsx or CSV"],
    ["a.csv", "id,name,amount\n1,a,2\n2,b,3\nTotal,,5\n\n", "line 4: this looks like a row of totals"],
    ["a.csv", "id;name;amount\n1;a;2\n;Summe:;1.234,50 EUR\n", "line 3: this looks like a row of totals"],
    ["a.csv", "0041,charged twice\n0042,never came\n", "line 1: this looks like an item. Add a header"],
    ["a.tsv", 'id\tnote\n1\t"open\n2\tsays "x"\n', "line 2: this row has an unbalanced quote"],
    ["a.json", '{"items":[{"id":1},{"id":2}]}', "could be an item, or contain the items"],
    ["a.json", '{"text":{"0":"a","1":"b"}}', "could be an item, or contain the items"],
    ["a.json", '[\n{\n"a": NaN\n}\n]', /line 2: this is not JSON \(.*NaN.*\)$/],
    ["a.csv", "id,note\n", "contains no items"],
    ["a.csv", ",,\n", "contains no items"],
    ["a.jsonl", "", "contains no items"],
    ["a.jsonl", '{"id":1}\n\n{"id":2,}\n', "line 3: this is not JSON"],
    ["a.jsonl", '{"id":1}\nnull\n', "line 2 is null"],
    ["a.json", '{\n  "items": []\n}', "Give an array of items"],
    ["a.json", '[\n{"id":1},\n{"id":2}\n{"id":3}\n]', "line 3: this is not JSON"],
    ["a.json", '[\n{"id":1},\n{"id":2', "line 3: the file ends before the array does"],
    ["a.json", '[{"id":1}]\n{"id":2}', "line 2: there is more text after the end"],
  ])("%s %#", async (name, content, message) => {
    const { run, server } = await setUpBatch();
    await expect(run(createFile(name, content))).rejects.toThrow(message);
    expect(server.requests).toEqual([]);
  });

  test.each([
    ["a.jsonl", '{"id":1}\n"'],
    ["a.json", '[{"id":1},\n"'],
    ["a.csv", 'id,note\n1,"'],
  ])("an item over the size limit in %s", async (name, start) => {
    await expect(readItems(name, start + "x".repeat(17 * 2 ** 20))).rejects.toThrow("line 2: the item is over 16 MiB");
  });

  test.each([
    ["a.jsonl", '"'],
    ["a.json", '["'],
    ["a.csv", 'id,note\n1,"'],
    ["b.csv", "id,note\n1,", ","],
  ])("an item far larger than the heap in %s", async (name, start, fillCharacter = "x") => {
    const path = createFile(name, start);
    const chunk = Buffer.alloc(2 ** 24, fillCharacter);
    for (let count = 0; count < 10; count++) appendFileSync(path, chunk);
    const code = `import { runBatch } from "anyharness";
      await runBatch({ items: process.argv[1], out: process.argv[2], task() {} }).catch((error) => console.log(error.message));`;
    const args = ["--max-old-space-size=96", "--input-type=module", "-e", code, path, createTempDirectory()];
    expect((await promisify(execFile)(process.execPath, args)).stdout).toMatch(/line \d: the item is over/);
  });

  test("a missing file", async () => {
    await expect((await setUpBatch()).run("missing.csv")).rejects.toThrow(
      /items must be an existing file, directory or glob, received ".*missing\.csv"/,
    );
  });
});

describe("XLSX", () => {
  function createWorkbook(sheets) {
    const formatCell = (text) => `<c t="inlineStr"><is><t>${text}</t></is></c>`;
    const formatRow = (cells, index) => `<row r="${index + 1}">${cells.map(formatCell).join("")}</row>`;
    const entries = Object.entries(sheets);
    const sheetList = entries.map(([name]) => `<sheet name="${name}" r:id="${name}"/>`).join("");
    const parts = entries.map(([name, rows]) => [
      name,
      `<worksheet><sheetData>${rows.map(formatRow).join("")}</sheetData></worksheet>`,
    ]);
    return createOfficeFile(`<workbook><sheets>${sheetList}</sheets></workbook>`, Object.fromEntries(parts));
  }

  test("reads the visible worksheet of a LibreOffice file", async () => {
    expect(await readItems("a.xlsx", readSample("libreoffice.xlsx"))).toMatchObject([
      { id: "00123", date: "2024-02-29" },
    ]);
  });

  test("skips a title and an empty worksheet, and fills in trailing empty cells", async () => {
    const workbook = createWorkbook({
      Empty: [],
      Data: [["Customers"], ["name", "city"], ["Ann"], [], [" Bo ", "Lima"]],
    });
    expect(await readItems("a.XLSX", workbook)).toEqual([
      { name: "Ann", city: "" },
      { name: "Bo", city: "Lima" },
    ]);
  });

  test("reads a single column", async () => {
    expect(await readItems("a.xlsx", createWorkbook({ Data: [["question"], ["Why, then?"]] }))).toEqual([
      { question: "Why, then?" },
    ]);
  });

  test.each([
    [{ Data: [["id", "amount"], ["a", "1"], [], ["Total", "1"]] }, "line 4: this looks like a row of totals"],
    [{ May: [["id"], ["a"]], June: [["id"], ["b"]] }, 'the worksheets "May" and "June" both contain data'],
  ])("rejects an ambiguous workbook %#", async (sheets, message) => {
    await expect(readItems("a.xlsx", createWorkbook(sheets))).rejects.toThrow(message);
  });
});

test("unsafe integers are read as distinct strings", async () => {
  const { run, out } = await setUpBatch();
  const content = '{"id":9007199254740992}\n{"id":9007199254740993}\n{"id":9007199254740991}\n{"id":10000000000000000}';
  await run(createFile("a.jsonl", content));
  expect(readIds(out)).toEqual(["9007199254740992", "9007199254740993", 9007199254740991, "10000000000000000"]);
  expect(
    await readItems("a.json", '[{"a":"\\" 12345678901234567890","b":[-12345678901234567890, 0.12345678901234567]}]'),
  ).toEqual([{ a: '" 12345678901234567890', b: ["-12345678901234567890", 0.12345678901234566] }]);
});

test("a task can read a column by its name in lower case", async () => {
  const { run, listPrompts } = await setUpBatch();
  await run(createFile("a.csv", "ID,Title\n1,Emma\n"), {
    taskOptions: (item) => ({ prompt: `${item.title} ${JSON.stringify(item)}` }),
  });
  expect(listPrompts()).toEqual(['Emma {"id":"1","Title":"Emma"}']);
});

describe("items round-trip across chunk boundaries", () => {
  const runOptions = { seed: 6, numRuns: 40 };
  const padding = fc.integer({ min: SAMPLE_CHARS - 86, max: SAMPLE_CHARS }).map((length) => "x".repeat(length));
  const specialText = fc.string({ unit: fc.constantFrom(...'a1 ,;\t|\n"\\[]{}é😀') });

  test("JSON", () =>
    fc.assert(
      fc.asyncProperty(
        padding,
        fc.array(fc.array(fc.oneof(specialText, fc.record({ specialText })))),
        fc.nat(2),
        async (paddingText, values, indent) => {
          const items = [paddingText, ...values];
          expect(await readItems("a.json", JSON.stringify(items, null, indent))).toEqual(items);
          expect(await readItems("a.jsonl", items.map((item) => JSON.stringify(item)).join("\r\n"))).toEqual(items);
        },
      ),
      runOptions,
    ));

  test("tables", () =>
    fc.assert(
      fc.asyncProperty(
        padding,
        fc.array(fc.tuple(specialText, specialText)),
        fc.constantFrom(",", ";", "\t"),
        async (paddingText, pairs, delimiter) => {
          const rows = [[paddingText, ""], ...pairs].map((pair, index) => [`r${index}`, ...pair]);
          const quoteCell = (cell) => (/^\w*$/.test(cell) ? cell : `"${cell.replaceAll('"', '""')}"`);
          const text = [["key", "a", "b"], ...rows].map((row) => row.map(quoteCell).join(delimiter)).join("\n");
          expect(await readItems("a.csv", text.replaceAll("\n", "\r\n"))).toEqual(
            rows.map(([key, a, b]) => ({ key, a, b })),
          );
        },
      ),
      runOptions,
    ));
});
