import { spawn } from "node:child_process";
import { fileURLToPath } from "node:url";

export const CLI = fileURLToPath(new URL("../../dist/cli.js", import.meta.url));

/** Starts the built command. `env` is added to the isolated environment of the tests. `cliPath` selects another copy. */
export function startCli(args: string[], { env = {}, cwd = undefined, cliPath = CLI } = {}) {
  const child = spawn(process.execPath, [cliPath, ...args], { cwd, env: { ...process.env, ...env }, stdio: "pipe" });
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"]) child[name].setEncoding("utf8").on("data", (text) => (output[name] += text));
  const ended = new Promise((resolve) => child.on("close", (code, signal) => resolve({ code, signal, ...output })));
  return { child, output, ended };
}

/** Resolves to `{ code, signal, stdout, stderr }` when the command exits. */
export const runCli = (args: string[], options = {}) => startCli(args, options).ended;
