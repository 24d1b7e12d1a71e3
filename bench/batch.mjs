// npm run bench:batch [-- concurrent steady limited flaky pacing]
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { appendFileSync, existsSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { createBatchFixture, createModelReply } from "./batch/fixture.mjs";
import { measurePacing } from "./batch/pacing.mjs";
import { createRandom } from "./lib/data.mjs";
import { formatNumber, formatTable } from "./lib/markdown.mjs";
import { ROOT, runInTempDirectory } from "./lib/prepare.mjs";

execFileSync(process.execPath, ["scripts/bundle.mjs"], { cwd: ROOT, stdio: "inherit" });
const { startModelServer } = await import("../dist/testing.js");
const { runRateLimitedBatch } = await import("./batch/fixed-rate.mjs");

async function measureDuration(promise) {
  const startedAtMs = performance.now();
  return { ...(await promise), seconds: (performance.now() - startedAtMs) / 1000 };
}

/** Responses are withheld until all 1,000 runs have sent a request, so that all are in memory at once. */
async function measureConcurrent(directory) {
  const count = 1000;
  let [requestCount, releaseResponses] = [0];
  const allRequested = new Promise((resolve) => (releaseResponses = resolve));
  async function createReply(request) {
    if (++requestCount === count) releaseResponses();
    await allRequested;
    await sleep(1000);
    return createModelReply(request);
  }
  const batch = createBatchFixture(directory, { count, turns: 10, resultBytes: 4096 });
  const server = await startModelServer(createReply, { record: false });
  const exit = await batch.startCommand(server.env, "--concurrency", count).ended.finally(server.close);
  batch.checkResults(exit);
  return [["1,000 runs at once, 10 turns with 4 KB results: peak memory", `${formatNumber(exit.peakMB)} MB`]];
}

async function measureSteady(directory) {
  const count = 100_000;
  const decileTimes = [];
  let requestCount = 0;
  let command;
  function createReply(request) {
    if (++requestCount > count) return { fault: "stall" };
    if (requestCount === 1 || requestCount % (count / 10) === 0) {
      decileTimes.push(performance.now());
      command.child.kill("SIGUSR2");
    }
    return createModelReply(request);
  }
  const batch = createBatchFixture(directory, { count, turns: 1 });
  const server = await startModelServer(createReply, { record: false });
  try {
    command = batch.startCommand(server.env, "--concurrency", 64);
    const firstPass = await command.ended;
    batch.checkResults(firstPass);
    const secondPass = await measureDuration(batch.startCommand(server.env).ended);
    batch.checkResults(secondPass);
    assert.equal(requestCount, count);
    // The slowest stop: every result has to be written.
    appendFileSync(batch.items, '{"id":"stalls","pieces":0}\n');
    rmSync(join(batch.out, "results.jsonl"));
    const thirdPass = batch.startCommand(server.env);
    while (requestCount === count) await sleep(10);
    thirdPass.child.kill("SIGTERM");
    const stoppedPass = await measureDuration(thirdPass.ended);
    assert.equal(stoppedPass.code, 143);
    const hasWrittenResults = existsSync(join(batch.out, "results.jsonl"));
    if (hasWrittenResults) batch.checkResults({ ...stoppedPass, code: 0 });

    const rates = decileTimes
      .slice(1)
      .map((timeMs, index) => formatNumber((count * 100) / (timeMs - decileTimes[index])));
    // Unlike the rate, CPU time is nearly independent of other load on the machine.
    const cpu = Array.from(firstPass.stderr.matchAll(/CPU (\d+)/g), ([, microseconds]) => microseconds / 1000);
    const costs = cpu.slice(1).map((ms, index) => formatNumber((ms - cpu[index]) / (count / 10), 2));
    const runs = join(batch.out, "runs");
    const sizes = [runs, ...readdirSync(runs).map((name) => join(runs, name))].map((path) => readdirSync(path).length);
    return [
      ["100,000 items of one turn, 64 at a time: items a second in each tenth", rates.join(" ")],
      ["CPU ms an item in each tenth", costs.join(" ")],
      ["Peak memory", `${formatNumber(firstPass.peakMB)} MB`],
      ["Entries in the fullest directory", formatNumber(Math.max(...sizes))],
      ["The same command again, with nothing left to do", `${formatNumber(secondPass.seconds, 1)} s`],
      [
        "From SIGTERM to exit",
        `${formatNumber(stoppedPass.seconds, 2)} s, results ${hasWrittenResults ? "" : "not "}written`,
      ],
    ];
  } finally {
    await server.close();
  }
}

async function measureLimited(directory) {
  const limit = { count: 500, turns: 4, concurrency: 500, perSecond: 50, burst: 10 };
  const { steadyPerSecond, rejectedRatio } = await runRateLimitedBatch(directory, limit);
  const summary = `${formatNumber(steadyPerSecond, 1)} a second, ${formatNumber(rejectedRatio * 100, 1)}% rejected`;
  return [["500 runs at once against a limit of 50 requests a second", summary]];
}

async function measureFlaky(directory) {
  const random = createRandom(1);
  const faults = ["rate_limit", "overloaded", "server", "connection"];
  const createReply = (request) =>
    random() < 0.1 ? { fault: faults[Math.floor(random() * faults.length)] } : createModelReply(request);
  const batch = createBatchFixture(directory, { count: 300, turns: 4 });
  const server = await startModelServer(createReply, { record: false });
  const exit = await measureDuration(batch.startCommand(server.env).ended).finally(server.close);
  batch.checkResults(exit);
  return [["300 items of 4 turns, 8 at a time, with 10% failing requests", `${formatNumber(exit.seconds, 1)} s`]];
}

const workloads = {
  concurrent: measureConcurrent,
  steady: measureSteady,
  limited: measureLimited,
  flaky: measureFlaky,
  pacing: measurePacing,
};
const selectedWorkloads = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(workloads);
for (const name of selectedWorkloads)
  assert.ok(name in workloads, `The workloads are: ${Object.keys(workloads).join(" ")}`);
const rows = [];
for (const name of selectedWorkloads) rows.push(...(await runInTempDirectory(workloads[name])));
console.log(formatTable([`anyharness batch, on Node ${process.versions.node}`, ""], rows));
