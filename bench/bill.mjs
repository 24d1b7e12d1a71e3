// Prints each job's bill, divided by the least that the vendor's rules allow. See docs/performance.md.
// Usage: node bench/bill.mjs [JOB...] [--client NAME]... [--small]
import { execFile } from "node:child_process";
import { join } from "node:path";
import { parseArgs, promisify } from "node:util";
import { CLIENTS, JOBS, shrinkJob } from "./bill/jobs.mjs";
import { computeMinimum } from "./bill/minimum.mjs";
import { formatNumber, formatTable } from "./lib/markdown.mjs";
import { hasPeers, prepareBenchmark, ROOT, runInTempDirectory } from "./lib/prepare.mjs";

const TIMEOUT_MS = 20 * 60_000;

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { client: { type: "string", multiple: true }, small: { type: "boolean" } },
});
const isAnyharnessClient = (clientName) => CLIENTS[clientName].module === "anyharness";
const jobNames = selectNames("job", JOBS, positionals);
const clientNames = selectNames("--client", CLIENTS, values.client).filter(
  (name) => hasPeers || isAnyharnessClient(name),
);

function selectNames(parameter, table, requestedNames = []) {
  const names = Object.keys(table);
  const unknownName = requestedNames.find((name) => !names.includes(name));
  if (unknownName) throw new Error(`${parameter} must be one of ${JSON.stringify(names)}, received "${unknownName}"`);
  return requestedNames.length > 0 ? requestedNames : names;
}

function measureBill(job, clientName) {
  return runInTempDirectory(async (directory) => {
    const args = [join(ROOT, "bench/bill/measure.mjs"), JSON.stringify({ job, clientName })];
    const env = { PATH: process.env.PATH, HOME: directory, TMPDIR: directory };
    const { stdout } = await promisify(execFile)(process.execPath, args, { env, timeout: TIMEOUT_MS });
    return JSON.parse(stdout.slice(stdout.lastIndexOf('{"bill"')));
  });
}

/** An `Agent` neither waits out a long rate limit nor starts a fresh session when its context is full. */
const isFailureExpected = (job, clientName) =>
  !isAnyharnessClient(clientName) ||
  (clientName === "Agent" && (job.rateLimitedTurn || (job.windowTokens && !job.maxContextTokens)));

async function measureCell(job, clientName) {
  if (!CLIENTS[clientName].canRun(job)) return "";
  const { bill, replyCount, error } = await measureBill(job, clientName);
  const ratio = bill / computeMinimum(job);
  console.error(`${job.title}; ${clientName}: ${error ?? `${formatNumber(ratio, 3)} in ${replyCount} replies`}`);
  if (error && !isFailureExpected(job, clientName)) process.exitCode = 1;
  if (!error && ratio < (job.tier ? 0.5 : 1)) throw new Error(`The bill of ${clientName} is below the minimum`);
  return error ? "fails" : formatNumber(ratio, 2);
}

prepareBenchmark();
const rows = [];
const notes = [];
for (const jobName of jobNames) {
  const job = values.small ? shrinkJob(JOBS[jobName]) : JOBS[jobName];
  const cells = [];
  for (const clientName of clientNames) cells.push(await measureCell(job, clientName));
  rows.push([job.title, ...cells]);
  if (job.windowTokens) {
    const ratio = formatNumber(computeMinimum(job, true) / computeMinimum(job), 2);
    notes.push(`${job.title}: keeping history for as long as it fits costs at least ${ratio}.`);
  }
}
console.log([formatTable(["Job", ...clientNames], rows), ...notes].join("\n\n"));
