import { symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { countLineFeeds } from "../../src/workspace/line-terminator.ts";
import { createTempDirectory } from "../support/files.ts";
import { createFileTools, encodeUtf16 } from "./support.ts";

const grepContent = (content, pattern, options) =>
  createFileTools(createTempDirectory({ f: content })).grep(pattern, options);

const { grep } = createFileTools(
  createTempDirectory({
    "b.md": "hit\nmiss\nHIT hit",
    "a/deep/c.ts": "hit",
    "a/d.ts": "hit",
    ".hidden": "hit",
    ".git/HEAD": "hit",
    "data.bin": "hit\0",
  }),
);

test("returns lines in path order, and skips hidden and binary files", async () => {
  expect((await grep("hit")).split("\n")).toEqual([
    "a/d.ts:1:hit",
    "a/deep/c.ts:1:hit",
    "b.md:1:hit",
    "b.md:3:HIT hit",
  ]);
  expect(await grep("hit", { path: "data.bin" })).toBe("No matches found\n[Skipped binary files: data.bin]");
});

test.each([
  [{ path: "a/d.ts" }, ["a/d.ts"]],
  [{ glob: "*.ts" }, ["a/d.ts", "a/deep/c.ts"]],
  [{ glob: "!*.{ts,bin}" }, ["b.md"]],
  [{ glob: "a/*.ts" }, ["a/d.ts"]],
  [{ glob: "./a/*.ts" }, ["a/d.ts"]],
  [{ glob: "a/deep/" }, ["a/deep/c.ts"]],
  [{ path: "a", glob: "deep/*" }, ["a/deep/c.ts"]],
  [{ path: "a", glob: "a/deep/*" }, ["a/deep/c.ts"]],
  [{ path: ".git" }, [".git/HEAD"]],
  [{ glob: ".hid*" }, [".hidden"]],
])("%j selects files", async (options, files) => {
  expect(await grep("^hit$", options)).toBe(files.map((file) => `${file}:1:hit`).join("\n"));
});

const TEXT = "one\n\nthé 😀\nend";
test.each([
  ["LF", TEXT],
  ["a final line break", `${TEXT}\n`],
  ["a BOM and CRLF", `\ufeff${TEXT.replaceAll("\n", "\r\n")}\r\n`],
  ["UTF-16LE", encodeUtf16(TEXT.replaceAll("\n", "\r\n"))],
  ["UTF-16BE", encodeUtf16(TEXT).swap16()],
])("a file with %s gives the same lines", async (_, content) => {
  expect(await grepContent(content, "^(one|thé .|end|)$")).toBe("f:1:one\nf:2:\nf:3:thé 😀\nf:4:end");
  expect(await grepContent(content, "one\\s")).toBe("No matches found");
});

test.each([
  ["(?i)CAFÉ", "café"],
  ["\\bcafé\\b", "un café noir"],
  ["(optional\\b.)?end", "the end"],
  ["^\\w+$", "naïve"],
  ["^[\\w-.]+$", "a-é.b"],
  ["^[[:upper:]][[:digit:]]$", "A1"],
  ['a\\-b\\:\\ \\"', 'a-b: "'],
  ["main\\(\\) {", "main() {"],
  ["(?P<twice>a)\\k<twice>]", "aa]"],
  ["\\p{Script=Han}", "漢"],
  ["end\\n?", "end"],
])("%s matches %s", async (pattern, line) => {
  expect(await grepContent(`?\n${line}\n`, pattern)).toBe(`f:2:${line}`);
});

test("an invalid pattern is an error, not an empty result", async () => {
  for (const pattern of ["foo(", "*.ts", "end\\z", "[[:nope:]]", "a)(b"]) {
    expect(await grep(pattern)).toMatch(/^ERROR Invalid regular expression/);
  }
  expect(await grep("hit\\nmiss")).toMatch(/^ERROR .*one line at a time/);
  expect(await grep("hit", { path: "missing" })).toBe("ERROR missing does not exist");
});

const expandWordEscapes = (pattern) =>
  pattern
    .replaceAll("\\b", "(?:(?<=\\w)(?!\\w)|(?<!\\w)(?=\\w))")
    .replaceAll("\\w", "[\\wéÉ漢]")
    .replaceAll("\\W", "[^\\wéÉ漢]");

test("returns the same matches as a per-line RegExp test", async () => {
  const atoms = [
    "a",
    "b",
    "B",
    "é",
    "É",
    "漢",
    "😀",
    "1",
    " ",
    ".",
    "\\.",
    "\\d",
    "\\s",
    "\\S",
    "\\w",
    "\\W",
    "[ab]",
    "[^a]",
    "[a-é]",
  ];
  const quantifier = fc.constantFrom("", "", "", "", "*", "+", "?", "{2}", "{1,2}", "{0,1}", "{2,}", "+?");
  const joinParts = (parts) => parts.join("");
  const generatePatterns = (...terms) => {
    const atom = fc.tuple(fc.constantFrom(...atoms), quantifier).map(joinParts);
    const term = fc.oneof(atom, atom, atom, fc.constantFrom("^", "$", "\\b"), ...terms);
    const sequence = fc.array(term, { minLength: 1, maxLength: 4 }).map(joinParts);
    return fc.array(sequence, { minLength: 1, maxLength: 2 }).map((options) => options.join("|"));
  };
  const generateGroups = (openers, suffix) =>
    fc.tuple(fc.constantFrom(...openers), generatePatterns(), fc.constant(")"), suffix).map(joinParts);
  const patterns = generatePatterns(
    generateGroups(["(", "(?:"], quantifier),
    generateGroups(["(?=", "(?!", "(?<=", "(?<!"], fc.constant("")),
  );

  const line = fc.string({ unit: fc.constantFrom(..."aabbBéÉ漢😀1 ."), maxLength: 7 });
  const lines = fc.sample(line, { seed: 1, numRuns: 300 });
  const { grep } = createFileTools(
    createTempDirectory({ f: lines.map((line, index) => line + (index % 2 ? "\r\n" : "\n")).join("") }),
  );
  const property = fc.asyncProperty(patterns, fc.boolean(), async (pattern, ignoreCase) => {
    const referenceRegExp = new RegExp(expandWordEscapes(pattern), ignoreCase ? "iu" : "u");
    const expectedOutput = lines.flatMap((line, index) => (referenceRegExp.test(line) ? `f:${index + 1}:${line}` : []));
    expect(await grep(pattern, { "-i": ignoreCase })).toBe(expectedOutput.join("\n") || "No matches found");
  });
  await fc.assert(property, { seed: 1, numRuns: 500 });
});

test("line numbers are correct in a file that exceeds the scan buffer", async () => {
  const lines = Array.from({ length: 300_000 }, (_, index) => `é😀 line ${index + 1}`);
  const expectedOutput = lines.flatMap((line, index) => (line.endsWith("7777") ? `f:${index + 1}:${line}` : []));
  for (const content of [lines.join("\r\n"), encodeUtf16(lines.join("\n"))]) {
    expect(await grepContent(content, "^é😀 line \\d*7777$")).toBe(expectedOutput.join("\n"));
  }
});

test("countLineFeeds agrees with a per-byte count at any alignment", () => {
  const byte = fc.constantFrom(0x0a, 0x0b, 0x8a, 0x09, 0x00, 0xff);
  const property = fc.property(fc.array(byte), fc.nat(3), (values, offset) => {
    const bytes = Uint8Array.from(values).subarray(offset);
    expect(countLineFeeds(bytes)).toBe(bytes.filter((value) => value === 0x0a).length);
  });
  fc.assert(property, { seed: 1 });
});

test("a long line is truncated around its match, at code point boundaries", async () => {
  const line = `${"😀".repeat(5000)}-needle${"😀".repeat(5000)}`;
  for (const pattern of ["needle", ".*needle.*"]) {
    expect(await grepContent(line, pattern)).toMatch(/^f:1:\[…\]😀{49}-needle😀{147}\[…\]$/u);
  }
});

test("a line over 4 MiB is searched in segments, whose boundaries are not line ends", async () => {
  const cwd = createTempDirectory();
  const { grep } = createFileTools(cwd);
  const writeLine = (line) => writeFileSync(join(cwd, "f"), `first\n${line}\nlast x\n`);
  const findMatches = async (pattern) => (await grep(pattern)).match(/^f:\d+/gm);

  writeLine(`<${"x".repeat(10_000_000)}>`);
  expect(await findMatches("x")).toEqual(["f:2", "f:3"]);
  expect(await findMatches("^x|x$")).toEqual(["f:3"]);
  expect(await findMatches("^<")).toEqual(["f:2"]);
  expect(await findMatches(">$")).toEqual(["f:2"]);
  expect(await grep("<x*>")).toMatch(/searched in segments/);

  for (const offset of [-3, 65_536 - 6 - 3, 65_536 - 6 - 30]) {
    writeLine(`${"x".repeat(4 * 2 ** 20 + offset)}needle${"x".repeat(200_000)}`);
    expect(await findMatches("needle")).toEqual(["f:2"]);
  }
});

test("adds a truncation note only when a limit is exceeded", async () => {
  expect((await grepContent("a\n".repeat(500), "a")).split("\n")).toHaveLength(500);
  expect(await grepContent("a\n".repeat(501), "a")).toMatch(/f:500:a\n\[Cut at the limit/);
  const multibyteResult = await grepContent(`${"漢".repeat(300)}\n`.repeat(100), "漢");
  expect(multibyteResult).toMatch(/漢\n\[Cut at the limit/);
  expect(Buffer.byteLength(multibyteResult)).toBeLessThanOrEqual(32 * 1024);
});

test.each([
  [{ output_mode: "files_with_matches" }, "a/d.ts\na/deep/c.ts\nb.md"],
  [{ output_mode: "count", "-C": 2 }, "a/d.ts:1\na/deep/c.ts:1\nb.md:2"],
  [{ type: "typescript" }, "a/d.ts:1:hit\na/deep/c.ts:1:hit"],
  [{ type: "md", "-n": false, head_limit: 0 }, "b.md:hit\nb.md:HIT hit"],
  [{ type: "md", "-A": 1 }, "b.md:1:hit\nb.md-2-miss\nb.md:3:HIT hit"],
  [{ head_limit: 1 }, "a/d.ts:1:hit\n[Cut at the limit: only the first 1 are shown. Narrow the search for more.]"],
])("honours %j", async (options, expectedOutput) => {
  expect(await grep("hit", options)).toBe(expectedOutput);
});

test("context lines equal those of a per-line reference, across block boundaries", async () => {
  const cwd = createTempDirectory();
  const { grep } = createFileTools(cwd);
  // A block holds about 16 of these lines.
  const padding = ".".repeat(4000);
  const contextCount = fc.constantFrom(0, 1, 2, 20);
  const matchFlags = fc.array(fc.constantFrom(true, ...Array(9).fill(false)), { minLength: 30, maxLength: 60 });
  const property = fc.asyncProperty(matchFlags, contextCount, contextCount, async (flags, beforeCount, afterCount) => {
    const lines = flags.map((isMatch, index) => `${isMatch ? "hit" : "a hit"} é${index}`);
    writeFileSync(join(cwd, "f"), lines.map((line) => line + padding).join("\r\n"));
    const expectedOutput = lines.flatMap((line, index) => {
      const isReported = flags.slice(Math.max(index - afterCount, 0), index + beforeCount + 1).includes(true);
      const separator = flags[index] ? ":" : "-";
      return isReported ? `f${separator}${index + 1}${separator}${line}` : [];
    });
    const result = await grep("^hit", { "-B": beforeCount, "-A": afterCount });
    expect(result.replace(/\.+\[…\]/g, "")).toBe(expectedOutput.join("\n") || "No matches found");
  });
  await fc.assert(property, { seed: 1, numRuns: 100 });
});

test("an empty result names what was skipped", async () => {
  const cwd = createTempDirectory({ ".github/ci.yml": "hit", "lib/a.txt": "miss" });
  symlinkSync("lib", join(cwd, "alias"));
  const { grep } = createFileTools(cwd);
  expect(await grep("hit")).toMatch(/^No matches found\n.*hidden.*: \.github\]\n.*linked directories.*: alias\]$/);
  expect(await grep("miss", { glob: "*.py" })).toContain("[The glob selected no file]");
  expect(await grep("miss", { type: "rust" })).toContain("[The type selected no file]");
  expect(await grep("miss")).toBe("lib/a.txt:1:miss");
});

test("names a file that is not UTF-8, with or without other matches", async () => {
  const { grep } = createFileTools(
    createTempDirectory({ "new.txt": "Größe", "old.txt": Buffer.from("Größe Maß", "latin1") }),
  );
  expect(await grep("Maß")).toMatch(/^No matches found\n\[Not UTF-8.*: old.txt\]$/);
  expect(await grep("Größe")).toMatch(/^new.txt:1:Größe\n\[Not UTF-8.*: old.txt\]$/);
});
