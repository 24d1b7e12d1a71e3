import { expect, test } from "vitest";
import { createTempDirectory } from "../support/files.ts";
import { createFileTools } from "./support.ts";

const lines = Array.from({ length: 20_000 }, (_, index) => `row ${index + 1}`);

test.each([
  ["UTF-8", Buffer.from(lines.join("\r"))],
  ["UTF-16", Buffer.from(`\ufeff${lines.join("\r")}`, "utf16le")],
])("Grep and Read number the lines of a %s file with CR line endings alike", async (_, content) => {
  const { grep, read } = createFileTools(createTempDirectory({ f: content }));
  expect(await grep("^row (2|19000)$")).toBe("f:2:row 2\nf:19000:row 19000");
  expect(await read("f", { offset: 19_000, limit: 1 })).toMatch(/^row 19000\r\n.*offset=19001/s);
});

test("a CR in a file with LF line endings starts no line", async () => {
  const { grep } = createFileTools(createTempDirectory({ f: "10%\r100%\ndone\n" }));
  expect(await grep("^done")).toBe("f:2:done");
});
