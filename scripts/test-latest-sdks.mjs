// Runs the conformance suite against the newest release of each agent SDK, in a temporary copy of the checkout.
// Usage: npm run test:latest-sdks [-- HARNESS...]
import { execFileSync, spawnSync } from "node:child_process";
import {
  cpSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  realpathSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

const COPIED_PATHS = ["package.json", "tsconfig.json", "vitest.config.ts", "scripts", "src", "test"];

const readManifest = (directory) => JSON.parse(readFileSync(join(directory, "package.json"), "utf8"));

/** Returns the arguments for `npm install`, by harness. */
const SPECIFIER_RESOLVERS = {
  openai: () => ["@openai/agents@latest"],
  claude: () => ["@anthropic-ai/claude-agent-sdk@latest"],
  // The plug-ins work together only at one version, and no agent runs without the agent loop, so its newest release selects it.
  deepseek() {
    const version = execFileSync("npm", ["view", "@deepseek-ai/dsh-agent-loop", "version"], {
      encoding: "utf8",
    }).trim();
    const plugins = Object.keys(readManifest(".").peerDependencies).filter((name) => name.includes("/dsh-"));
    return ["@deepseek-ai/cordis@latest", ...plugins.map((name) => `${name}@${version}`)];
  },
};

/** Returns the installed versions as `name@version`, or undefined if npm fails. */
function installPackages(projectDirectory, specifiers) {
  writeFileSync(join(projectDirectory, "package.json"), "{}");
  const npmArguments = ["install", "--ignore-scripts", "--no-audit", "--no-fund", ...specifiers];
  if (spawnSync("npm", npmArguments, { cwd: projectDirectory, stdio: "inherit" }).status !== 0) return undefined;
  return Object.keys(readManifest(projectDirectory).dependencies).map(
    (name) => `${name}@${readManifest(join(projectDirectory, "node_modules", name)).version}`,
  );
}

/** `root/project/node_modules` holds the new SDK. Other imports fall back to `root/node_modules`, the checkout's. */
function testHarness(harness, root) {
  const projectDirectory = join(root, "project");
  mkdirSync(projectDirectory);
  const specifiers = SPECIFIER_RESOLVERS[harness]();
  const versions = installPackages(projectDirectory, specifiers);
  if (!versions) return { outcome: "not installable", versions: specifiers };

  for (const path of COPIED_PATHS) cpSync(path, join(projectDirectory, path), { recursive: true });
  symlinkSync(realpathSync("node_modules"), join(root, "node_modules"), "junction");
  const vitestPath = join(root, "node_modules/vitest/vitest.mjs");
  const { status } = spawnSync(
    process.execPath,
    [vitestPath, "run", "test/conformance", `test/harnesses/${harness}/`],
    {
      cwd: projectDirectory,
      env: { ...process.env, TEST_HARNESS: harness },
      stdio: "inherit",
    },
  );
  return { outcome: status === 0 ? "passed" : "failed", versions };
}

const knownHarnesses = Object.keys(SPECIFIER_RESOLVERS);
const harnesses = process.argv.length > 2 ? process.argv.slice(2) : knownHarnesses;
const unknownHarness = harnesses.find((harness) => !knownHarnesses.includes(harness));
if (unknownHarness !== undefined) {
  console.error(`harness must be one of ${knownHarnesses.join(", ")}, received "${unknownHarness}"`);
  process.exit(2);
}

const summaryLines = [];
for (const harness of harnesses) {
  const root = mkdtempSync(join(tmpdir(), "anyharness-sdk-"));
  try {
    const { outcome, versions } = testHarness(harness, root);
    summaryLines.push(`${harness}: ${outcome} on Node ${process.versions.node} with ${versions.join(" ")}`);
    if (outcome !== "passed") process.exitCode = 1;
  } finally {
    rmSync(root, { recursive: true, force: true });
  }
}
console.log(`\n${summaryLines.join("\n")}`);
