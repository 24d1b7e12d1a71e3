import { runWithServer } from "../lib/processes.mjs";

/** The results of `measureSample(name, job)` by name and round. A round has its own job and server. */
export async function measureInterleaved(names, { rounds, seed }, createRoundJob, measureSample, server) {
  const results = Object.fromEntries(names.map((name) => [name, []]));
  for (let round = 0; round < rounds; round++) {
    const runAll = async (job) => {
      for (const name of round % 2 === 0 ? names : names.toReversed())
        results[name].push(await measureSample(name, job));
    };
    await runWithServer(createRoundJob(seed + round), runAll, server);
  }
  return results;
}
