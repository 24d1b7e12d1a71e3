import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { installBuild } from "../harnesses/install-build.ts";
import { createTempDirectory } from "../support/files.ts";

const PROGRAM = `import { connectMcp } from "./dist/index.js";
await connectMcp({ command: process.execPath }).catch((error) => console.log(String(error)));`;
const MANIFEST_PATH = "node_modules/@modelcontextprotocol/client/package.json";

test.each([
  ["missing", {}, "not installed"],
  ["too old", { [MANIFEST_PATH]: '{"version":"2.0.0"}' }, "2.0.0 is installed"],
  ["too new", { [MANIFEST_PATH]: '{"version":"3.0.0"}' }, "3.0.0 is installed"],
])("when the MCP client is %s, the error has the install command", async (_, files, expectedCause) => {
  const cwd = createTempDirectory({ "package.json": readFileSync("package.json"), "main.js": PROGRAM, ...files });
  installBuild(cwd);
  const { stdout } = await promisify(execFile)(process.execPath, ["main.js"], { cwd, env: {} });
  expect(stdout).toMatch(/^ConfigurationError: .*Run: npm install @modelcontextprotocol\/client@2$/m);
  expect(stdout).toContain(expectedCause);
});
