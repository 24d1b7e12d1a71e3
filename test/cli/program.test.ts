import { execFile, spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { promisify } from "node:util";
import { Command } from "commander";
import { describe, expect, test } from "vitest";
import { COMMANDS } from "../../src/cli/commands/index.ts";
import { CLI, runCli } from "./cli.ts";

const program = new Command("anyharness");
for (const addCommand of COMMANDS) addCommand(program, new AbortController().signal);

test("--version prints the package's version, and the file is executable", () => {
  const { version } = JSON.parse(readFileSync("package.json", "utf8"));
  expect(spawnSync(CLI, ["--version"], { encoding: "utf8" })).toMatchObject({ status: 0, stdout: `${version}\n` });
});

test("--help lists every command, and a command's --help exits with 0", async () => {
  const { stdout } = await runCli(["--help"]);
  const commandNames = stdout.split("Commands:")[1].match(/(?<=^ {2})(?!help|anyharness)\w+/gm);
  expect(commandNames).toEqual(program.commands.map((command) => command.name()));
  expect(commandNames).toEqual(expect.arrayContaining(["run", "demo", "doctor", "batch", "worker", "report"]));
  expect(await runCli(["batch", "--help"])).toMatchObject({
    code: 0,
    stderr: "",
    stdout: expect.stringContaining("Examples:"),
  });
});

describe.each(program.commands.map((command) => [command.name(), command]))("%s", (name, command) => {
  test("has help with an example", () => {
    let helpText = "";
    command.configureOutput({ writeOut: (text) => (helpText += text) }).outputHelp();
    expect(helpText).toMatch(new RegExp(`Examples?:\\n +anyharness ${name}`));
  });

  test("has exactly its flags in the table of its section in docs/cli.md", () => {
    const section = readFileSync("docs/cli.md", "utf8").split(`\n## ${name}\n`)[1].split("\n## ")[0];
    const flagCells = section.match(/^\| `-[^|]*/gm) ?? [];
    const flags = [command, ...command.commands].flatMap(({ options }) => options.map(({ long }) => long));
    expect(new Set(flagCells.join().match(/--[\w-]+/g))).toEqual(new Set(flags));
  });
});

test.each([
  [[], "Usage: anyharness"],
  [["rnu"], "Did you mean run?"],
  [["runs", "list"], "For help: anyharness runs list --help"],
  [["run"], "missing required argument 'prompt'"],
  [["run", "two", "words"], "too many arguments"],
  [["run", "x", "--max-turns", "1.5"], "a whole number of at least 1"],
  [["run", "x", "--harness", "codex"], "openai, claude, deepseek, native"],
  [["run", "x", "--\u001b[2J"], "--\\u001b[2J"],
])("%j is a usage error", async (args, message) => {
  expect(await runCli(args)).toMatchObject({ code: 2, stdout: "", stderr: expect.stringContaining(message) });
});

test("suggested commands start with npx if the process was started by npx", async () => {
  const { stderr } = await runCli(["batch", "in", "--out", "out", "--prompt", "x"], { env: { npm_command: "exec" } });
  expect(stderr).toMatch(/unknown option '--prompt'.*: npx anyharness batch --help\n$/s);
});

test.concurrent.each([
  [{}, true],
  [{ NO_COLOR: "1" }, false],
])("on a terminal with %j, colour is %s", async (colourEnv, hasColour) => {
  const terminalStub = `import { WriteStream } from "node:tty";
    Object.assign(process.stderr, { isTTY: true, hasColors: WriteStream.prototype.hasColors });`;
  const args = ["--import", `data:text/javascript,${terminalStub}`, CLI, "demo", "docs"];
  const { stderr } = await promisify(execFile)(process.execPath, args, {
    env: { TERM: "xterm-256color", ...colourEnv },
  });
  expect(stderr).toContain("accepted");
  expect(stderr.includes("\u001b[")).toBe(hasColour);
});
