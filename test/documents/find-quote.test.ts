import fc from "fast-check";
import { expect, test } from "vitest";
import { findQuote, parseDocument } from "../../src/documents/index.ts";
import { createPdf, drawText, parseSample } from "./support.ts";

const parseText = (text) => parseDocument(Buffer.from(text), "a.txt");
const removeWhitespace = (text) => text.replace(/\s/g, "");

test("findQuote returns the line and the surrounding text", async () => {
  const document = await parseText("Invoice\n\nTotal:\u00a0 1 200\nEUR due");
  expect(findQuote(document, " Total: 1200 EUR")).toEqual({
    line: 3,
    before: "Invoice\n\n",
    match: "Total:\u00a0 1 200\nEUR",
    after: " due",
  });
});

test.each(["", " \n", "total", "Total: 13", "T.tal"])("findQuote does not match %j", async (quote) => {
  expect(findQuote(await parseText("Total: 12"), quote)).toBeUndefined();
});

test.each([
  ["reportlab.pdf", "The left column continues here.", { page: 2 }],
  ["reportlab.pdf", "Größe L 2 €10.50".normalize("NFD"), { page: 1 }],
  ["pandoc.pptx", "Returns are free.", { page: 2 }],
  ["python-docx.docx", "M4|M5", { line: 7 }],
  ["python-docx.docx", "Bolts | M4\\|M5 | 1", { line: 7 }],
  ["python-docx.docx", "Price Bolts M4|M5 1", { line: 5 }],
  ["libreoffice.xlsx", "€1,234.57 TRUE", { line: 5 }],
  ["libreoffice.html", "Shipping €4.00", {}],
  ["pandoc.docx", "30 days. a. Late payment", { line: 2 }],
])("findQuote locates a quote in %s: %s", async (name, quote, position) => {
  expect(findQuote(await parseSample(name), quote)).toMatchObject(position);
});

test("a delimiter that the source itself contains must be quoted", async () => {
  expect(findQuote(await parseText("| a | b |"), "a b")).toBeUndefined();
});

test("a quote across a page break has the page on which it starts", async () => {
  const document = await parseDocument(createPdf(["one", "two", "three"].map((text) => drawText(text))), "a.pdf");
  expect(findQuote(document, "two three").page).toBe(2);
});

test("every sequence of whole words is found, and the excerpt is part of the text", async () => {
  const textArbitrary = fc.string({ unit: fc.constantFrom("a", "b", "é", " ", "\n", "\t"), maxLength: 400 });
  const property = fc.asyncProperty(textArbitrary, textArbitrary, textArbitrary, async (prefix, quotedText, suffix) => {
    const text = `${prefix} ${quotedText}x ${suffix}`;
    const { before, match, after, line } = findQuote(await parseText(text), `${quotedText}x`);
    expect(removeWhitespace(match)).toBe(removeWhitespace(`${quotedText}x`));
    expect(text).toContain(before + match + after);
    expect(line).toBe(text.slice(0, text.indexOf(match)).split("\n").length);
  });
  await fc.assert(property, { seed: 1 });
});

test.each([
  ["Total 1598.25", "598.25", false],
  ["Total 1,598.25", "598.25", false],
  ["Total 598.25", "Total 598", false],
  ["Status: unpaid", "paid", false],
  ["Total 598.25.", "598.25", true],
  ["Total EUR598.25", "598.25", true],
  ["Quantity 1 598.25", "598.25", true],
  ["合計金額は598円です", "金額は598円", true],
])("in %j, the quote %j matches at token boundaries: %s", async (text, quote, expected) => {
  expect(findQuote(await parseText(text), quote) !== undefined).toBe(expected);
});

test("an occurrence inside a number is skipped for a later complete one", async () => {
  expect(findQuote(await parseText("Total 1598.25\nTax 598.25"), "598.25").line).toBe(2);
});
