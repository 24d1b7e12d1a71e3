import { join } from "node:path";
import { expect, test } from "vitest";
import { readWorksheets } from "../../src/documents/index.ts";
import { createTempDirectory } from "../support/files.ts";
import { createOfficeFile, getSamplePath } from "./support.ts";

async function collectRows(worksheet) {
  const rows = [];
  for await (const row of worksheet.readRows()) rows.push(row);
  return rows;
}

async function readCells(cellsXml, formatCode = "General") {
  const file = createOfficeFile('<x:workbook><x:sheets><x:sheet name="A" r:id="worksheet"/></x:sheets></x:workbook>', {
    worksheet: `<x:worksheet><x:sheetData><x:row>${cellsXml}</x:row></x:sheetData></x:worksheet>`,
    styles: `<styleSheet><numFmts><numFmt numFmtId="200" formatCode='${formatCode}'/></numFmts><cellXfs><xf numFmtId="200"/></cellXfs></styleSheet>`,
    sharedStrings: "<sst><si><r><t>東</t></r><r><t>京_x000A_</t></r><rPh><t>トウキョウ</t></rPh></si></sst>",
  });
  const [worksheet] = await readWorksheets(join(createTempDirectory({ "a.xlsx": file }), "a.xlsx"));
  return (await collectRows(worksheet))[0].cells;
}

test.each(["libreoffice.xlsx", "openpyxl.xlsx", "xlsxwriter-1904.xlsx"])(
  "rows of %s keep leading zeros and full precision, with ISO dates",
  async (name) => {
    const [worksheet] = await readWorksheets(getSamplePath(name));
    expect(worksheet).toMatchObject({ name: "Items", isHidden: false });
    expect(await collectRows(worksheet)).toEqual([
      { rowNumber: 1, cells: ["id", "zip", "date", "time", "amount", "paid", "note"] },
      { rowNumber: 3, cells: ["00123", "00501", "2024-02-29", "2024-03-01T13:05:09", "1234.567", "TRUE", "a & b"] },
    ]);
  },
);

test("a formula gives its stored result, or an error that names the cell if it has none", async () => {
  const [, calculatedSheet] = await readWorksheets(getSamplePath("libreoffice.xlsx"));
  expect(calculatedSheet.isHidden).toBe(true);
  expect(await collectRows(calculatedSheet)).toEqual([{ rowNumber: 1, cells: ["", "3"] }]);
  const [, uncalculatedSheet] = await readWorksheets(getSamplePath("openpyxl.xlsx"));
  await expect(collectRows(uncalculatedSheet)).rejects.toThrow(/sheet "Totals".*cell B1 has no stored result/);
});

test.each([
  ["0.30000000000000004", "General", "0.3"],
  ["12345678901234567890", "0", "12345678901234567890"],
  ["1.234567890123456E+15", "0", "1234567890123456"],
  ["0.155", "0%", "0.155"],
  ["12345678", "000\\-00\\-0000", "012-34-5678"],
  ["1.5", "000", "1.5"],
  ["5", '0 "days"', "5"],
  ["1", "d-mmm", "1900-01-01"],
  ["45351", "[$-F800]dddd\\,\\ mmmm\\ dd\\,\\ yyyy", "2024-02-29"],
  ["0.5", "h:mm AM/PM", "12:00:00"],
  ["1.5", "[h]:mm", "36:00:00"],
])("the number %s with the format %s reads as %s", async (value, formatCode, expected) => {
  expect(await readCells(`<c><v>${value}</v></c>`, formatCode)).toEqual([expected]);
});

test("rich text, errors and ISO dates are read at their column index", async () => {
  const xml = '<c t="s"><v>0</v></c><c r="C1" t="e"><v>#N/A</v></c><c t="d"><v>2024-02-29T00:00:00</v></c><c r="Z1"/>';
  expect(await readCells(xml)).toEqual(["東京\n", "", "#N/A", "2024-02-29"]);
});

test.each([
  ["pandoc.docx", "unsupported"],
  ["encrypted.docx", "encrypted"],
  ["scan.pdf", "corrupt"],
])("readWorksheets rejects %s as %s", async (name, reason) => {
  await expect(readWorksheets(getSamplePath(name))).rejects.toMatchObject({ name: "DocumentError", reason });
});
