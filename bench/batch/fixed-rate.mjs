import { startModelServer } from "../../dist/testing.js";
import { createBatchFixture, createModelReply } from "./fixture.mjs";

/** Runs a batch with excess concurrency against a server that allows `perSecond` requests, in bursts of `burst`. */
export async function runRateLimitedBatch(directory, { count, turns, concurrency, perSecond, burst }) {
  const responseTimes = [];
  let rejectedCount = 0;
  let [tokenCount, updatedAtMs] = [burst, performance.now()];
  function createReply(request) {
    const now = performance.now();
    tokenCount = Math.min(burst, tokenCount + ((now - updatedAtMs) * perSecond) / 1000);
    updatedAtMs = now;
    if (tokenCount < 1) {
      rejectedCount++;
      return { fault: "rate_limit", retryAfterMs: Math.ceil(((1 - tokenCount) * 1000) / perSecond) };
    }
    tokenCount--;
    responseTimes.push(now);
    return createModelReply(request);
  }

  const batch = createBatchFixture(directory, { count, turns });
  const server = await startModelServer(createReply, { record: false });
  batch.checkResults(await batch.startCommand(server.env, "--concurrency", concurrency).ended.finally(server.close));
  const steadyTimes = responseTimes.slice(responseTimes.length / 4);
  return {
    answered: responseTimes.length,
    rejectedRatio: rejectedCount / (rejectedCount + responseTimes.length),
    steadyPerSecond: ((steadyTimes.length - 1) * 1000) / (steadyTimes.at(-1) - steadyTimes[0]),
  };
}
