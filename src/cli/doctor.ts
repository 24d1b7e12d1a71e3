import { type Env, readEnvVariable } from "../core/options.ts";
import { redactSecrets } from "../core/redact.ts";
import { escapeControlCharacters, formatCount } from "../core/text.ts";
import { vendors } from "../providers/vendors.ts";
import { resolveModel } from "../run/backend.ts";
import { type AgentConfig, formatCandidate, resolveCandidate } from "../run/candidate.ts";
import { resolveModelPool } from "../run/config.ts";
import { getAuthVariableNames } from "../run/harnesses/claude/auth.ts";
import { type HarnessName, harnesses } from "../run/harnesses/index.ts";
import { resolveLimits } from "../run/limits.ts";
import { formatErrorWithHint } from "./error-hints.ts";
import { EXIT_CODES } from "./failure.ts";
import { probeCandidate } from "./probe-candidate.ts";
import { probeSandbox } from "./probe-sandbox.ts";
import { applyColor, printStdout } from "./terminal.ts";

type Flags = { live?: boolean; harness?: HarnessName; model?: string };

/** Prints the status of harnesses, keys and candidates. Loads each SDK to verify that it works. */
export async function runDoctor(flags: Flags, env: Env, signal: AbortSignal): Promise<void> {
  printStdout(applyColor("bold", "Harnesses"));
  for (const [name, harness] of Object.entries(harnesses)) {
    await printCheck(name, async () => {
      await harness.load();
      return harness === harnesses.native ? "built in" : "installed";
    });
  }

  printStdout(`\n${applyColor("bold", "Sandbox")} (only for --write and --check)`);
  await printCheck("bubblewrap", probeSandbox);

  printStdout(`\n${applyColor("bold", "Keys")}`);
  printKeys(env);

  printStdout(`\n${applyColor("bold", "A run would use")} (from ${describeCandidateSource(flags, env)})`);
  const { usableCount, candidateCount } = await printCandidates(flags, env, signal);
  if (flags.live && (usableCount === 0 || usableCount < candidateCount)) process.exitCode = EXIT_CODES.failed;
  if (usableCount === 0) {
    printStdout(
      "\nNot ready. Fix the above, or choose another model with --model or MODEL. `anyharness demo` needs no key.",
    );
  } else if (flags.live) {
    printStdout(`\nReady. ${usableCount} of ${formatCount(candidateCount, "candidate")} called the tool.`);
  } else {
    printStdout("\nReady. Nothing was sent, so no key has been tried: add --live to try them.");
  }
}

function describeCandidateSource({ harness, model }: Flags, env: Env): string {
  const getDefinedName = (name: string) => readEnvVariable(env, name) && name;
  if (harness === undefined && model === undefined && getDefinedName("AGENT_MODEL_POOL")) return "AGENT_MODEL_POOL";
  const sources = [harness ? "--harness" : getDefinedName("HARNESS"), model ? "--model" : getDefinedName("MODEL")];
  return sources.filter(Boolean).join(" and ") || "the defaults";
}

function printKeys(env: Env): void {
  // A cloud vendor reads other variables for Claude models.
  const allVendors = Object.values(vendors).map((vendor) => ({
    ...vendor,
    keyVariables: [...new Set([...vendor.keyVariables, ...(vendor.selectVariant?.("claude").keyVariables ?? [])])],
  }));
  const configuredVendors = allVendors.flatMap(({ name, keyVariables }) => {
    const variable = keyVariables.find((key) => readEnvVariable(env, key));
    if (variable) printRow(true, name, `${variable} is set`);
    return variable ? name : [];
  });
  for (const name of getAuthVariableNames(env)) printRow(true, "claude", `${name} is set`);
  const unconfiguredVendors = allVendors.filter(
    ({ name, keyOptional }) => !keyOptional && !configuredVendors.includes(name),
  );
  for (const { name, keyVariables, resolveEndpoint } of unconfiguredVendors) {
    const alternative = resolveEndpoint ? ", or use the cloud's credential chain" : "";
    printRow(undefined, name, `set ${keyVariables.join(" or ")}${alternative}`);
  }
  const keylessNames = allVendors.filter(({ keyOptional }) => keyOptional).map(({ name }) => name);
  printStdout(applyColor("dim", `  ${keylessNames.join(", ")} need no key`));
}

async function printCandidates({ live, harness, model }: Flags, env: Env, signal: AbortSignal) {
  let candidates: readonly AgentConfig[];
  try {
    resolveLimits({}, env);
    candidates = resolveModelPool({ harness, model, env }).candidates;
    for (const config of candidates) harnesses[config.harness].getCapabilities(resolveCandidate(config).vendor, env);
  } catch (error) {
    printRow(false, "nothing", formatErrorWithHint(error));
    return { usableCount: 0, candidateCount: 0 };
  }
  let usableCount = 0;
  for (const config of candidates) {
    signal.throwIfAborted();
    const isUsable = await printCheck(formatCandidate(config), async () => {
      const { baseUrl, credentialLibrary } = resolveModel(config, env);
      await credentialLibrary?.load();
      await harnesses[config.harness].load();
      // A gateway's path or query may hold a secret.
      const location = `at ${new URL(baseUrl).origin}${credentialLibrary ? `, with credentials from ${credentialLibrary.name}` : ""}`;
      return live ? `${location}: ${await probeCandidate(config, env, signal)}` : location;
    });
    if (isUsable) usableCount++;
  }
  return { usableCount, candidateCount: candidates.length };
}

async function printCheck(name: string, probe: () => Promise<string>): Promise<boolean> {
  try {
    printRow(true, name, await probe());
    return true;
  } catch (error) {
    printRow(false, name, formatErrorWithHint(error));
    return false;
  }
}

/** `isOk` is undefined for an optional setting that is absent. */
function printRow(isOk: boolean | undefined, name: string, text: string): void {
  const line = escapeControlCharacters(`${name.padEnd(10)}  ${redactSecrets(text)}`);
  if (isOk === undefined) printStdout(applyColor("dim", `  - ${line}`));
  else printStdout(`  ${isOk ? applyColor("green", "✓") : applyColor("red", "✗")} ${line}`);
}
