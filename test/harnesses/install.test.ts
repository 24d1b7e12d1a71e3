import { execFile } from "node:child_process";
import { cpSync, existsSync, mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { createSubmitReply } from "../conformance/suite.ts";
import { createTempDirectory } from "../support/files.ts";
import { bindHarness } from "./fixture.ts";
import { installBuild } from "./install-build.ts";

const manifest = JSON.parse(readFileSync("package.json", "utf8"));
const CLAUDE_SDK = "@anthropic-ai/claude-agent-sdk";
const DEEPSEEK_PACKAGES = Object.keys(manifest.peerDependencies).filter((name) => name.startsWith("@deepseek-ai/"));
const getInstalledVersion = (name) => JSON.parse(readFileSync(`node_modules/${name}/package.json`, "utf8")).version;

const INSTALL_COMMANDS = {
  claude: `npm install ${CLAUDE_SDK}@0.3 @modelcontextprotocol/sdk@1 zod@4`,
  openai: "npm install @openai/agents@0.20 zod@4",
  deepseek: `npm install ${DEEPSEEK_PACKAGES.map((name) => `${name}@${name.endsWith("/cordis") ? "4" : getInstalledVersion(name)}`).join(" ")}`,
};

const PROGRAM = `
import { configureLogging, runAgent, tool } from "./dist/index.js";
configureLogging({ level: "silent" });
const submit = tool({ name: "submit", description: "Submit.", input: { type: "object" }, run: () => "accepted" });
const harness = process.argv[2];
const model = process.env.MODEL ?? (harness === "claude" ? "claude-sonnet-5" : "deepseek/deepseek-flash");
await runAgent({ prompt: "Go.", tools: [submit], submitTool: submit, harness, model }).then(
  ({ submitted }) => console.log(submitted.answer),
  (error) => console.log(String(error)),
);`;

/** Runs the built package in a project that has only its dependencies, the given packages and `files`. */
async function runInProject(harness, { linkedPackages = [], copiedPackages = [], files = {}, env = {} } = {}) {
  const projectDirectory = createTempDirectory({
    "package.json": JSON.stringify({ type: "module", imports: manifest.imports }),
    "main.js": PROGRAM,
    ...files,
  });
  installBuild(projectDirectory);
  for (const path of copiedPackages.map((name) => `node_modules/${name}`)) {
    cpSync(path, join(projectDirectory, path), { recursive: true, dereference: true });
  }
  for (const name of [...Object.keys(manifest.dependencies), ...linkedPackages]) {
    const linkPath = join(projectDirectory, "node_modules", name);
    mkdirSync(dirname(linkPath), { recursive: true });
    if (!existsSync(linkPath)) symlinkSync(resolve("node_modules", name), linkPath, "junction");
  }
  const { server, requests } = await bindHarness({}).setUpFixture([createSubmitReply("right")]);
  const options = { cwd: projectDirectory, env: { ...server.env, ...env } };
  const { stdout, stderr } = await promisify(execFile)(process.execPath, ["main.js", harness], options);
  return { output: (stdout + stderr).trim(), requestCount: requests.length };
}

test("every optional peer accepts any version, so that none can block npm install", () => {
  expect(new Set(Object.values(manifest.peerDependencies))).toEqual(new Set(["*"]));
});

test("deepseek runs with only the listed packages, prints nothing and lets the process exit", async () => {
  const result = await runInProject("deepseek", { linkedPackages: DEEPSEEK_PACKAGES });
  expect(result).toEqual({ output: "right", requestCount: 1 });
});

test.each([
  ["claude", ["@modelcontextprotocol/sdk", "zod"]],
  ["openai", []],
  ["deepseek", []],
  ["deepseek", DEEPSEEK_PACKAGES.slice(0, -1)],
])("%s reports the install command when a package is missing (%#)", async (harness, linkedPackages) => {
  expect(await runInProject(harness, { linkedPackages })).toEqual({
    output: `ConfigurationError: The ${harness} harness needs packages that are not installed. Run: ${INSTALL_COMMANDS[harness]}`,
    requestCount: 0,
  });
});

test.each([
  ["azure/prod", "@azure/identity"],
  [
    "bedrock/claude-sonnet-5",
    "@smithy/signature-v4 @aws-sdk/credential-provider-node @aws-sdk/credential-provider-ini",
  ],
  ["vertex/gemini-3-pro", "google-auth-library"],
])("%s without a key reports the install command of its credential library", async (model, packages) => {
  const env = {
    MODEL: model,
    [`${model.split("/")[0].toUpperCase()}_API_KEY`]: "",
    AWS_REGION: "eu-west-1",
    GOOGLE_CLOUD_PROJECT: "p",
    AWS_EC2_METADATA_DISABLED: "true",
    METADATA_SERVER_DETECTION: "none",
    AZURE_TOKEN_CREDENTIALS: "EnvironmentCredential",
  };
  const { output } = await runInProject("native", { env });
  expect(output).toMatch(new RegExp(`^ConfigurationError: .* Run: npm install ${packages}$`));
});

test("claude reports the install command when the Claude Code binary is missing", async () => {
  const packages = { copiedPackages: [CLAUDE_SDK], linkedPackages: ["@modelcontextprotocol/sdk", "zod"] };
  const { output } = await runInProject("claude", packages);
  expect(output).toMatch(/^ConfigurationError: /);
  expect(output).toContain(`Run: npm install --include=optional ${CLAUDE_SDK}@0.3`);
});

test.each([
  ["deepseek", "@deepseek-ai/dsh-session", "0.1.1-rc.2", "0.1.0-rc.8"],
  ["deepseek", "@deepseek-ai/dsh-session", "0.1.0-rc.80", "0.1.0-rc.8"],
  ["deepseek", "@deepseek-ai/cordis", "4.0.1", "4.x, at least 4.0.4"],
  ["openai", "@openai/agents", "0.19.0", "0.20"],
  ["claude", CLAUDE_SDK, "0.3.99", "0.3.x, at least 0.3.358"],
  ["claude", CLAUDE_SDK, "0.4.0", "0.3.x, at least 0.3.358"],
])("%s rejects %s %s before importing it", async (harness, name, version, expectedRange) => {
  const files = { [`node_modules/${name}/package.json`]: JSON.stringify({ name, version, exports: {} }) };
  expect(await runInProject(harness, { files })).toEqual({
    output: `ConfigurationError: The ${harness} harness needs ${name} ${expectedRange}, but ${version} is installed. Run: ${INSTALL_COMMANDS[harness]}`,
    requestCount: 0,
  });
});

const TRACING_PROGRAM = `
import { runAgent } from "./dist/index.js";
const options = { prompt: "Go.", output: { type: "object" }, model: "openai/any", tracer: { startSpan() {} } };
await runAgent(options).catch((error) => console.log(String(error)));`;

test.each(["1.8.0", "2.0.0"])("tracing rejects @opentelemetry/api %s before any request", async (version) => {
  const files = {
    "main.js": TRACING_PROGRAM,
    "node_modules/@opentelemetry/api/package.json": JSON.stringify({ version, exports: {} }),
  };
  expect(await runInProject("native", { files })).toEqual({
    output: `ConfigurationError: Tracing needs @opentelemetry/api 1.x, at least 1.9.0, but ${version} is installed. Run: npm install @opentelemetry/api@1`,
    requestCount: 0,
  });
});

test.each([
  ["worker task.mjs", "@temporalio/worker", "1.9.0"],
  ["batch task.mjs items.csv --out out", "@temporalio/client", "2.0.0"],
])("%s rejects %s %s before connecting to Temporal", async (command, name, version) => {
  const args = [...command.split(" "), "--temporal", "127.0.0.1:1"];
  const files = {
    "main.js": `process.argv.splice(2, 1, ...${JSON.stringify(args)}); await import("./dist/cli.js");`,
    "package.json": JSON.stringify(manifest),
    "task.mjs": "export default () => ({});",
    "items.csv": "id\na\n",
    [`node_modules/${name}/package.json`]: JSON.stringify({ name, version, exports: {} }),
  };
  const packages = ["activity", "client", "worker", "workflow"].map((part) => `@temporalio/${part}@1`).join(" ");
  await expect(runInProject("native", { files })).rejects.toMatchObject({
    code: 2,
    stderr: `anyharness: Temporal needs ${name} 1.x, at least 1.28.0, but ${version} is installed. Run: npm install ${packages}\n`,
  });
});
