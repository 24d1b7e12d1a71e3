// The jobs, and the clients that run each of them.

const RUN = {
  vendor: "anthropic",
  itemCount: 1,
  turnCount: 40,
  instructionTokens: 2000,
  itemTokens: 200,
  pageTokens: 1000,
};
const LONG_RUN = { ...RUN, turnCount: 150, windowTokens: 128_000 };
const BATCH = { ...RUN, itemCount: 200, concurrency: 32, turnCount: 4, instructionTokens: 8000, pageTokens: 500 };
const EXTRACTION = { ...BATCH, turnCount: 1, instructionTokens: 2000, itemTokens: 4000 };
const vendor = "openai";

export const JOBS = {
  turns: { ...RUN, title: "40 turns, Anthropic" },
  "turns-openai": { ...RUN, vendor, title: "40 turns, OpenAI" },
  batch: { ...BATCH, title: "Batch, Anthropic" },
  "batch-openai": { ...BATCH, vendor, title: "Batch, OpenAI" },
  "batch-prompt": { ...BATCH, hasInstructionsInPrompt: true, title: "Batch, shared text in `prompt`, Anthropic" },
  extraction: { ...EXTRACTION, title: "One-request items, Anthropic" },
  "extraction-openai": { ...EXTRACTION, vendor, title: "One-request items, OpenAI" },
  "single-call": { ...RUN, vendor, turnCount: 1, itemTokens: 20_000, title: "A single call, OpenAI" },
  window: { ...LONG_RUN, title: "150 turns, 128k window" },
  context: { ...LONG_RUN, maxContextTokens: 120_000, title: "150 turns, `context.maxTokens` 120,000" },
  "rate-limit": { ...RUN, rateLimitedTurn: 21, title: "Six-minute rate limit" },
  "rate-limit-strict": { ...RUN, rateLimitedTurn: 21, limitsRenewals: true, title: "The same, renewals refused too" },
  flex: { ...BATCH, vendor, tier: "flex", title: 'Batch, `tier: "flex"`, OpenAI' },
  rounds: { ...BATCH, tier: "batch", title: 'Batch, `tier: "batch"`, Anthropic' },
  "rounds-openai": { ...BATCH, vendor, tier: "batch", title: 'Batch, `tier: "batch"`, OpenAI' },
};

/** The small run: the same jobs with fewer items. */
export const shrinkJob = (job) => (job.itemCount > 1 ? { ...job, itemCount: 24, concurrency: 8 } : job);

const isSynchronous = (job) => job.tier !== "batch";
const createHarnessClient = (harness, canRun) => ({ module: "anyharness", options: { harness }, canRun });

export const CLIENTS = {
  Agent: { module: "anyharness", options: { usesAgent: true }, canRun: (job) => job.itemCount === 1 },
  llm: { module: "anyharness", options: { usesLLM: true }, canRun: isSynchronous },
  native: createHarnessClient("native", () => true),
  claude: createHarnessClient("claude", (job) => job.vendor === "anthropic" && isSynchronous(job)),
  openai: createHarnessClient("openai", (job) => job.vendor === "openai" && isSynchronous(job)),
  deepseek: createHarnessClient("deepseek", (job) => job.vendor === "openai" && isSynchronous(job)),
  "AI SDK": { module: "ai", options: {}, canRun: (job) => !job.tier },
  "AI SDK, tuned": { module: "ai", options: { isTuned: true }, canRun: isSynchronous },
  LangChain: { module: "langchain", options: {}, canRun: (job) => !job.tier },
  "LangChain, tuned": { module: "langchain", options: { isTuned: true }, canRun: isSynchronous },
};
