import { execFile } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import * as main from "anyharness";
import { startModelServer } from "anyharness/testing";
import * as workflows from "anyharness/workflows";
import { expect, test } from "vitest";
import { createTempDirectory } from "../support/files.ts";
import { bundleApplication, createProject } from "./project.ts";

const runNode = (path, options) => promisify(execFile)(process.execPath, [path], options);

const WORKSPACE_FILES = {
  "workspace/.gitignore": "ignored.txt\n",
  "workspace/ignored.txt": "needle\n",
  "workspace/notes.txt": "a needle here\n",
  "workspace/report.docx": readFileSync("test/fixtures/documents/pandoc.docx"),
  "workspace/report.pdf": readFileSync("test/fixtures/documents/reportlab.pdf"),
};

const BUILTIN_CALLS = [
  { name: "Glob", arguments: { pattern: "*.txt" } },
  { name: "Grep", arguments: { pattern: "ne+dle", glob: "*.txt" } },
  { name: "Read", arguments: { file_path: "report.docx" } },
  { name: "Read", arguments: { file_path: "report.pdf" } },
];

test.each(["esm", "cjs"])(
  "a native-harness application runs from an %s bundle, with no optional peer",
  async (format) => {
    const project = createProject({ "application.mjs": readFileSync("test/package/application.mjs") });
    const bundlePath = await bundleApplication(join(project, "application.mjs"), format);
    const createSubmitReply = (day) => ({ toolCalls: [{ name: "submit", arguments: { day } }] });
    await using server = await startModelServer([
      { toolCalls: BUILTIN_CALLS },
      createSubmitReply("tomorrow"),
      createSubmitReply("2026-02-03"),
    ]);
    const cwd = createTempDirectory(WORKSPACE_FILES);
    const { stdout, stderr } = await runNode(bundlePath, { cwd, env: server.env });

    expect(stderr).toBe("");
    const { submitted, peerErrors, graphType } = JSON.parse(stdout);
    expect([submitted, graphType]).toEqual([{ day: "2026-02-03" }, "function"]);
    const results = server.requests[1].messages.filter(({ role }) => role === "tool").map(({ content }) => content);
    expect(results[0]).toMatch(/^notes\.txt/);
    expect(results[1]).toMatch(/^notes\.txt:1:a needle here/);
    expect(JSON.stringify(results[2])).toContain("Payment is due in 30 days");
    expect(JSON.stringify(results[3])).toContain("Example Ltd");
    expect(peerErrors).toEqual(
      ["@openai/agents", "@modelcontextprotocol/client", "pg"].map((name) =>
        expect.stringMatching(`^ConfigurationError: .*npm install ${name}`),
      ),
    );
  },
);

test("an installed peer is part of the bundle", async () => {
  const program = `import { connectMcp } from "anyharness";
    connectMcp({ command: process.execPath, args: [process.env.SERVER_PATH] }).then((mcp) => {
      console.log(mcp.tools.length);
      return mcp.close();
    });`;
  const project = createProject({ "app.mjs": program }, ["@modelcontextprotocol/client"]);
  const bundlePath = await bundleApplication(join(project, "app.mjs"), "cjs");
  const env = { SERVER_PATH: resolve("test/mcp/modern-server.mjs") };
  expect(Number((await runNode(bundlePath, { env })).stdout)).toBeGreaterThan(0);
});

test.each(["dist", "an ESM bundle"])("requests from %s go through a proxy", async (source) => {
  // Loopback addresses bypass the proxy, so the model has a reserved name, which the program is unable to look up.
  const program = `import { createLLM } from "anyharness";
    process.getBuiltinModule("node:dns").lookup = () => { throw new Error("The proxy was bypassed"); };
    console.log((await createLLM("openai/gpt-5").generate([{ role: "user", content: "Hi" }])).content);`;
  const programPath = join(createProject({ "app.mjs": program }), "app.mjs");
  const path = source === "dist" ? programPath : await bundleApplication(programPath, "esm");
  await using proxy = await startModelServer(["Through the proxy"]);
  const env = { ...proxy.env, HTTP_PROXY: proxy.url, OPENAI_BASE_URL: "http://model.test/openai/v1" };
  expect((await runNode(path, { env })).stdout).toBe("Through the proxy\n");
});

test("no module in dist calls esbuild's require helper, which throws in an ES module", () => {
  const names = readdirSync("dist", { recursive: true }).filter((name) => name.endsWith(".js"));
  const calls = names.flatMap(
    (name) => readFileSync(join("dist", name), "utf8").match(/\b__require\("[^"]+"\)/g) ?? [],
  );
  // The package debug tolerates the absence of supports-color.
  expect(calls.filter((call) => !call.includes("supports-color"))).toEqual([]);
});

test("instanceof recognises the errors of another, minified copy of the package", async () => {
  const project = createProject({ "copy.mjs": 'export * from "anyharness"; export * from "anyharness/workflows";' });
  const bundlePath = await bundleApplication(join(project, "copy.mjs"), "esm", { minify: true });
  // `require` bypasses Vitest's transform, which takes seconds for a bundle.
  const copy = createRequire(import.meta.url)(bundlePath);
  const errorClasses = Object.entries({ ...main, ...workflows }).filter(([name]) => /^[A-Z]\w+Error$/.test(name));
  expect(errorClasses.length).toBeGreaterThanOrEqual(9);

  for (const [name, errorClass] of errorClasses) {
    expect(copy[name]).not.toBe(errorClass);
    const foreignError = Object.create(copy[name].prototype);
    const matchedNames = errorClasses.filter(([, candidate]) => foreignError instanceof candidate);
    const expectedNames = errorClasses.filter(
      ([, candidate]) => candidate === errorClass || Object.prototype.isPrototypeOf.call(candidate, errorClass),
    );
    expect(matchedNames).toEqual(expectedNames);
  }
});

test("instanceof is false for other values, and exact for a user's subclass", () => {
  class UserError extends main.ConfigurationError {}
  for (const value of [undefined, null, "text", new Error("other")]) {
    expect(value instanceof main.ConfigurationError).toBe(false);
  }
  expect(new UserError() instanceof UserError).toBe(true);
  expect(new UserError() instanceof main.ConfigurationError).toBe(true);
  expect(new main.ConfigurationError() instanceof UserError).toBe(false);
});
