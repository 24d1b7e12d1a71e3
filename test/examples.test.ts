import { execFile } from "node:child_process";
import { readdirSync } from "node:fs";
import { resolve } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";

const exampleNames = readdirSync("examples").filter((name) => /\.m?[jt]s$/.test(name));

// Each example checks its own results with `assert`, and must print something. These lines are checked as well.
const EXPECTED_OUTPUT = {
  "batch.ts": /0041 goes to billing\n0042 goes to shipping\n0043 goes to support\n0044 goes to billing/,
  "agent.ts": /overloaded.*The Library is yours\.\nEnded with: answer/s,
  "chat-endpoint.ts": /Falling back.*Customer 2: You have ordered: lamp, rug\..*The client left/s,
  "deep-research.ts": /\[1\] Grep .*## What was the fix for each incident\?/s,
  "extract.ts": /Still owed: EUR 25\.50/,
  "review-loop.ts": /Round 2: approved.*Replace --out with --output\..*flowchart/s,
  "testing.mjs": /answered 2 requests on the anthropic wire/,
  "tools.ts": /b does not say "12 patients".*Still missing: b.*Twelve patients/s,
  "tracing.ts": /^invoke_agent .*\n {2}execute_tool translator\n {4}invoke_agent .*\n {6}chat /s,
};

test("every expected output belongs to an example", () => {
  expect(exampleNames).toEqual(expect.arrayContaining(Object.keys(EXPECTED_OUTPUT)));
});

test.concurrent.each(exampleNames)("examples/%s runs offline", { timeout: 180_000 }, async (name) => {
  const file = resolve("examples", name);
  const args = name.endsWith("ts") ? ["node_modules/jiti/lib/jiti-cli.mjs", file] : [file];
  const { stdout, stderr } = await promisify(execFile)(process.execPath, args, {
    env: { ...process.env, JITI_FS_CACHE: "false" },
    timeout: 170_000,
  });
  expect(stdout).toMatch(EXPECTED_OUTPUT[name] ?? /\S/);
  expect(stderr).not.toMatch(/Warning/);
});
