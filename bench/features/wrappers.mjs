import { formatRatio } from "../lib/markdown.mjs";
import { computeMedianRatio } from "../lib/measure.mjs";
import { measureContestant } from "../overhead/compare.mjs";
import { createJob } from "../overhead/job.mjs";
import { workloads } from "../overhead/workloads.mjs";
import { measureInterleaved } from "./rounds.mjs";

export async function measureWrappers(settings) {
  // The difference is close to the measurement noise, so the round count is tripled.
  const extendedSettings = { ...settings, rounds: settings.rounds * 3 };
  const { ours, wrapped } = await measureInterleaved(
    ["ours", "wrapped"],
    extendedSettings,
    (seed) => createJob(workloads.calls, seed),
    measureContestant,
  );
  const cost = computeMedianRatio(wrapped, ours);
  const title = "2,000 small calls through all four wrappers";
  return [{ title, measured: `${formatRatio(cost)} the CPU of a bare provider`, target: "1.10×", isMet: cost < 1.1 }];
}
