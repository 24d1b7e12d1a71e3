// npm run bench:chaos [-- SEED]
import { execFileSync } from "node:child_process";
import { formatNumber, formatTable } from "./lib/markdown.mjs";
import { ROOT, runInTempDirectory } from "./lib/prepare.mjs";

execFileSync(process.execPath, ["scripts/bundle.mjs"], { cwd: ROOT, stdio: "inherit" });
const { runChaosBatch } = await import("./batch/chaos.mjs");

const options = { count: 1000, concurrency: 32, outageMs: 10_000, seed: Number(process.argv[2] ?? 0) };
console.log(
  `1,000 items of 10 turns, ${options.concurrency} at a time, seed ${options.seed}, Node ${process.versions.node}`,
);
const startedAtMs = performance.now();
const { requests, minRequestCount, extraRequestRatio, killCount, interrupted } = await runInTempDirectory((directory) =>
  runChaosBatch(directory, options),
);

const rows = [
  ["Calls needed without faults", minRequestCount],
  ["Calls answered, and so paid for", requests.answered],
  ["Refused with 429", requests["429"]],
  ["Failed with 5xx", requests["5xx"]],
  ["Cut in mid-stream", requests.cut],
  ["Stalled", requests.stalled],
  [`Sent into the outage of ${options.outageMs / 1000} s`, requests.outage],
  ["Sent with the revoked key", requests.revoked],
  ["Kills", killCount],
  ["Handlers that a kill interrupted", interrupted],
];
console.log(
  `\n${formatTable(
    ["", "Count"],
    rows.map(([name, count]) => [name, formatNumber(count)]),
  )}\n`,
);
console.log("Every item has one correct result, and no finished handler ran again.");
console.log(
  `${formatNumber(extraRequestRatio * 100, 2)}% more calls were answered than needed, in ${formatNumber((performance.now() - startedAtMs) / 1000)} s.`,
);
