import { describe, expect, test } from "vitest";
import { detectFormat } from "../../src/documents/detect-format.ts";
import { formatDocumentText, parseDocument, readDocument } from "../../src/documents/index.ts";
import { encodePng } from "../../src/documents/pdf/encode-png.ts";
import {
  convertToText,
  createOfficeFile,
  createPdf,
  createZip,
  drawText,
  formatRelationships,
  getSamplePath,
  parseSample,
  readSample,
} from "./support.ts";

const TABLE = "| Item | Quantity | Price |\n| --- | --- | --- |\n| Größe L | 2 | €10.50 |\n| Shipping |  | €4.00 |";

test.each([
  ["libreoffice.docx", "docx"],
  ["pandoc.docx", "docx"],
  ["libreoffice.pptx", "pptx"],
  ["pandoc.pptx", "pptx"],
  ["libreoffice.html", "html"],
  ["python.eml", "email"],
])("%s keeps its table, also without an extension", async (name, format) => {
  for (const document of [await readDocument(getSamplePath(name)), await parseDocument(readSample(name), "upload")]) {
    expect(document.format).toBe(format);
    expect(document.pages[0]).toContain(TABLE);
  }
});

test.each([
  ["%PDF-1.7\n", "invoice.txt", "pdf"],
  ["\n\n%PDF-1.7\n", "INVOICE.PDF", "pdf"],
  ["A PDF starts with %PDF-1.7", "notes.md", "text"],
  ["PK\x03\x04", "a.DOCX", "office"],
  ["PK\x03\x04", "a.jar", "binary"],
  ["<html><table>", "export.xls", "html"],
  ["a\tb\n", "export.xls", "text"],
  ["<table>", "page.tsx", "text"],
  ["Subject: notes\n", "README", "text"],
  ["a;b\n", "a.csv", "csv"],
  ["a\0b", "a.csv", "binary"],
])("detectFormat(%j, %s) is %s", (head, name, format) => {
  expect(detectFormat(Buffer.from(head), name)).toBe(format);
});

test("CSV gives the same text with a BOM, CRLF or UTF-16", async () => {
  const text = 'id;name\n00123;"Größe\nL"\n';
  const windowsText = `\ufeff${text.replaceAll("\n", "\r\n")}`;
  for (const content of [text, windowsText, Buffer.from(windowsText, "utf16le")]) {
    expect(await convertToText(content, "a.csv")).toBe(text);
  }
});

describe("PDF", () => {
  test.each(["libreoffice.pdf", "reportlab.pdf", "object-streams.pdf", "owner-password.pdf"])(
    "%s keeps each value under its heading",
    async (name) => {
      const lines = (await parseSample(name)).pages[0].split("\n");
      const [header, firstRow, secondRow] = lines.slice(lines.findIndex((line) => line.startsWith("Item")));
      expect(firstRow).toMatch(/^Größe L +2 +€10.50$/);
      expect(firstRow.indexOf("2")).toBe(header.indexOf("Quantity"));
      expect(secondRow.indexOf("€4.00")).toBe(header.indexOf("Price"));
    },
  );

  test("form field values are part of the text", async () => {
    expect((await parseSample("reportlab.pdf")).pages[0]).toMatch(/Customer: +Example Ltd/);
  });

  test("rotated text is laid out in its own direction", async () => {
    const content = drawText("second", "0 1 -1 0 114 100") + drawText("first", "0 1 -1 0 100 100");
    expect(await convertToText(createPdf([content]), "a.pdf")).toBe("[Page 1]\nfirst\nsecond");
  });

  test.each([
    ["scan.pdf", true, [1]],
    ["predefined-cmap.pdf", true, [1]],
    // Page 2 has a logo, page 3 is a scan with a page number, and page 4 is blank.
    ["reportlab.pdf", false, [3]],
    ["libreoffice.pdf", false, []],
  ])("%s has isScan %s and scannedPages %j", async (name, isScan, scannedPages) => {
    expect(await parseSample(name)).toMatchObject({ isScan, scannedPages });
  });

  test("formatDocumentText selects a page range and marks scanned pages", async () => {
    const text = formatDocumentText(await parseSample("reportlab.pdf"), 2, 3);
    expect(text.match(/^\[.*/gm)).toEqual(["[Page 2]", "[Page 3: scanned, its text could not be extracted]"]);
  });
});

describe("DOCX", () => {
  test.each(["libreoffice.docx", "pandoc.docx"])("%s keeps headings, list numbers and footnotes", async (name) => {
    const [text] = (await parseSample(name)).pages;
    const footnote = /\[footnote \d+\]/.exec(text)[0];
    expect(text).toContain(
      `# Invoice 00123\n1. Payment is due in 30 days.${footnote}\n  a. Late payment costs 2%.\n2. Goods remain ours.`,
    );
    expect(text).toContain(`${footnote}: Counted from delivery.`);
  });

  test("page headers are included, and merged cells keep their columns", async () => {
    expect((await parseSample("python-docx.docx")).pages).toEqual([
      "Confidential\n\n# Invoice 00123\n\n| Item |  | Price |\n| --- | --- | --- |\n| Bolts | M4\\|M5 | 1 |\n| Bolts |  | 2 |",
    ]);
  });

  test.each([
    ["tracked changes", "<del><r><delText>10</delText></r></del><ins><r><t>20</t></r></ins>", "20"],
    ["a field", "<r><instrText>DATE</instrText></r><r><t>1 May</t></r>", "1 May"],
    ["a text box", "<Choice><t>Box</t></Choice><Fallback><t>Box</t></Fallback>", "Box"],
    ["an exponent", '<r><t>10</t></r><r><rPr><vertAlign val="superscript"/></rPr><t>3</t></r>', "10^3"],
    ["check boxes", '<checkBox><default val="0"/><checked/></checkBox><sym char="F0A8"/>', "[x][ ]"],
    ["an embedded file", '<altChunk r:id="aFChunk"/>', "Embedded"],
  ])("a paragraph with %s reads as displayed", async (_, xml, expected) => {
    const file = createOfficeFile(`<document><body><p>${xml}</p></body></document>`, { aFChunk: "Embedded" });
    expect(await convertToText(file, "a.docx")).toBe(expected);
  });
});

test.each(["libreoffice.pptx", "pandoc.pptx"])("%s has one page for each slide, with speaker notes", async (name) => {
  const { pages } = await parseSample(name);
  expect(pages).toHaveLength(3);
  expect(pages[1]).toBe("# Terms\nReturns are free.\n\nNotes: Mention the discount.");
});

test("a slide includes the data of its chart and the text of its SmartArt", async () => {
  const series = '<tx><v>Sales</v></tx><cat><pt idx="0">Q1</pt><pt idx="1">Q2</pt></cat><val><pt idx="1">7</pt></val>';
  const file = createZip({
    "_rels/.rels": formatRelationships("officeDocument"),
    "_rels/officeDocument.xml.rels": formatRelationships("slide"),
    "_rels/slide.xml.rels": formatRelationships("chart", "diagramData"),
    "officeDocument.xml": '<presentation><sldIdLst><sldId id="256" r:id="slide"/></sldIdLst></presentation>',
    "slide.xml": "<sld/>",
    "chart.xml": `<chartSpace><ser>${series}</ser></chartSpace>`,
    "diagramData.xml": "<dataModel><t><p><t>Step 1</t></p></t></dataModel>",
  });
  expect(await convertToText(file, "a.pptx")).toBe("[Slide 1]\n| Chart | Sales |\n| --- | --- |\n| Q2 | 7 |\n\nStep 1");
});

test.each(["libreoffice.xlsx", "openpyxl.xlsx", "xlsxwriter-1904.xlsx"])("%s shows formatted cells", async (name) => {
  const [text] = (await parseSample(name)).pages;
  expect(text).toContain("## Sheet: Items\n\n| id | zip | date | time | amount | paid | note |");
  expect(text).toContain("| 00123 | 00501 | 2024-02-29 | 2024-03-01T13:05:09 | €1,234.57 | TRUE | a & b |");
});

test.each([
  ["scripts and entities", "<style>p{}</style><script>x</script><p>a &amp;\n <b>b</b><br>c", "a & b\nc"],
  ["nested blocks", "<div><div>a</div> <div>b</div></div>", "a\nb"],
  ["preformatted text", "<pre>a   b\n  c</pre>", "a   b\n  c"],
  [
    "spanning cells",
    "<table><caption>T</caption><tr><td rowspan=2>a<td colspan=2>b<tr><td>c<td>d</table>",
    "T\n| a | b |  |\n| --- | --- | --- |\n| a | c | d |",
  ],
  ["a layout table", "<table><tr><td>x<td><table><tr><td>a<td>b</table></table>", "x\n\n| a | b |\n| --- | --- |"],
  ["a declared charset", Buffer.from('<meta charset="windows-1252">\x80 5 f\xfcr', "latin1"), "€ 5 für"],
  ["thousands of unclosed tags", `${"<font>".repeat(5000)}a`, "a"],
])("HTML with %s is converted", async (_, html, expected) => {
  expect(await convertToText(html, "a.html")).toBe(expected);
});

test("email has its headers, the sender's date and the text of its attachments", async () => {
  const [text] = (await parseSample("python.eml")).pages;
  expect(text).toContain("From: Billing <billing@example.com>\nTo: orders@example.com");
  expect(text).toContain("Date: Thu, 29 Feb 2024 23:30:00 -0800\nSubject: Größe L");
  expect(text).toContain("[Attachment: invoice.pdf]\n[Page 1]\nItem");
  expect(text).toContain("[Attachment: logo.png (image/png), not converted to text]");
});

test.each([
  [400, "attachment", 1],
  [399, "attachment", 0],
  [400, "inline\nContent-ID: <banner>", 0],
])("an image of %i pixels with the disposition %j gives %i visual files", async (size, disposition, fileCount) => {
  const png = await encodePng({ width: size, height: size, pixels: new Uint8Array(size * size * 3) });
  const part = `Content-Type: image/png\nContent-Transfer-Encoding: base64\nContent-Disposition: ${disposition}`;
  const multipartType = disposition === "attachment" ? "mixed" : "related";
  const source = `Content-Type: multipart/${multipartType}; boundary=b\n\n--b\n${part}\n\n${png.toString("base64")}\n--b--`;
  expect((await parseDocument(Buffer.from(source), "a.eml")).visualFiles).toHaveLength(fileCount);
});

test.each(["\r\n", "\r"])("email with a BOM and the line ending %j gives the same text", async (lineEnding) => {
  const source = readSample("python.eml").toString("latin1").replaceAll("\n", lineEnding);
  const [expected] = (await parseSample("python.eml")).pages;
  expect(await convertToText(Buffer.from(`\xef\xbb\xbf${source}`, "latin1"), "a.eml")).toBe(expected);
});

test("the same content is parsed once, and changed content is parsed again", async () => {
  const parsePdf = (text) => parseDocument(createPdf([drawText(text)]), "cached.pdf");
  const [firstDocument, concurrentDocument] = await Promise.all([parsePdf("one"), parsePdf("one")]);
  expect(concurrentDocument).toBe(firstDocument);
  expect(await parsePdf("one")).toBe(firstDocument);
  expect((await parsePdf("two")).pages).toEqual(["two"]);
});

test("the cache evicts the least recently used document", async () => {
  const parseNumber = (number) => parseDocument(Buffer.from(`${number}`), "a.txt");
  const firstDocument = await parseNumber(0);
  for (let number = 1; number <= 1000; number++) await parseNumber(number);
  expect(await parseNumber(0)).not.toBe(firstDocument);
});
