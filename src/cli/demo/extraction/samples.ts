// The documents, prompt and schema of the extraction demo.

export const PROMPT = "Extract the invoice's number, supplier and total. Quote the line that states the total.";

export const SCHEMA = {
  type: "object",
  properties: {
    number: { type: "string" },
    supplier: { type: "string" },
    total: { type: "number" },
    evidence: { type: "string", "x-quote": true },
  },
  required: ["number", "supplier", "total", "evidence"],
  additionalProperties: false,
};

export function createInvoiceLines(number: string, supplier: string, amounts: readonly number[]): string[] {
  const total = amounts.reduce((sum, amount) => sum + amount, 0);
  return [
    `Invoice ${number}`,
    `Supplier: ${supplier}`,
    ...amounts.map((amount, index) => `Delivery ${index + 1}: EUR ${amount.toFixed(2)}`),
    `Total due: EUR ${total.toFixed(2)}`,
  ];
}

/** Returns the content of each sample by its file name. */
export function createSampleFiles(): Record<string, string> {
  const firstLines = createInvoiceLines("00123", "Sample Paper Mill", [420, 79.5]);
  const htmlLines = createInvoiceLines("00126", "Sample Hosting", [49]);
  const emailLines = createInvoiceLines("00127", "Sample Couriers", [18.4, 22]);
  return {
    "paper.pdf": createPdf([firstLines]),
    "freight.pdf": createPdf([["Cover letter"], createInvoiceLines("00124", "Sample Freight", [1200, 310.25, 88])]),
    "tools.pdf": createPdf([createInvoiceLines("00125", "Sample Tools", [64.9, 12])]),
    "hosting.html": `<!doctype html>\n${htmlLines.map((line) => `<p>${line}</p>\n`).join("")}`,
    "couriers.eml": `From: billing@example.com\nSubject: Your bill\nMIME-Version: 1.0\n\n${emailLines.join("\n")}\n`,
    "truncated.pdf": createPdf([firstLines]).slice(0, 200),
  };
}

/** A PDF with the given lines of ASCII text on each page. */
export function createPdf(pages: readonly (readonly string[])[]): string {
  const pageReferences = pages.map((_, index) => `${4 + 2 * index} 0 R`);
  const objects = [
    "<< /Type /Catalog /Pages 2 0 R >>",
    `<< /Type /Pages /Count ${pages.length} /Kids [${pageReferences.join(" ")}] /MediaBox [0 0 595 842] >>`,
    "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>",
  ];
  for (const lines of pages) {
    const operators = lines.map((line) => `(${line.replace(/[\\()]/g, "\\$&")}) '`);
    const stream = `BT /F1 11 Tf 16 TL 60 790 Td\n${operators.join("\n")}\nET`;
    objects.push(
      `<< /Type /Page /Parent 2 0 R /Resources << /Font << /F1 3 0 R >> >> /Contents ${objects.length + 2} 0 R >>`,
      `<< /Length ${stream.length} >>\nstream\n${stream}\nendstream`,
    );
  }

  let body = "%PDF-1.4\n";
  let crossReferences = `xref\n0 ${objects.length + 1}\n0000000000 65535 f \n`;
  for (const [index, object] of objects.entries()) {
    crossReferences += `${String(body.length).padStart(10, "0")} 00000 n \n`;
    body += `${index + 1} 0 obj\n${object}\nendobj\n`;
  }
  const trailer = `trailer\n<< /Size ${objects.length + 1} /Root 1 0 R >>\nstartxref\n${body.length}\n%%EOF\n`;
  return body + crossReferences + trailer;
}
