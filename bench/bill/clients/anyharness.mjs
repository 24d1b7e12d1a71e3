// Our interfaces, with default settings apart from those that define the job.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Agent, accept, createLLM, runAgent, runBatch, tool } from "anyharness";
import { runInTempDirectory } from "../../lib/prepare.mjs";
import { ANSWER, createPageText, createPrompts, FETCH_TOOL, MODELS } from "../workload.mjs";

export async function runJob(job, { url, harness, usesAgent, usesLLM }) {
  const model = `${job.vendor}/${MODELS[job.vendor]}`;
  const env = {
    PATH: process.env.PATH,
    HOME: process.env.HOME,
    ANTHROPIC_BASE_URL: url,
    ANTHROPIC_API_KEY: "benchmark-key",
    OPENAI_BASE_URL: `${url}/v1`,
    OPENAI_API_KEY: "benchmark-key",
    // On OpenAI's own host this is the default.
    OPENAI_AGENTS_API: "responses",
  };
  const { name, description, schema } = FETCH_TOOL;
  const fetchPage = tool({
    name,
    description,
    input: schema,
    readOnly: true,
    run: ({ page }) => createPageText(job, page),
  });
  const submit = tool({
    name: "submit",
    description: "Ends the task.",
    input: { type: "object" },
    run: () => accept(ANSWER),
  });
  const tools = job.turnCount > 1 ? [fetchPage] : [];
  const limits = {
    maxTurns: 2 * job.turnCount + 10,
    context: job.maxContextTokens && { maxTokens: job.maxContextTokens },
  };
  const providerOptions = { env, ...(job.vendor === "openai" && { api: "responses" }) };

  if (usesAgent) {
    const { system, prompt } = createPrompts(job, 0);
    const agent = new Agent(createLLM(model, providerOptions), { system, tools, ...limits });
    return [(await agent.run(prompt)).output];
  }
  const backend = usesLLM ? { llm: createLLM(model, { ...providerOptions, tier: job.tier }) } : { harness, model, env };
  const createTask = ({ id }) => ({
    ...createPrompts(job, id),
    ...backend,
    ...limits,
    tools: [...tools, submit],
    submitTool: submit,
  });
  if (job.itemCount === 1) return [(await runAgent(createTask({ id: 0 }))).submitted];

  return runInTempDirectory(async (out) => {
    const items = Array.from({ length: job.itemCount }, (_, id) => ({ id }));
    await runBatch({
      items,
      task: createTask,
      out,
      concurrency: job.concurrency,
      tier: usesLLM ? undefined : job.tier,
    });
    const lines = readFileSync(join(out, "results.jsonl"), "utf8").trim().split("\n");
    return lines.map((line) => JSON.parse(line).submitted ?? line);
  });
}
