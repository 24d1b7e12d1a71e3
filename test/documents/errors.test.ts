import { constants, deflateRawSync, deflateSync } from "node:zlib";
import fc from "fast-check";
import { expect, test } from "vitest";
import { DocumentError, parseDocument } from "../../src/documents/index.ts";
import { createOfficeFile, createPdf, createZip, drawText, parseSample, readSample } from "./support.ts";

const readFirstHalf = (name) => readSample(name).subarray(0, readSample(name).length / 2);

function createExpandingPdf() {
  const block = deflateRawSync(Buffer.alloc(2 ** 20, " "), { finishFlush: constants.Z_FULL_FLUSH });
  return createPdf([`\x78\x9c${block.toString("latin1").repeat(600)}`], "/Filter/FlateDecode");
}

function createCorruptStreamPdf(offset = 100) {
  const lines = Array.from({ length: 40 }, (_, index) => drawText(`Line ${index}`, `1 0 0 1 72 ${700 - 14 * index}`));
  return createPdf(
    [
      deflateSync(lines.join(""))
        .fill(0xff, offset, offset + 40)
        .toString("latin1"),
    ],
    "/Filter/FlateDecode",
  );
}

const ENCRYPTED_ATTACHMENT = `Subject: a\nContent-Type: application/pdf\nContent-Transfer-Encoding: base64\n\n${readSample("encrypted.pdf").toString("base64")}`;

test.each([
  ["encrypted.pdf", readSample("encrypted.pdf"), "encrypted", /password/],
  ["encrypted.docx", readSample("encrypted.docx"), "encrypted", /password/],
  ["smime.eml", "Content-Type: application/pkcs7-mime\n\nAAAA", "encrypted", /S\/MIME/],
  ["attachment.eml", ENCRYPTED_ATTACHMENT, "encrypted", /attachment\.pdf/],
  ["truncated.pdf", readFirstHalf("libreoffice.pdf"), "corrupt", /truncated/],
  ["corrupt-stream.pdf", createCorruptStreamPdf(), "corrupt", /corrupt/],
  ...[60, 80, 120, 140, 160].map((offset) => [
    `corrupt-at-${offset}.pdf`,
    createCorruptStreamPdf(offset),
    "corrupt",
    /corrupt/,
  ]),
  ["empty.pdf", "", "corrupt", /no PDF header/],
  ["error-page.pdf", "<html>Not found</html>", "corrupt", /no PDF header/],
  ["truncated.docx", readFirstHalf("pandoc.docx"), "corrupt", /corrupt/],
  ["empty.xlsx", "", "corrupt", /no ZIP header/],
  ["unclosed.docx", createOfficeFile("<document><body><p><t>a"), "corrupt", /ends inside an element/],
  [
    "understated.docx",
    createOfficeFile(`<document>${" ".repeat(1e6)}</document>`, {}, 100),
    "corrupt",
    /too many bytes/,
  ],
  ["expanding.docx", createOfficeFile("<document/>", {}, 2 ** 30), "too_large", /maximum of 536870912/],
  ["expanding.pdf", createExpandingPdf(), "too_large", /maximum of 536870912/],
  ["elements.docx", createOfficeFile(`<document>${"<p/>".repeat(2e6)}</document>`), "too_large", /number of elements/],
  ["nested.html", "<b>".repeat(30_000), "too_large", /nesting depth/],
  ["legacy.doc", Buffer.from("d0cf11e0a1b11ae100", "hex"), "unsupported", /Save the file as DOCX/],
  ["archive.zip", createZip({ "a.txt": "a" }), "unsupported", /ZIP archive/],
  ["image.png", readSample("image.png"), "unsupported", /binary data/],
  ["latin1.csv", Buffer.from("Größe", "latin1"), "unsupported", /UTF-8/],
])("%s throws DocumentError with its name and cause", async (name, content, reason, message) => {
  const error = await parseDocument(Buffer.from(content), name).catch((error) => error);
  expect(error).toBeInstanceOf(DocumentError);
  expect(error.reason).toBe(reason);
  expect(error.message).toContain(name);
  expect(error.message).toMatch(message);
});

test.each(["libreoffice.docx", "libreoffice.xlsx"])(
  "%s with one changed byte gives the same text or a DocumentError",
  async (name) => {
    const { pages } = await parseSample(name);
    const mutation = fc.tuple(fc.nat(readSample(name).length - 1), fc.integer({ min: 1, max: 255 }));
    const property = fc.asyncProperty(mutation, async ([offset, mask]) => {
      const bytes = readSample(name);
      bytes[offset] ^= mask;
      const result = await parseDocument(bytes, name).catch((error) => error);
      if (!(result instanceof DocumentError)) expect(result.pages).toEqual(pages);
    });
    await fc.assert(property, { seed: 1, numRuns: 200 });
  },
);
