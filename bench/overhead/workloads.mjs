// `sizes` gives a job's sizes, and applies `scaleSize` to the variable one. `target` is the best peer's CPU time divided by ours.

const createCallWorkload = (concurrency) => ({
  task: "generate",
  script: "answer",
  sizes: (scaleSize) => ({ count: scaleSize(2000), concurrency }),
});
const createDeltaWorkload = (wire) => ({
  task: "stream",
  script: "deltas",
  wire,
  sizes: (scaleSize) => ({ deltas: scaleSize(200_000) }),
});
const createRunWorkload = (task) => ({
  task,
  script: "agent",
  sizes: (scaleSize) => ({ count: scaleSize(200), turns: 5, resultBytes: 200 }),
});

export const workloads = {
  start: {
    title: "Import and first reply",
    target: 2.5,
    task: "generate",
    script: "answer",
    withImport: true,
    sizes: () => ({}),
  },
  calls: { title: "2,000 small calls, one at a time", target: 2.5, ...createCallWorkload(1) },
  concurrent: { title: "The same, 64 at a time", target: 2.5, ...createCallWorkload(64) },
  chat: { title: "200,000 deltas, Chat", target: 2, ...createDeltaWorkload("chat") },
  anthropic: { title: "200,000 deltas, Anthropic", target: 2, ...createDeltaWorkload("anthropic") },
  gemini: { title: "200,000 deltas, Gemini", target: 8, ...createDeltaWorkload("gemini") },
  paced: {
    title: "500 paced streams at once",
    target: 2,
    memoryTarget: 2,
    task: "stream",
    script: "deltas",
    sizes: (scaleSize) => ({ count: scaleSize(500), concurrency: scaleSize(500), deltas: 200, eventIntervalMs: 20 }),
  },
  "tool-call": {
    title: "One 1 MB tool call in 20-character pieces",
    target: 2,
    task: "toolCall",
    script: "toolCall",
    sizes: (scaleSize) => ({ bytes: scaleSize(1e6) }),
  },
  runs: { title: "200 agent runs of 5 turns, 10 zod tools", target: 2, ...createRunWorkload("agent") },
  "streamed-runs": { title: "The same, streamed", target: 2.5, ...createRunWorkload("streamedAgent") },
  "long-run": {
    title: "One run of 200 turns, 4 KB results",
    target: 5,
    task: "agent",
    script: "agent",
    sizes: (scaleSize) => ({ turns: scaleSize(200), resultBytes: 4000 }),
  },
  "tls-calls": { title: "TLS: 2,000 small calls, 64 at a time", target: 2, tls: true, ...createCallWorkload(64) },
  "tls-chat": { title: "TLS: 200,000 deltas, Chat", target: 2, tls: true, ...createDeltaWorkload("chat") },
};
