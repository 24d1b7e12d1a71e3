// Installs the package outside the checkout, from its tarball and from git, and exercises it as a new user would.
// It needs the npm registry. The package itself connects only to a model server on loopback.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import {
  cpSync,
  existsSync,
  lstatSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";

const MAX_INSTALL_BYTES = 15_000_000;

const exec = promisify(execFile);
const tempDirectory = mkdtempSync(join(tmpdir(), "anyharness-package-"));
process.on("exit", () => rmSync(tempDirectory, { recursive: true, force: true }));

// `npm pack` rebuilds dist, so the modules that load dist are imported after it.
await exec("npm", ["pack", "--pack-destination", tempDirectory]);
const tarball = join(tempDirectory, readdirSync(tempDirectory)[0]);
const { startModelServer } = await import("anyharness/testing");
const { checkHowTo, findFreePort, listHowToPages } = await import("./check-how-to.mjs");

const runShell = (cwd, command) => exec("sh", ["-c", command], { cwd });
/** Runs a command without this machine's API keys or settings. */
const runIsolated = (cwd, [command, ...args], env) =>
  exec(command, args, { cwd, env: { PATH: process.env.PATH, HOME: tempDirectory, ...env } });

async function runStep(name, check) {
  const detail = await check();
  console.log(`ok  ${name}${typeof detail === "string" ? `: ${detail}` : ""}`);
}

async function createProject(source) {
  const project = mkdtempSync(join(tempDirectory, "project-"));
  writeFileSync(join(project, "package.json"), '{ "type": "module", "license": "MIT" }');
  await exec("npm", ["install", "--no-audit", source], { cwd: project });
  return project;
}

async function checkDemo(project, ...flags) {
  const { stdout } = await runIsolated(project, ["npx", "--offline", "anyharness", "demo", ...flags]);
  assert.equal(JSON.parse(stdout).licence, "MIT");
}

function checkSize(project) {
  const entries = readdirSync(join(project, "node_modules"), { recursive: true });
  const files = entries.map((name) => lstatSync(join(project, "node_modules", name))).filter((stats) => stats.isFile());
  const bytes = files.reduce((sum, { size }) => sum + size, 0);
  assert.ok(bytes < MAX_INSTALL_BYTES, `install size ${bytes} exceeds MAX_INSTALL_BYTES (${MAX_INSTALL_BYTES})`);
  return `${(bytes / 1e6).toFixed(1)} MB`;
}

function checkLinks(project) {
  const root = join(project, "node_modules/anyharness");
  const pages = readdirSync(root, { recursive: true }).filter((name) => name.endsWith(".md"));
  const brokenLinks = pages.flatMap((page) =>
    [...readFileSync(join(root, page), "utf8").matchAll(/\]\((?!https:)([^)#\s]+)/g)]
      .filter(([, path]) => !existsSync(join(root, dirname(page), path)))
      .map(([, path]) => `${page}: ${path}`),
  );
  assert.deepEqual(brokenLinks, []);
}

async function checkRequire(project) {
  const program =
    'for (const [entry, name] of [["", "runAgent"], ["/workflows", "Graph"], ["/testing", "ScriptedLLM"]]) console.log(typeof require("anyharness" + entry)[name])';
  const { stdout } = await runIsolated(project, ["node", "--input-type=commonjs", "-e", program]);
  assert.equal(stdout, "function\n".repeat(3));
}

async function checkFirstExample(project) {
  const createSubmitReply = (file) => ({ toolCalls: [{ name: "submit_answer", arguments: { licence: "MIT", file } }] });
  const server = await startModelServer([createSubmitReply("COPYING"), createSubmitReply("package.json")]);
  cpSync("examples/first/licence.mjs", join(project, "licence.mjs"));
  const { stdout } = await runIsolated(project, ["node", "licence.mjs"], server.env).finally(server.close);
  assert.match(stdout, /COPYING does not exist.*\nMIT\n$/s);
}

async function checkDeclarations(project) {
  const entries = ["", "/workflows", "/testing", "/postgres", "/temporal", "/temporal/workflow"];
  mkdirSync(join(project, "src"));
  writeFileSync(
    join(project, "src/all.ts"),
    entries.map((entry, index) => `export * as entry${index} from "anyharness${entry}";`).join("\n"),
  );
  cpSync("examples/pieces/label-wells.ts", join(project, "src/label-wells.ts"));
  const compilerOptions = {
    strict: true,
    skipLibCheck: false,
    module: "nodenext",
    target: "es2022",
    types: ["node"],
    noEmit: true,
    // The project also has the TypeScript files of the how-to pages.
    allowImportingTsExtensions: true,
  };
  writeFileSync(join(project, "tsconfig.json"), JSON.stringify({ compilerOptions }));
  await runIsolated(project, [resolve("node_modules/.bin/tsc")]);
}

async function checkHarness(harness) {
  const project = await createProject(tarball);
  const { code, stderr } = await checkDemo(project, "--harness", harness).then(assert.fail, (error) => error);
  assert.equal(code, 2, stderr);
  await runShell(project, stderr.match(/npm install .*/)[0]);
  await checkDemo(project, "--harness", harness);
  rmSync(project, { recursive: true });
}

/** Needs `temporal` on the PATH. */
async function checkTemporal() {
  const project = await createProject(tarball);
  await runShell(project, "npm install --no-audit zod");
  cpSync("examples/batch", project, { recursive: true });
  const port = await findFreePort();
  const address = `127.0.0.1:${port}`;
  const runCli = (args, env) =>
    runIsolated(project, ["node_modules/.bin/anyharness", ...args, "--temporal", address], env);
  const { stderr } = await runCli(["worker", "task.ts"]).then(assert.fail, (error) => error);
  await runShell(project, stderr.match(/npm install .*/)[0]);

  const route = { toolCalls: [{ name: "route", arguments: { team: "billing", quote: "charged" } }] };
  const server = await startModelServer([route]);
  const temporal = runIsolated(project, [
    "temporal",
    "server",
    "start-dev",
    "--headless",
    "--ip",
    "127.0.0.1",
    "--port",
    port,
  ]);
  let worker;
  async function runBatch() {
    const isServerReady = () =>
      runIsolated(project, ["temporal", "workflow", "list", "--address", address]).catch(() => false);
    while (temporal.child.exitCode === null && !(await isServerReady())) await sleep(250);
    worker = runCli(["worker", "task.ts"], { ...server.env, MODEL: "openai/gpt-6-luna" });
    writeFileSync(join(project, "one.csv"), "id,message\n1,I was charged twice\n");
    return Promise.race([worker, runCli(["batch", "task.ts", "one.csv", "--out", "out"])]);
  }
  try {
    assert.match((await Promise.race([temporal, runBatch()])).stderr, /1\/1 done/);
  } finally {
    for (const execution of [worker, temporal]) execution?.child.kill("SIGKILL");
    await server.close();
  }
}

/** `origin` names `source` in the output. */
async function checkInstallation(origin, source) {
  const project = await createProject(source);
  await runStep(`${origin}: size`, () => checkSize(project));
  await runStep(`${origin}: links`, () => checkLinks(project));
  await runStep(`${origin}: demo`, () => checkDemo(project));
  await runStep(`${origin}: require()`, () => checkRequire(project));
  for (const page of listHowToPages(project)) await runStep(`${origin}: ${page}`, () => checkHowTo(project, page));
  await runShell(project, "npm install --no-audit zod @types/node@20");
  await runStep(`${origin}: the README's example`, () => checkFirstExample(project));
  await runStep(`${origin}: declarations`, () => checkDeclarations(project));
}

async function checkOptionalPeers() {
  for (const harness of ["openai", "claude", "deepseek"]) {
    await runStep(`${harness}, after the install command in its error`, () => checkHarness(harness));
  }
  await runStep("Temporal, after the install command in its error", () => checkTemporal());
}

console.log(`Node ${process.version}`);
await runStep("publint", () => exec("npx", ["publint", "--strict", tarball]));

// The three checks run concurrently, since each mostly waits for npm. All must end before their files are removed.
const outcomes = await Promise.allSettled([
  checkInstallation("tarball", tarball),
  checkInstallation("git", `git+${pathToFileURL(".").href}#HEAD`),
  checkOptionalPeers(),
]);
const errors = outcomes.filter(({ status }) => status === "rejected").map(({ reason }) => reason);
if (errors.length > 0) throw new AggregateError(errors, "The package check failed");
