import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { afterAll, vi } from "vitest";

// Hides the developer's keys, proxies and settings from tests, and gives each file its own temporary directory.
const RETAINED_VARIABLES = /^(PATH|LANG|CI|SystemRoot|NODE_ENV|VITEST.*|TEST_.*)$/;
const rootDirectory = mkdtempSync(join(tmpdir(), "ah-"));
for (const name of Object.keys(process.env)) if (!RETAINED_VARIABLES.test(name)) delete process.env[name];
process.env.HOME = mkdtempSync(join(rootDirectory, "home-"));
process.env.TMPDIR = mkdtempSync(join(rootDirectory, "tmp-"));
process.env.TEST_SCRATCH = rootDirectory;

afterAll(() => {
  rmSync(rootDirectory, { recursive: true, force: true });
  // The next file may run in this process.
  vi.useRealTimers().unstubAllEnvs().restoreAllMocks();
  process.env.TMPDIR = dirname(rootDirectory);
});
