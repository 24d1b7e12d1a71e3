import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { readResults } from "../batch/support.ts";
import { CLI, runCli } from "./cli.ts";
import { createRefundProject } from "./refunds.ts";

const BATCH_ARGS = ["batch", "task.mjs", "items.csv", "--out", "out"];
const RUN_ARGS = ["run", "Refund", "--tools", "tools.mjs"];
const hasScriptCommand = spawnSync("script", ["--version"], { encoding: "utf8" }).stdout?.includes("util-linux");

/** Runs the command under a pseudo-terminal, and types the next of `inputs` at each prompt. */
async function runOnTerminal(args, { cwd, env }, inputs) {
  const command = [process.execPath, CLI, ...args].map((word) => `'${word}'`).join(" ");
  const child = spawn("script", ["-qec", `exec ${command}`, "/dev/null"], { cwd, env: { ...process.env, ...env } });
  onTestFinished(() => void child.kill("SIGKILL"));
  let output = "";
  child.stdout.setEncoding("utf8").on("data", (text) => {
    output += text;
    if (/(\[s\]kip|\(optional\)|JSON object): $/.test(output)) child.stdin.write(inputs.shift() ?? "\x04");
  });
  const [code] = await once(child, "close");
  return { code, output };
}

test("a script lists and decides the calls of a batch", async () => {
  const project = await createRefundProject();
  const runApprove = (...flags) => runCli(["approve", "out", ...flags], project);
  expect(await runCli(BATCH_ARGS, project)).toMatchObject({
    code: 3,
    stderr: expect.stringContaining("anyharness approve out"),
  });
  expect((await runApprove("--item", "b")).stdout).toBe('item b, call call: refund {"amount":50}\n');
  expect(await runApprove("--yes")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("3 pending calls match"),
  });
  expect(await runApprove("--item", "a", "--deny", "Too late")).toMatchObject({ code: 0 });
  expect(JSON.parse((await runApprove("--json")).stdout).map(({ id }) => id)).toEqual(["b", "c"]);
  expect(await runApprove("--tool", "refund", "--all", "--yes")).toMatchObject({ code: 0 });

  expect(await runCli(BATCH_ARGS, project)).toMatchObject({ code: 0 });
  const answers = readResults(join(project.cwd, "out")).map(({ submitted }) => submitted.answer);
  expect(answers).toEqual([expect.stringContaining("Too late"), "Refunded 50", "Refunded 50"]);
  expect(project.server.requests).toHaveLength(6);
});

test("without a terminal, run exits with 3 and continues after approve", async () => {
  const project = await createRefundProject();
  expect(await runCli(RUN_ARGS, project)).toMatchObject({ code: 2, stderr: expect.stringContaining("--checkpoint") });
  const args = [...RUN_ARGS, "--checkpoint", "run.jsonl"];
  expect(await runCli(args, project)).toMatchObject({
    code: 3,
    stdout: "",
    stderr: expect.stringContaining('refund {"amount":50}'),
  });
  await runCli(["approve", "run.jsonl", "--arguments", '{"amount":7}'], project);
  expect(await runCli(args, project)).toMatchObject({ code: 0, stdout: expect.stringContaining("Refunded 7") });
  expect(project.server.requests).toHaveLength(2);
});

describe.runIf(hasScriptCommand)("on a terminal", () => {
  test("run prompts, needs no checkpoint, and prompts again after an invalid edit", async () => {
    const project = await createRefundProject();
    const inputs = ["\n", "e\n", '{"amount":"all"}\n', "e\n", '{"amount":7}\n'];
    const { code, output } = await runOnTerminal([...RUN_ARGS, "--redo", "all"], project, inputs);
    expect(output).toMatch(/refund \{"amount":50\}.*"answer": .*Refunded 7/s);
    expect([code, inputs, project.server.requests.length]).toEqual([0, [], 2]);
  });

  test.each([
    ["Ctrl-C", "\x03", 130],
    ["the end of input", "\x04", 3],
  ])("%s approves nothing", async (_name, input, code) => {
    const project = await createRefundProject();
    expect(await runOnTerminal([...RUN_ARGS, "--checkpoint", "run.jsonl"], project, [input])).toMatchObject({ code });
    expect((await runCli(["approve", "run.jsonl"], project)).stdout).toContain("refund");
  });

  test("approve prompts for each call", async () => {
    const project = await createRefundProject();
    await runCli(BATCH_ARGS, project);
    const { output } = await runOnTerminal(["approve", "out"], project, ["y\n", "s\n", "n\n", "Too late\n"]);
    expect(output).toContain("Recorded 2 decisions");
    await runCli(BATCH_ARGS, project);
    expect(readResults(join(project.cwd, "out"))).toMatchObject([
      { submitted: { answer: "Refunded 50" } },
      { status: "awaiting_approval" },
      { submitted: { answer: expect.stringContaining("Too late") } },
    ]);
  });
});
