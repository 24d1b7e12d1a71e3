import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { statSync } from "node:fs";
import { join } from "node:path";
import { createAnswer, createQuestion, generateText } from "../lib/data.mjs";
import { formatNumber, formatRatio } from "../lib/markdown.mjs";
import { computeMedianCost, computeMedianRatio, measureCost } from "../lib/measure.mjs";
import { runInTempDirectory } from "../lib/prepare.mjs";
import { runInChildProcess } from "../lib/processes.mjs";
import { measureContestant } from "../overhead/compare.mjs";
import { createJob } from "../overhead/job.mjs";
import { workloads } from "../overhead/workloads.mjs";
import { measureInterleaved } from "./rounds.mjs";

const TOOLS = { readOnly: "`readOnly` tools", effects: "tools with effects" };

/** `runAgent` always streams, so `Agent` does too. The peers do not, since that is cheaper for them. */
export async function measureCheckpoints(settings) {
  const peers = settings.names.filter((name) => name === "official" || name === "xsai");
  const measureSample = (name, job) => {
    if (peers.includes(name)) return measureContestant(name, { ...job, task: "agent" });
    if (name === "Agent") return measureContestant("ours", job);
    const [contestant, kind] = name.split(" ");
    return runInTempDirectory((directory) =>
      measureContestant(contestant, { ...job, directory, readOnly: kind === "readOnly" }),
    );
  };
  const checkpointVariants = Object.keys(TOOLS).flatMap((kind) => [`checkpointed ${kind}`, `bare-journal ${kind}`]);
  // The margin is close to the measurement noise, so the round count is tripled.
  const extendedSettings = { ...settings, rounds: settings.rounds * 3 };
  const rows = [];
  for (const [title, workload] of [
    ["200 runs of 5 turns", workloads.runs],
    ["one run of 200 turns", workloads["long-run"]],
  ]) {
    const createRoundJob = (seed) => ({ ...createJob(workload, seed), task: "streamedAgent" });
    const costs = await measureInterleaved(
      ["Agent", ...checkpointVariants, ...peers],
      extendedSettings,
      createRoundJob,
      measureSample,
    );
    for (const [kind, tools] of Object.entries(TOOLS)) {
      const ours = costs[`checkpointed ${kind}`];
      const agentRatio = computeMedianRatio(ours, costs.Agent);
      const floor = computeMedianRatio(costs[`bare-journal ${kind}`], costs.Agent);
      const { count, turns } = createRoundJob(settings.seed);
      const addedMsPerTurn = (computeMedianCost(ours) - computeMedianCost(costs.Agent)) / (count * turns);
      const peerRatio = Math.max(...peers.map((peer) => computeMedianRatio(ours, costs[peer])));
      rows.push({
        title: `\`runAgent\` with a checkpoint: ${title}, ${tools}`,
        measured: `${formatRatio(agentRatio)} the CPU of \`Agent\` (${formatNumber(addedMsPerTurn, 2)} ms more a turn; floor: ${formatRatio(floor)})${peers.length > 0 ? `, ${formatRatio(peerRatio)} the best peer's` : ""}`,
        target: kind === "readOnly" && peers.length > 0 && "0.77× the best peer's",
        isMet: peerRatio <= 1 / 1.3,
      });
    }
  }
  return rows;
}

export async function measureResume(settings) {
  const createRoundJob = (seed) => ({ script: "agent", wire: "chat", seed, turns: 401, resultBytes: 4000 });
  const { resumed } = await measureInterleaved(["resumed"], settings, createRoundJob, (_name, job) =>
    runInTempDirectory(async (directory) => {
      await runInChildProcess(import.meta.url, "runUntilMaxTurns", { ...job, directory, maxTurns: 400 });
      return runInChildProcess(import.meta.url, "resumeRun", { ...job, directory });
    }),
  );
  const ms = computeMedianCost(resumed, "wallMs");
  const title = "Resuming 400 turns of 4 KB in a new process, to the answer in turn 401";
  return [{ title, measured: `${formatNumber(ms)} ms`, target: "200 ms", isMet: ms < 200 }];
}

const createClient = async (job) => (await import("../contestants/checkpointed.mjs")).streamedAgent(job);

export async function runUntilMaxTurns(job) {
  await assert.rejects((await createClient(job))(createQuestion(0)), { reason: "maxTurns" });
}

export async function resumeRun(job) {
  const sendPrompt = await createClient(job);
  const { value, cost } = await measureCost(() => sendPrompt(createQuestion(0)));
  assert.equal(value, createAnswer(job.seed, 0));
  return cost;
}

export async function measureJournalSize({ seed }) {
  const measureSize = (turns) =>
    runInTempDirectory((directory) =>
      runInChildProcess(import.meta.url, "measureJournalKb", { directory, turns, seed }),
    );
  const [shortRunKb, longRunKb] = [await measureSize(40), await measureSize(400)];
  return [
    {
      title: "Journal of 40 and 400 turns; each adds 200 bytes to `state` and returns the same 100 KB image",
      measured: `${formatNumber(shortRunKb)} KB and ${formatNumber(longRunKb)} KB`,
      target: "10× at most",
      isMet: longRunKb <= 10 * shortRunKb,
    },
  ];
}

export async function measureJournalKb({ directory, turns, seed }) {
  const { configureLogging, runAgent, tool } = await import("anyharness");
  const { ScriptedLLM } = await import("anyharness/testing");
  configureLogging({ level: "silent" });
  const image = { type: "image", mediaType: "image/png", data: randomBytes(75_000).toString("base64") };
  const run = (_input, { state }) => {
    state.notes.push(generateText(seed, 200, state.notes.length));
    return image;
  };
  const tools = [
    tool({ name: "look", description: "Shows the plot.", input: { type: "object" }, run }),
    tool({ name: "submit", description: "Ends the task.", input: { type: "object" }, run: () => "accepted" }),
  ];
  const llm = new ScriptedLLM(
    Array.from({ length: turns }, (_, turn) => ({ toolCalls: [{ name: turn < turns - 1 ? "look" : "submit" }] })),
    { record: false },
  );
  const checkpoint = join(directory, "run.jsonl");
  const task = { prompt: createQuestion(0), tools, submitTool: "submit", state: { notes: [] }, maxTurns: turns };
  const { state } = await runAgent({ ...task, llm, checkpoint });
  assert.equal(state.notes.length, turns - 1);
  return statSync(checkpoint).size / 1000;
}
