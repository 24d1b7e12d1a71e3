// Whole commands, from spawn to exit.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { API_KEY, MODEL } from "../contestants/common.mjs";
import { createAnswer, createQuestion, generateText } from "../lib/data.mjs";
import { formatNumber } from "../lib/markdown.mjs";
import { computeMedianCost, measureCost } from "../lib/measure.mjs";
import { ROOT, runInTempDirectory } from "../lib/prepare.mjs";
import { measureInterleaved } from "./rounds.mjs";

const runNode = (args, options) =>
  measureCost(() => spawnSync(process.execPath, args, { encoding: "utf8", ...options }));

/** The cost of the run that finishes the job, after one that stops at `initialTurns`. */
function measureCommand({ url, seed, turns, initialTurns, resultBytes }) {
  return runInTempDirectory(async (cwd) => {
    writeFileSync(join(cwd, "notes.txt"), generateText(seed, resultBytes));
    const args = ["run", createQuestion(0), "--cwd", ".", "--model", `openai/${MODEL}`, "--checkpoint", "run.jsonl"];
    const env = { OPENAI_BASE_URL: url, OPENAI_API_KEY: API_KEY };
    const runCommand = (maxTurns) =>
      runNode([join(ROOT, "dist/cli.js"), ...args, "--max-turns", maxTurns], { cwd, env });
    if (initialTurns) await runCommand(initialTurns);
    const { value, cost } = await runCommand(turns);
    assert.equal(value.status, 0, value.stderr);
    assert.equal(value.stderr.includes(`resuming after ${initialTurns} turns`), initialTurns !== undefined);
    assert.deepEqual(JSON.parse(value.stdout), { answer: createAnswer(seed, 0) });
    return cost;
  });
}

export async function measureCli(settings) {
  const measureSample = async (name, job) =>
    name === "bare" ? (await runNode(["-e", ""], { env: {} })).cost : measureCommand(job);
  const rows = [];
  for (const [title, sizes] of [
    ["5 turns", { turns: 5 }],
    ["resuming 400 turns", { turns: 401, initialTurns: 400 }],
  ]) {
    const createRoundJob = (seed) => ({ script: "reader", wire: "chat", seed, resultBytes: 4000, ...sizes });
    const costs = await measureInterleaved(["bare", "command"], settings, createRoundJob, measureSample);
    const [ms, bareMs] = [costs.command, costs.bare].map((samples) => computeMedianCost(samples, "wallMs"));
    rows.push({
      title: `\`anyharness run --checkpoint\`, start to exit: ${title}`,
      measured: `${formatNumber(ms)} ms, of which Node's own start is ${formatNumber(bareMs)}`,
    });
  }
  return rows;
}
