import { inflateSync } from "node:zlib";
import { expect, test } from "vitest";
import { parseDocument } from "../../src/documents/index.ts";
import { renderScannedPages } from "../../src/documents/pdf/render-scans.ts";
import { inspectImage } from "../../src/providers/media/inspect-image.ts";
import { createPdf, drawImage, drawText, readSample } from "./support.ts";

const COLOR_NAMES = { ff0000: "R", "00ff00": "G", "0000ff": "B", "000000": "K", ffffff: "W" };
const SQUARE_PAGE = "/CropBox[0 0 200 200]";
const FULL_PAGE = "200 0 0 200 0 0";
const FOUR_COLORS = drawImage("/W 2 /H 2 /BPC 8 /CS /RGB", "ff0000 00ff00 0000ff 000000", FULL_PAGE);

/** Returns the rows of the first scanned page, with one letter for each pixel. */
async function renderRows(bytes) {
  const [{ png }] = await renderScannedPages(bytes, await parseDocument(bytes, "a.pdf"));
  const { width, height, isIntact } = inspectImage(png);
  expect(isIntact).toBe(true);
  const scanlines = inflateSync(png.subarray(png.indexOf("IDAT") + 4));
  return Array.from({ length: height }, (_, y) => {
    const row = scanlines.toString("hex", y * (1 + 3 * width) + 1, (y + 1) * (1 + 3 * width));
    return row.replace(/.{6}/g, (color) => COLOR_NAMES[color] ?? "?");
  });
}

test.each([
  ["an image", FOUR_COLORS, "", ["RG", "BK"]],
  ["a rotated page", FOUR_COLORS, "/Rotate 90", ["BR", "KG"]],
  ["a mirrored image", `-1 0 0 1 200 0 cm ${FOUR_COLORS}`, "", ["GR", "KB"]],
  ["a clipped image on a background", `1 g 0 0 200 200 re f 0 0 200 200 re W n ${FOUR_COLORS}`, "", ["RG", "BK"]],
  [
    "strips",
    drawImage("/W 2 /H 1 /BPC 1 /CS /G", "40", "200 0 0 100 0 100") +
      drawImage("/W 2 /H 1 /BPC 1 /CS /G", "80", "200 0 0 100 0 0"),
    "",
    ["KW", "WK"],
  ],
  [
    "a mask over a background",
    `${FOUR_COLORS} 0 0 1 rg ${drawImage("/W 2 /H 2 /IM true", "40 80", FULL_PAGE)}`,
    "",
    ["BG", "BB"],
  ],
])("renders %s as a viewer displays it", async (_name, content, pageEntries, expectedRows) => {
  expect(await renderRows(createPdf([content], "", SQUARE_PAGE + pageEntries))).toEqual(expectedRows);
});

test.each(["scan.pdf", "ccitt-scan.pdf"])("renders the text at the top of Pillow's %s", async (name) => {
  const rows = await renderRows(readSample(name));
  expect([rows[0].length, rows.length]).toEqual([200, 280]);
  expect(rows.slice(20, 32).join("")).toContain("K");
  expect(rows.slice(50).join("")).toMatch(/^W+$/);
});

test("detects and renders a scan whose stamp is drawn before its image", async () => {
  const bytes = createPdf([drawText("Received", "1 0 0 1 20 20") + FOUR_COLORS], "", SQUARE_PAGE);
  expect(await parseDocument(bytes, "a.pdf")).toMatchObject({ pages: ["Received"], scannedPages: [1] });
  expect(await renderRows(bytes)).toEqual(["RG", "BK"]);
});

test.each([
  ["a rectangle over its image", [`${FOUR_COLORS} 0 0 50 50 re f`], "page 1 cannot be converted to an image"],
  ["outlines", ["0 0 5 5 re f ".repeat(20)], "vector graphics"],
  ["an image that cannot be decoded", [FOUR_COLORS.replace("/AHx", "[/AHx /JPXDecode]")], "cannot be converted"],
  ["101 pages", Array(101).fill(FOUR_COLORS), "exceeds the maximum of 100"],
])("throws DocumentError for a scan with %s", async (_name, contentStreams, message) => {
  const error = { name: "DocumentError", message: expect.stringContaining(message) };
  await expect(renderRows(createPdf(contentStreams, "", SQUARE_PAGE))).rejects.toMatchObject(error);
});
