import { createAnswer, createQuestion, createRandom, generateText, generateWords } from "../lib/data.mjs";
import { measureCost, runConcurrently } from "../lib/measure.mjs";

/** One round of a workload. Its size is within 5% of `scale` times the default size. */
export function createJob({ task, script, wire = "chat", withImport, sizes }, seed, scale = 1) {
  const factor = scale * (0.95 + createRandom(seed)() / 10);
  const scaleSize = (defaultSize) => Math.max(2, Math.round(defaultSize * factor));
  return { task, script, wire, withImport, seed, count: 1, concurrency: 1, ...sizes(scaleSize) };
}

const expectations = {
  answer: ({ seed }, id) => createAnswer(seed, id),
  agent: ({ seed }, id) => createAnswer(seed, id),
  deltas: ({ seed, deltas }) => generateWords(seed, deltas).join(""),
  toolCall: ({ seed, bytes }) => generateText(seed, bytes),
};

/**
 * Runs in a child process. A contestant exports a function for each task, which configures its library for the job
 * and returns a function from a prompt to the reply's text.
 */
export async function measureJob({ contestant, ...job }) {
  const createClient = (await import(`../contestants/${contestant}.mjs`))[job.task];
  const preparedClient = job.withImport ? undefined : await createClient(job);
  // Lets background JIT compilation and garbage collection from the setup finish.
  await new Promise((resolve) => setTimeout(resolve, 100));
  const { value: replies, cost } = await measureCost(async () => {
    const sendPrompt = preparedClient ?? (await createClient(job));
    return runConcurrently(job.count, job.concurrency, (id) => sendPrompt(createQuestion(id)));
  });
  const mismatchIndex = replies.findIndex((reply, id) => reply !== expectations[job.script](job, id));
  if (mismatchIndex >= 0)
    throw new Error(`${contestant} returned an unexpected reply: ${String(replies[mismatchIndex]).slice(0, 200)}`);
  return cost;
}
