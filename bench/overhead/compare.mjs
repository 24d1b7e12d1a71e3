// The overhead table: each workload on every library.
import { formatNumber, formatTable } from "../lib/markdown.mjs";
import { computeMedianCost, computeMedianRatio } from "../lib/measure.mjs";
import { createCertificate, runInTempDirectory } from "../lib/prepare.mjs";
import { runInChildProcess, runWithServer, TimeoutError } from "../lib/processes.mjs";
import { createJob } from "./job.mjs";
import { workloads } from "./workloads.mjs";

export const contestants = {
  ours: { title: "anyharness" },
  floor: { title: "Floor" },
  official: { title: "Official SDK" },
  xsai: { title: "xsai", chatOnly: true },
  ai: { title: "ai" },
  agents: { title: "OpenAI Agents", chatOnly: true },
  pi: { title: "pi" },
  langchain: { title: "LangChain" },
};

const TIMEOUT_MS = 30_000;
/** A peer that takes this many times the best one's CPU in the first round runs no further rounds. */
const ELIMINATION_RATIO = 2;
/** If the floor's speedup over the best peer is below this, a cost within `MAX_FLOOR_RATIO` of the floor meets the target. */
const MIN_FLOOR_SPEEDUP = 2.3;
const MAX_FLOOR_RATIO = 1.15;

/** `contestant` names a file in contestants/. */
export const measureContestant = (contestant, job, options) =>
  runInChildProcess(import.meta.resolve("./job.mjs"), "measureJob", { ...job, contestant }, options);

export const isPeer = (name) => name !== "ours" && name !== "floor";

/** Each contestant's cost in each round. A peer that timed out has none. */
export async function measureWorkload(workload, { names, rounds, seed, scale }) {
  let activeNames = names.filter((name) => !(workload.wire && workload.wire !== "chat" && contestants[name].chatOnly));
  const costs = Object.fromEntries(activeNames.map((name) => [name, []]));
  await runInTempDirectory(async (directory) => {
    const certificate = workload.tls && createCertificate(directory);
    const options = { env: { NODE_EXTRA_CA_CERTS: certificate }, timeoutMs: TIMEOUT_MS * Math.max(scale, 1) };
    for (let round = 0; round < rounds; round++) {
      await runWithServer({ ...createJob(workload, seed + round, scale), certificate }, async (job) => {
        for (const name of activeNames) {
          try {
            costs[name].push(await measureContestant(name, job, options));
          } catch (error) {
            if (!(error instanceof TimeoutError && isPeer(name))) throw error;
          }
        }
      });
      const getFirstCpuMs = (name) => costs[name][0]?.cpuMs ?? Infinity;
      const maxCpuMs = ELIMINATION_RATIO * Math.min(...activeNames.filter(isPeer).map(getFirstCpuMs));
      activeNames = activeNames.filter(
        (name) => !isPeer(name) || (costs[name].length > round && getFirstCpuMs(name) < maxCpuMs),
      );
      activeNames.push(...activeNames.splice(0, 1));
    }
  });
  return costs;
}

/** The costs of the peer with the lowest cost relative to anyharness. */
export function findBestPeer(costs, field) {
  const peers = Object.keys(costs).filter((name) => isPeer(name) && costs[name].length > 0);
  const computeSpeedup = (name) => computeMedianRatio(costs[name], costs.ours, field);
  return costs[peers.toSorted((a, b) => computeSpeedup(a) - computeSpeedup(b))[0]];
}

function formatRow(title, target, costs, field, { names, rounds, scale }) {
  const formatCell = (samples) => {
    if (!samples) return "–";
    if (samples.length === 0) return `over ${(TIMEOUT_MS * Math.max(scale, 1)) / 1000} s`;
    return formatNumber(computeMedianCost(samples, field)) + (samples.length < rounds ? "†" : "");
  };
  return [title, ...names.map((name) => formatCell(costs[name])), ...formatTargetCells(target, costs, field)];
}

function formatTargetCells(target, costs, field) {
  const bestPeerCosts = costs.ours && findBestPeer(costs, field);
  const floorRatio = costs.ours && costs.floor && computeMedianRatio(costs.ours, costs.floor, field);
  const floorCell = floorRatio ? formatNumber(floorRatio, 2) : "–";
  if (!bestPeerCosts) return [floorCell, "–", "–"];
  const speedup = computeMedianRatio(bestPeerCosts, costs.ours, field);
  const isNearFloor =
    floorRatio <= MAX_FLOOR_RATIO && computeMedianRatio(bestPeerCosts, costs.floor, field) < MIN_FLOOR_SPEEDUP;
  const outcome = speedup >= target ? "met" : isNearFloor ? "near the floor" : "missed";
  return [floorCell, `**${formatNumber(speedup, 2)}**`, `${target}, ${outcome}`];
}

export async function createOverheadTable(selectedWorkloads, settings) {
  const rows = [];
  for (const name of selectedWorkloads) {
    const { title, target, memoryTarget } = workloads[name];
    console.error(title);
    const costs = await measureWorkload(workloads[name], settings);
    rows.push(formatRow(title, target, costs, "cpuMs", settings));
    if (memoryTarget) rows.push(formatRow("The same, peak memory in MB", memoryTarget, costs, "peakMb", settings));
  }
  const titles = settings.names.map((name) => contestants[name].title);
  return formatTable(["CPU time in ms", ...titles, "Ours ÷ floor", "Best peer ÷ ours", "Target"], rows);
}
