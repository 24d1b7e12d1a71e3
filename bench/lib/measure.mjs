/** Returns the result and the cost of `operation`. CPU time is that of all threads, in user and system mode. */
export async function measureCost(operation) {
  const startedAt = process.hrtime.bigint();
  const startUsage = process.cpuUsage();
  const value = await operation();
  const { user, system } = process.cpuUsage(startUsage);
  const wallMs = Number(process.hrtime.bigint() - startedAt) / 1e6;
  return { value, cost: { cpuMs: (user + system) / 1000, wallMs, peakMb: process.resourceUsage().maxRSS / 1024 } };
}

/** The results of `task(0)` to `task(count - 1)`, with at most `concurrency` running at a time. */
export async function runConcurrently(count, concurrency, task) {
  const results = [];
  let nextId = 0;
  async function runWorker() {
    for (let id = nextId++; id < count; id = nextId++) results[id] = await task(id);
  }
  await Promise.all(Array.from({ length: concurrency }, runWorker));
  return results;
}

export function computeMedian(values) {
  const sortedValues = values.toSorted((a, b) => a - b);
  const middleIndex = (sortedValues.length - 1) / 2;
  return (sortedValues[Math.floor(middleIndex)] + sortedValues[Math.ceil(middleIndex)]) / 2;
}

/** The median of the ratios within each round. Rounds differ in size and content, so only samples of one round are comparable. */
export const computeMedianRatio = (numerators, denominators, field = "cpuMs") =>
  computeMedian(
    numerators.slice(0, denominators.length).map((cost, round) => cost[field] / denominators[round][field]),
  );

export const computeMedianCost = (costs, field = "cpuMs") => computeMedian(costs.map((cost) => cost[field]));
