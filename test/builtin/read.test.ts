import { execFileSync } from "node:child_process";
import { closeSync, openSync, truncateSync, writeFileSync, writeSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { createTempDirectory, PNG } from "../support/files.ts";
import { createFileTools, encodeUtf16 } from "./support.ts";

const cwd = createTempDirectory({
  "long.txt": "x".repeat(100_000),
  "wide.txt": "a😀b",
  "empty.txt": "",
  "bom.txt": "\ufeffone\r\ntwo\r\n",
  "only-bom.txt": "\ufeff",
  "latin1.txt": Buffer.from("caf\xe9 au lait", "latin1"),
  "program.bin": Buffer.from([0x7f, 0x45, 0x4c, 0x46, 0, 1]),
  "misnamed.jpg": Buffer.from(PNG, "base64"),
  "huge.png": Buffer.from(PNG, "base64"),
  "a.jpg": Buffer.from("ffd8ffe000104a464946", "hex"),
  "a.gif": "GIF89a\x01\0\x01\0",
  "a.webp": "RIFF\n\0\0\0WEBPVP8 ",
  "text.png": "not an image",
});
const { read, grep } = createFileTools(cwd);

function parsePage(page) {
  const [, text, nextOffset] = /^(.*?)(?:\n\n\[Page cut[^\n]*byte_offset=(\d+))?$/s.exec(page);
  return { text, next: nextOffset && Number(nextOffset) };
}

async function readInPages(bytes, max_bytes) {
  writeFileSync(join(cwd, "paged"), bytes);
  let joinedText = "";
  for (let page = { next: 0 }; page.next !== undefined; joinedText += page.text) {
    page = parsePage(await read("paged", { byte_offset: page.next, max_bytes }));
    expect(page.text.isWellFormed()).toBe(true);
  }
  return joinedText;
}

test("a page is 8 KiB by default and 32 KiB at most", async () => {
  expect(parsePage(await read("long.txt"))).toEqual({ text: "x".repeat(8192), next: 8192 });
  expect(parsePage(await read("long.txt", { max_bytes: 0, byte_offset: 1 })).next).toBe(8193);
  expect(parsePage(await read("long.txt", { max_bytes: 1e9 })).next).toBe(32768);
  expect(await read("long.txt", { byte_offset: 100_000 - 8192 })).toBe("x".repeat(8192));
});

test("concatenated pages equal the whole file, in each encoding", async () => {
  const text = fc.string({ unit: fc.constantFrom("a", "é", "漢", "😀", "\r\n", "\ufeff"), maxLength: 20 });
  const encodeText = fc.constantFrom(
    (text) => Buffer.from(text),
    (text) => Buffer.from(`\ufeff${text}`),
    encodeUtf16,
    (text) => encodeUtf16(text).swap16(),
  );
  const property = fc.asyncProperty(
    text,
    encodeText,
    fc.integer({ min: 1, max: 13 }),
    async (text, encodeText, pageBytes) => {
      expect(await readInPages(encodeText(`>${text}`), pageBytes)).toBe(`>${text}`);
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 150 });
});

test("concatenated pages of invalid UTF-8 equal the result of decoding the entire file", async () => {
  const bytes = fc.array(fc.constantFrom(0x41, 0x80, 0x9f, 0xbf, 0xc3, 0xe2, 0xf0, 0xff), { maxLength: 20 });
  const property = fc.asyncProperty(bytes, fc.integer({ min: 1, max: 9 }), async (bytes, pageBytes) => {
    const file = Buffer.from([0x41, ...bytes]);
    expect(await readInPages(file, pageBytes)).toBe(file.toString());
  });
  await fc.assert(property, { seed: 1, numRuns: 150 });
});

test("an offset inside a character starts with that character", async () => {
  for (const byte_offset of [1, 2, 3, 4]) expect(await read("wide.txt", { byte_offset })).toBe("😀b");
});

test("the end of a file and an empty file are reported as such", async () => {
  expect(await read("wide.txt", { byte_offset: 6 })).toBe("(end of file)");
  expect(await read("wide.txt", { byte_offset: 7 })).toMatch(/^ERROR .*past the end.* 6 bytes/);
  expect(await read("empty.txt")).toBe("(empty file)");
  expect(await read("only-bom.txt")).toBe("(empty file)");
});

test("a BOM is dropped, line breaks are kept, and an invalid byte becomes U+FFFD", async () => {
  expect(await read("bom.txt")).toBe("one\r\ntwo\r\n");
  expect(await read("latin1.txt")).toBe("caf\ufffd au lait");
});

test("reads the last page of a 5 GB file", async () => {
  const descriptor = openSync(join(cwd, "sparse.log"), "w");
  writeSync(descriptor, "start\n".repeat(2000));
  writeSync(descriptor, "the end", 5e9);
  closeSync(descriptor);
  expect(await read("sparse.log", { byte_offset: 5e9 })).toBe("the end");
});

test("detects an image by its signature, not its extension", async () => {
  expect(await read("misnamed.jpg")).toEqual([{ type: "image", mediaType: "image/png", data: PNG }]);
  expect(await read("text.png")).toBe("not an image");
  expect(await read("a.jpg")).toMatchObject([{ mediaType: "image/jpeg" }]);
  expect(await read("a.gif")).toMatchObject([{ mediaType: "image/gif" }]);
  expect(await read("a.webp")).toMatchObject([{ mediaType: "image/webp" }]);
  truncateSync(join(cwd, "huge.png"), 20 * 2 ** 20 + 1);
  expect(await read("huge.png")).toMatch(/^ERROR .*20 MiB/);
});

test("the error for an unreadable path names the cause", async () => {
  execFileSync("mkfifo", [join(cwd, "pipe")]);
  expect(await read("pipe")).toMatch(/^ERROR .*not a regular file/);
  expect(await grep(".", { path: "pipe" })).toMatch(/^ERROR .*not a regular file/);
  expect(await grep(".", { glob: "pipe" })).toBe("No matches found\n[The glob selected no file]");
  expect(await read("program.bin")).toMatch(/^ERROR .*binary/);
  expect(await read(".")).toMatch(/^ERROR .*directory/);
  expect(await read("missing.txt")).toBe("ERROR missing.txt does not exist");
  expect(await read("wide.txt", { byte_offset: -1 })).toMatch(/^ERROR .*byte_offset/s);
  expect(await read("wide.txt", { line: 3 })).toMatch(/^ERROR .*line/s);
});

test("offset and limit select lines, in each encoding", async () => {
  // U+0A0A and U+0100 place the bytes of a UTF-16 line break at an odd offset.
  const text = "one\r\n\u0100\u0a0a\u0100\nthree\nfour";
  for (const content of [text, `\ufeff${text}`, encodeUtf16(text), encodeUtf16(text).swap16()]) {
    const { read } = createFileTools(createTempDirectory({ f: content }));
    expect(await read("f", { offset: 0, limit: 1 })).toMatch(/^one\r\n\n\n\[Page cut.* offset=2$/);
    expect(await read("f", { offset: 3, limit: 1 })).toMatch(/^three\n\n\n\[Page cut.* offset=4$/);
    expect(await read("f", { offset: 3, limit: 2 })).toBe("three\nfour");
    expect(await read("f", { offset: 4 })).toBe("four");
    expect(await read("f", { offset: 5 })).toBe("ERROR offset 5 is past the end of the file, which has 4 lines");
    expect(await read("f", { offset: 2, byte_offset: 3 })).toMatch(/^ERROR Pass either offset or byte_offset/);
  }
});

test("a line range larger than a page continues at the next line, or inside an overlong line", async () => {
  const lines = Array.from({ length: 200_000 }, (_, index) => `${index + 1}`.padStart(15));
  const { read } = createFileTools(createTempDirectory({ f: lines.join("\n"), wide: `a\n${"x".repeat(9000)}` }));
  const page = await read("f", { offset: 150_000, limit: 5000 });
  expect(page.split("\n\n\n")).toEqual([
    lines.slice(149_999, 152_047).join("\n"),
    expect.stringMatching(/ offset=152048$/),
  ]);
  expect(await read("wide", { offset: 2 })).toMatch(/ byte_offset=8194$/);
});

test.each([
  ["a\u00a0b.txt", "a b.txt"],
  ["re\u0301sume\u0301/cv.txt", "r\u00e9sum\u00e9/cv.txt"],
  ["Ann\u2019s \u2013 plan.txt", "Ann's - plan.txt"],
])("the error for a missing path names the lookalike %s", async (actualPath, requestedPath) => {
  const { read } = createFileTools(createTempDirectory({ [actualPath]: "content" }));
  const result = await read(requestedPath);
  // APFS itself ignores the normalization form.
  if (process.platform === "darwin" && result === "content") return;
  expect(result).toContain(`does not exist. A similar path exists: ${actualPath}`);
  expect(await read(JSON.parse(/in JSON: (".*")/.exec(result)[1]))).toBe("content");
});
