import { spawnSync } from "node:child_process";
import { expect, test } from "vitest";

// A line under `@ts-expect-error` that compiles is an error too.
test("the type tests and the examples compile strictly", { timeout: 300_000 }, () => {
  const args = ["node_modules/typescript/bin/tsc", "--project", "test/types", "--listFiles"];
  const { stdout, stderr, status } = spawnSync(process.execPath, args, { encoding: "utf8" });
  expect(stdout.match(/.*error TS.*(\n .*)*/g) ?? []).toEqual([]);
  expect(status, stderr).toBe(0);
  expect(stdout).toMatch(/test\/types\/graph\.ts/);
  expect(stdout).toMatch(/examples\/extract\.ts/);
});
