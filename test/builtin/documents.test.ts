import { expect, test } from "vitest";
import { createTempDirectory } from "../support/files.ts";
import { createFileTools } from "./support.ts";

/** An uncompressed PDF with one line of text on each page. It contains no NUL byte. */
function createPdf(pageTexts) {
  const pageReferences = pageTexts.map((_, index) => `${4 + 2 * index} 0 R`).join(" ");
  const objects = [
    "<< /Type /Catalog /Pages 2 0 R >>",
    `<< /Type /Pages /Count ${pageTexts.length} /Kids [${pageReferences}] /MediaBox [0 0 600 800] >>`,
    "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>",
    ...pageTexts.flatMap((text, index) => {
      const stream = `BT /F 12 Tf 50 700 Td (${text}) Tj ET`;
      return [
        `<< /Type /Page /Parent 2 0 R /Resources << /Font << /F 3 0 R >> >> /Contents ${5 + 2 * index} 0 R >>`,
        `<< /Length ${stream.length} >>\nstream\n${stream}\nendstream`,
      ];
    }),
  ];
  const body = objects.map((object, index) => `${index + 1} 0 obj\n${object}\nendobj\n`).join("");
  return `%PDF-1.4\n${body}trailer\n<< /Root 1 0 R >>\n%%EOF\n`;
}

const notebook = {
  cells: [
    { cell_type: "markdown", source: "# Revenue" },
    {
      cell_type: "code",
      source: ["x = 1\n", "plot(x)"],
      outputs: [
        { output_type: "stream", text: ["ready\n"] },
        { output_type: "display_data", data: { "image/png": "QUJD".repeat(9000), "text/plain": "<Figure>" } },
        { output_type: "error", ename: "KeyError", evalue: "'y'", traceback: [] },
      ],
    },
  ],
};

const { read, grep } = createFileTools(
  createTempDirectory({
    "invoice.pdf": createPdf(["Cover sheet", "Total due 120", "Payment terms"]),
    "broken.pdf": "%PDF-1.4\nTotal due",
    "study.ipynb": JSON.stringify(notebook),
    "invalid.ipynb": "<<<<<<< HEAD",
    "page.html": "<p>Markup</p>",
    "mail.eml": `MIME-Version: 1.0\nSubject: Order\nContent-Transfer-Encoding: base64\n\n${btoa("Ship on Monday")}`,
  }),
);

test("Read returns a PDF's text, whole or by page", async () => {
  expect(await read("invoice.pdf")).toMatch(/^\[Page count: 3\]\n\[Page 1\]\nCover sheet\n.*Payment terms\n$/s);
  expect(await read("invoice.pdf", { pages: "2" })).toBe("[Page count: 3]\n[Page 2]\nTotal due 120\n");
  expect(await read("invoice.pdf", { pages: "2-9" })).toMatch(/\]\n\[Page 2\].*Payment terms\n$/s);
  expect(await read("invoice.pdf", { pages: "4" })).toMatch(/^ERROR pages 4 is past the end.* 3$/);
  expect(await read("invoice.pdf", { pages: "3-1" })).toMatch(/^ERROR pages must be.*"3-1"/);
});

test("a page range that exceeds max_bytes continues at its byte_offset", async () => {
  const firstPart = await read("invoice.pdf", { pages: "2", max_bytes: 15 });
  const byte_offset = Number(/byte_offset=(\d+)$/.exec(firstPart)[1]);
  expect(await read("invoice.pdf", { pages: "2", byte_offset })).toBe("[Page count: 3]\ndue 120\n");
});

test("Grep gives a PDF match's page, and a line number that Read accepts", async () => {
  expect(await grep("Total due")).toMatch(
    /^invoice.pdf:4:\[Page 2\] Total due 120\n\[Documents.*corrupt: broken.pdf\]$/,
  );
  expect(await read("invoice.pdf", { offset: 4, limit: 1 })).toMatch(/\]\nTotal due 120\n\n/);
});

test("a corrupt PDF is an error, and is not paged as text", async () => {
  expect(await read("broken.pdf")).toMatch(/^ERROR Cannot read broken.pdf/);
});

test("a notebook is read and searched as cells, without binary outputs", async () => {
  expect(await read("study.ipynb")).toBe(
    "[Cell 1: markdown]\n# Revenue\n\n[Cell 2: code]\nx = 1\nplot(x)\n[Output]\nready\n" +
      "[Output]\n<Figure>\n(image/png omitted)\n[Output]\nKeyError: 'y'\n",
  );
  expect(await grep("^plot|QUJD", { type: "jupyter" })).toBe("study.ipynb:6:plot(x)");
  expect(await read("invalid.ipynb")).toBe("<<<<<<< HEAD");
});

test("email is decoded, and HTML is returned as source", async () => {
  expect(await read("mail.eml")).toContain("Ship on Monday");
  expect(await grep("Monday", { glob: "*.eml" })).toMatch(/^mail.eml:\d+:Ship on Monday$/);
  expect(await read("page.html")).toBe("<p>Markup</p>");
});

test("Office documents are read and searched as text, and an encrypted one is an error", async () => {
  const { read, grep } = createFileTools("test/fixtures/documents");
  expect(await read("libreoffice.docx")).toContain("| Item | Quantity | Price |");
  expect(await read("libreoffice.pptx", { pages: "1" })).toContain("[Slide 1]\n# Invoice 00123");
  expect(await grep("00501", { path: "libreoffice.xlsx" })).toMatch(/^libreoffice.xlsx:\d+:\| 00123 \| 00501 \|/);
  expect(await read("encrypted.docx")).toMatch(/^ERROR .*encrypted/);
  expect(await grep("absent", { path: "scan.pdf" })).toMatch(
    /^No matches found\n\[Documents that are scanned.*: scan.pdf\]$/,
  );
});
