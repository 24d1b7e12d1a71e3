import fc from "fast-check";
import { expect, test } from "vitest";
import { estimateBlockTokens } from "../../src/providers/media/estimate-tokens.ts";
import { countPdfPages, isEncryptedPdf } from "../../src/providers/media/pdf-structure.ts";
import { sanitizeMedia } from "../../src/providers/media/sanitize-media.ts";
import { createPdf, readSample } from "../documents/support.ts";

const CLAUDE = { vendor: "anthropic", model: "claude-sonnet-5" };
const OPENAI = { vendor: "openai", model: "gpt-5" };
const GEMINI = { vendor: "gemini", model: "gemini-3-pro" };

const createImage = (bytes, mediaType = "image/png") => ({ type: "image", mediaType, data: bytes.toString("base64") });
const createDocument = (bytes, mediaType = "application/pdf") => ({
  ...createImage(bytes, mediaType),
  type: "document",
});
const createBlankPdf = (pageCount) => createPdf(Array(pageCount).fill(""));

test.each(["png", "jpeg", "gif", "webp"])("a %s image gets the media type of its bytes", async (subtype) => {
  const bytes = readSample(`image.${subtype}`);
  const content = [createImage(bytes, `image/${subtype}`)];
  expect(await sanitizeMedia(content, CLAUDE)).toBe(content);
  expect(await sanitizeMedia([createImage(bytes, "image/tiff")], CLAUDE)).toEqual(content);
  expect(await sanitizeMedia([createDocument(bytes)], CLAUDE)).toEqual(content);
});

test.each(["image.png", "image.jpeg", "image.gif", "image.webp", "libreoffice.pdf"])(
  "any truncation of %s is replaced with a note",
  async (name) => {
    const bytes = readSample(name);
    const property = fc.asyncProperty(fc.nat(bytes.length - 3), async (length) => {
      expect(await sanitizeMedia([createImage(bytes.subarray(0, length))], CLAUDE)).toMatch(/omitted because/);
    });
    await fc.assert(property, { seed: 1 });
  },
);

test("a data URL and wrapped base64 are normalized", async () => {
  const image = createImage(readSample("image.png"));
  const data = `data:image/png;base64,${image.data.replace(/.{76}/g, "$&\r\n")}`;
  expect(await sanitizeMedia([{ ...image, data }], CLAUDE)).toEqual([image]);
});

test("image URLs and text documents are unchanged", async () => {
  const content = [
    { type: "image", url: "https://example.com/a.png" },
    createDocument(Buffer.from("%PDF-1.4"), "text/plain"),
  ];
  expect(await sanitizeMedia(content, CLAUDE)).toBe(content);
});

test.each([
  ["a wide image", createImage(readSample("wide.png")), CLAUDE, /8001 pixels.*8000/],
  ["a large image", createImage(Buffer.concat([readSample("image.png"), Buffer.alloc(4e6)])), CLAUDE, /bytes/],
  ["an animated GIF", createImage(readSample("animated.gif"), "image/gif"), OPENAI, /animated/],
  ["an encrypted PDF", createDocument(readSample("owner-password.pdf")), CLAUDE, /encrypted/],
  [
    "a long PDF",
    createDocument(createBlankPdf(101)),
    { vendor: "openrouter", model: "anthropic/claude-haiku-4.5" },
    /101 pages/,
  ],
  ["audio", createDocument(Buffer.from([1, 0, 0, 255]), "audio/wav"), OPENAI, /audio\/wav/],
])("%s is omitted only for a model that rejects it", async (_, block, target, reason) => {
  expect(await sanitizeMedia([block], target)).toMatch(reason);
  expect(await sanitizeMedia([block], GEMINI)).toEqual([block]);
});

test.each([
  ["libreoffice.pdf", 1],
  ["scan.pdf", 1],
  ["reportlab.pdf", 4],
  ["object-streams.pdf", 4],
])("countPdfPages(%s) is %d", (name, pageCount) => {
  expect(countPdfPages(readSample(name))).toBe(pageCount);
});

test.each([
  ["/Encrypt 5 0 R", true],
  ["/Encrypt\n5 0 R", true],
  ["/Encrypt<</V 4/EncryptMetadata false>>", true],
  ["(/Encrypt is a key)", false],
])("isEncryptedPdf(%j) is %s", (source, expected) => {
  expect(isEncryptedPdf(Buffer.from(source))).toBe(expected);
});

test("a PDF is estimated by its page count, and a text document like its text", () => {
  const pageTokens = estimateBlockTokens(createDocument(createBlankPdf(1)));
  expect(estimateBlockTokens(createDocument(readSample("libreoffice.pdf")))).toBe(pageTokens);
  expect(estimateBlockTokens(createDocument(createBlankPdf(30)))).toBe(30 * pageTokens);
  const text = "Größe ".repeat(1000);
  const textTokens = estimateBlockTokens({ type: "text", text });
  expect(estimateBlockTokens(createDocument(Buffer.from(text), "text/csv"))).toBe(textTokens);
});
