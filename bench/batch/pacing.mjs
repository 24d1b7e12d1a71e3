// The pacer's throughput on a virtual clock, as a percentage of the rate that the simulated vendor allows.
import { createJiti } from "jiti";
import { formatNumber } from "../lib/markdown.mjs";

const RETRY_AFTER_FORMATS = ["exact", "seconds", "none"];
const SEEDS = [1, 2, 3];

function formatRange(ratios) {
  const [min, max] = [Math.min(...ratios), Math.max(...ratios)].map((ratio) => formatNumber(ratio * 100));
  return min === max ? `${min}%` : `${min}–${max}%`;
}

export async function measurePacing() {
  const simulation = await createJiti(import.meta.url).import("../../test/batch/simulation.ts");
  const { FIXED_LIMITS, MIXED_LIMITS, RANDOM_REJECTIONS, runSimulation } = simulation;
  const rows = [];
  for (const [name, allowedPerSecond, createOptions] of [...FIXED_LIMITS, ...MIXED_LIMITS]) {
    for (const headers of ["none", "requests"]) {
      const results = [];
      for (const retryAfter of RETRY_AFTER_FORMATS)
        results.push(await runSimulation({ ...createOptions(), retryAfter, headers }));
      const throughput = formatRange(results.map(({ perSecond }) => perSecond / allowedPerSecond));
      const rejectedRange = formatRange(results.map(({ rejectedRatio }) => rejectedRatio));
      const title = `Simulated ${name}, ${headers === "none" ? "without" : "with"} headers`;
      rows.push([title, `${throughput} of the limit, ${rejectedRange} rejected`]);
    }
  }
  for (const [name, createOptions] of RANDOM_REJECTIONS) {
    for (const retryAfter of ["seconds", "none"]) {
      const ratios = [];
      for (const seed of SEEDS) {
        const pacedResult = await runSimulation({ ...createOptions(seed), retryAfter });
        const plainResult = await runSimulation({ ...createOptions(seed), retryAfter, pacerCount: 0 });
        ratios.push(pacedResult.perSecond / plainResult.perSecond);
      }
      const title = `Simulated ${name}, ${retryAfter === "none" ? "without" : "with"} Retry-After`;
      rows.push([title, `${formatRange(ratios)} of plain loops`]);
    }
  }
  return rows;
}
