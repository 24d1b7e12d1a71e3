import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { collectText, createMessages } from "../contestants/common.mjs";
import { createProvider, generate } from "../contestants/ours.mjs";
import { createAnswer, createQuestion, generateWords } from "../lib/data.mjs";
import { formatNumber } from "../lib/markdown.mjs";
import { computeMedianRatio, runConcurrently } from "../lib/measure.mjs";
import { getTransferredBytes, runInChildProcess, runWithServer } from "../lib/processes.mjs";
import { measureContestant } from "../overhead/compare.mjs";
import { createJob } from "../overhead/job.mjs";
import { workloads } from "../overhead/workloads.mjs";
import { measureInterleaved } from "./rounds.mjs";

/** Each entry is a title, a workload name and the base scale. */
const SCALED_WORKLOADS = [
  ["2,000 to 20,000 small calls", "concurrent", 1],
  ["100,000 to 1,000,000 deltas", "chat", 0.5],
  ["A tool call of 1 to 10 MB", "tool-call", 1],
  ["100 to 1,000 paced streams", "paced", 0.2],
  ["200 to 2,000 agent runs", "streamed-runs", 1],
  ["One run of 50 to 500 turns", "long-run", 0.25],
];

export async function measureGrowth(settings) {
  const reducedSettings = { ...settings, rounds: Math.min(settings.rounds, 3) };
  const measureSample = async (name, job) => ({
    ...(await measureContestant(name, job)),
    bytes: await getTransferredBytes(job),
  });
  const rows = [];
  for (const [title, name, baseScale] of SCALED_WORKLOADS) {
    const measureAtScale = async (scale) =>
      (
        await measureInterleaved(
          ["ours"],
          reducedSettings,
          (seed) => createJob(workloads[name], seed, scale),
          measureSample,
        )
      ).ours;
    const [smallCosts, largeCosts] = [await measureAtScale(baseScale), await measureAtScale(baseScale * 10)];
    const [bytes, cpu, memory] = ["bytes", "cpuMs", "peakMb"].map((field) =>
      computeMedianRatio(largeCosts, smallCosts, field),
    );
    rows.push({
      title,
      measured: `${formatNumber(bytes, 1)}× the bytes, ${formatNumber(cpu, 1)}× the CPU, ${formatNumber(memory, 1)}× the memory`,
      target: "as the bytes at most",
      isMet: Math.max(cpu, memory) <= bytes,
    });
  }
  return rows;
}

const GC_OPTIONS = { flags: ["--expose-gc"] };

function getRetainedMb() {
  globalThis.gc();
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return (heapUsed + arrayBuffers) / 2 ** 20;
}

export async function measureBackPressure({ seed }) {
  const rows = [];
  for (const streamSource of ["llm", "agent"]) {
    const { sentBytes, totalBytes, growthMb } = await runWithServer(
      { ...createJob(workloads.chat, seed), streamSource },
      (job) => runInChildProcess(import.meta.url, "pauseReader", job, GC_OPTIONS),
    );
    rows.push({
      title: `A reader of \`${streamSource}.stream\` that stops for 2 s after its first delta`,
      measured: `${formatNumber(sentBytes / 1e6)} of ${formatNumber(totalBytes / 1e6)} MB are sent meanwhile; the heap grows by ${formatNumber(growthMb, 1)} MB`,
      target: "the server waits",
      isMet: sentBytes < totalBytes / 2,
    });
  }
  return rows;
}

export async function pauseReader(job) {
  const { Agent } = await import("anyharness");
  const llm = await createProvider(job);
  const stream =
    job.streamSource === "llm"
      ? llm.stream(createMessages(createQuestion(0)))
      : new Agent(llm).stream(createQuestion(0));
  const reader = stream[Symbol.asyncIterator]();
  const { value: firstText } = await reader.next();
  const initialMb = getRetainedMb();
  await sleep(2000);
  const growthMb = Math.max(getRetainedMb() - initialMb, 0);
  const sentBytes = await getTransferredBytes(job);
  assert.equal(firstText + (await collectText(reader)), generateWords(job.seed, job.deltas).join(""));
  return { sentBytes, totalBytes: await getTransferredBytes(job), growthMb };
}

export async function measureHeap({ seed }) {
  const retainedMb = await runWithServer(createJob(workloads.concurrent, seed), (job) =>
    runInChildProcess(import.meta.url, "sampleHeapOverCalls", job, GC_OPTIONS),
  );
  return [
    {
      title: "Heap after 10,000 and after 100,000 calls",
      measured: `${formatNumber(retainedMb[0], 1)} and ${formatNumber(retainedMb.at(-1), 1)} MB`,
      target: "flat",
      isMet: retainedMb.at(-1) - retainedMb[0] < 1,
    },
  ];
}

export async function sampleHeapOverCalls(job) {
  const sendPrompt = await generate(job);
  return runConcurrently(10, 1, async () => {
    await runConcurrently(10_000, job.concurrency, async (id) =>
      assert.equal(await sendPrompt(createQuestion(id)), createAnswer(job.seed, id)),
    );
    return getRetainedMb();
  });
}
