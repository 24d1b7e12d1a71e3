import { resolve } from "node:path";
import { expect, test } from "vitest";
import { runCli } from "../cli/cli.ts";
import { createTempDirectory } from "../support/files.ts";
import { getSamplePath } from "./support.ts";

test("batch --prompt-file fills placeholders from a LibreOffice workbook", async () => {
  const cwd = createTempDirectory({ "prompt.md": "{{id}} in {{zip}} on {{date}}", "schema.json": '{"type":"object"}' });
  const flags = ["--prompt-file", "prompt.md", "--schema", "schema.json", "--model", "groq/text", "--out", "out"];
  const itemsPath = resolve(getSamplePath("libreoffice.xlsx"));
  const { code, stdout } = await runCli(["batch", itemsPath, ...flags, "--dry-run"], { cwd });
  expect([code, stdout]).toEqual([0, expect.stringContaining("00123 in 00501 on 2024-02-29")]);
});
