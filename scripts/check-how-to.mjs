// Runs the how-to pages of an installed package as written, against the model server.
// A page's `sh` blocks run in one shell. Each command must exit with 0, or with the N of its comment "# exits with N".
// Each line of a `text` block must occur in the output, in order. "…" matches any text, and whitespace any whitespace.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { startModelServer } from "anyharness/testing";
import { HOW_TO_MODELS } from "./check-how-to-models.mjs";

const PAGE_TIMEOUT_MS = 300_000;
const BLOCK_MARKER = "::end-of-block";
const SHELL_PRELUDE = `exec 2>&1; set -o pipefail; trap 'echo "::exit-code $?"' ERR`;
/** A page runs with a temporary HOME, so npm's settings are passed as variables. */
const NPM_ENV = Object.fromEntries(
  ["registry", "cache", "userconfig"].map((key) => [
    `npm_config_${key}`,
    execFileSync("npm", ["config", "get", key], { encoding: "utf8" }).trim(),
  ]),
);

export async function findFreePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return String(port);
}

/** Returns each `sh` block of `markdown`, with the lines of the `text` block that follows it. */
function parseSteps(markdown) {
  const steps = [];
  for (const [, language, content] of markdown.matchAll(/^```(sh|text)\n(.*?)\n```$/gms)) {
    if (language === "sh") steps.push({ commands: content, expectedLines: [] });
    else steps.at(-1).expectedLines.push(...content.split("\n"));
  }
  return steps;
}

/** Resolves to the interleaved standard output and standard error of `script`. */
async function runScript(script, options) {
  const shell = spawn("bash", ["-c", script], { ...options, detached: true, stdio: ["ignore", "pipe", "inherit"] });
  // The process group includes any server that the page started in the background.
  const timer = setTimeout(() => process.kill(-shell.pid, "SIGKILL"), PAGE_TIMEOUT_MS);
  return text(shell.stdout).finally(() => clearTimeout(timer));
}

function compileLinePattern(line) {
  const escapedLine = line.trim().replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  return `^ *${escapedLine.replace(/ +/g, " +").replaceAll("…", ".*")}$`;
}

function checkStep({ commands, expectedLines }, output = "") {
  const context = `\n$ ${commands}\n${output}`;
  const expectedCodes = commands.match(/(?<=# exits with )\d+/g) ?? [];
  const exitCodes = output.match(/(?<=::exit-code )\d+/g) ?? [];
  assert.deepEqual(
    exitCodes,
    expectedCodes,
    `Expected exit codes [${expectedCodes}], received [${exitCodes}]${context}`,
  );
  const pattern = new RegExp(expectedLines.map(compileLinePattern).join("[^]*"), "m");
  assert.match(output, pattern, `The output lacks lines of:\n${expectedLines.join("\n")}\n${context}`);
}

/** The names of the how-to pages in the package that is installed in `project`. */
export function listHowToPages(project) {
  const pages = readdirSync(join(project, "node_modules/anyharness/docs")).filter((name) => name.startsWith("how-to-"));
  assert.deepEqual(pages.toSorted(), Object.keys(HOW_TO_MODELS).toSorted());
  return pages;
}

/** Runs `page` in `project`, without this machine's API keys. */
export async function checkHowTo(project, page) {
  const steps = parseSteps(readFileSync(join(project, "node_modules/anyharness/docs", page), "utf8"));
  const script = [SHELL_PRELUDE, ...steps.flatMap(({ commands }) => [commands, `echo ${BLOCK_MARKER}`])].join("\n");
  const { script: modelScript, checkResults } = HOW_TO_MODELS[page];
  const server = await startModelServer(modelScript);
  const homeDirectory = mkdtempSync(join(tmpdir(), "anyharness-home-"));
  try {
    const env = {
      ...NPM_ENV,
      npm_config_update_notifier: "false",
      ...server.env,
      PATH: process.env.PATH,
      HOME: homeDirectory,
      PORT: await findFreePort(),
    };
    const output = await runScript(script, { cwd: project, env });
    const stepOutputs = output.split(`${BLOCK_MARKER}\n`);
    for (const [index, step] of steps.entries()) checkStep(step, stepOutputs[index]);
    assert.deepEqual(server.errors, []);
    await checkResults({ server, directory: project, output });
  } finally {
    await server.close();
    rmSync(homeDirectory, { recursive: true, force: true });
  }
}
