// runAgent on each SDK, against that SDK driven directly. `startModelServer` is the model, because it supports all three protocols.
import assert from "node:assert/strict";
import {
  createAnswer,
  createQuestion,
  createSubmitTool,
  createToolResults,
  createToolSpecs,
  createTools,
  parseQuestionId,
  SYSTEM_PROMPT,
} from "../lib/data.mjs";
import { formatNumber, formatRatio } from "../lib/markdown.mjs";
import { computeMedianCost, computeMedianRatio, measureCost, runConcurrently } from "../lib/measure.mjs";
import { runInTempDirectory } from "../lib/prepare.mjs";
import { runInChildProcess } from "../lib/processes.mjs";
import { measureInterleaved } from "./rounds.mjs";

/** Claude Code runs in a child process, so its metric is wall time. */
const HARNESSES = {
  openai: { model: "openai/gpt-6-luna", count: 20, field: "cpuMs" },
  deepseek: { model: "deepseek/deepseek-v4-flash", count: 20, field: "cpuMs" },
  claude: { model: "anthropic/claude-sonnet-5", count: 3, field: "wallMs" },
};

export async function measureHarnesses(settings) {
  const rows = [];
  for (const [harness, { field, ...harnessOptions }] of Object.entries(HARNESSES)) {
    const createRoundJob = (seed) => ({ ...harnessOptions, harness, seed, turns: 10, resultBytes: 200 });
    const measureSample = (driver, job) =>
      runInTempDirectory((directory) =>
        runInChildProcess(
          import.meta.url,
          "measureDriver",
          { ...job, driver, directory },
          { env: { HOME: directory } },
        ),
      );
    const { ours, direct } = await measureInterleaved(
      ["ours", "direct"],
      settings,
      createRoundJob,
      measureSample,
      import.meta.url,
    );
    const [cost, startMs] = [computeMedianRatio(ours, direct, field), computeMedianCost(ours, "startMs")];
    rows.push({
      title: `\`runAgent\` on \`${harness}\`: ${harnessOptions.count} runs of 10 turns`,
      measured: `${formatRatio(cost)} the ${field === "cpuMs" ? "CPU" : "time"} of the SDK alone; first tool call after ${formatNumber(startMs)} ms`,
      target: "1.15× and 1 s",
      isMet: cost <= 1.15 && startMs < 1000,
    });
  }
  return rows;
}

export async function startServer(job) {
  const { startModelServer } = await import("anyharness/testing");
  const toolSpecs = createToolSpecs(job.seed);
  const expected = createToolResults(job);
  const createReply = ({ messages }) => {
    const id = parseQuestionId(JSON.stringify(messages.find(({ role }) => role === "user").content));
    const results = messages.filter(({ role }) => role === "tool");
    const turn = results.length;
    assert(results.every(({ content }, index) => content.startsWith(expected[index])));
    const { name, example } = toolSpecs[(id + turn) % toolSpecs.length];
    const submit = { name: "submit", arguments: { answer: createAnswer(job.seed, id) } };
    return { toolCalls: [turn < job.turns - 1 ? { name, arguments: { turn, ...example } } : submit] };
  };
  return { env: (await startModelServer(createReply, { record: false })).env };
}

async function createRunAgentClient({ harness, model, env, turns }, definitions) {
  const { configureLogging, runAgent, tool } = await import("anyharness");
  configureLogging({ level: "silent" });
  const task = { harness, model, env, system: SYSTEM_PROMPT, submitTool: "submit", maxTurns: turns };
  const tools = definitions.map((definition) => tool(definition));
  return async (prompt) => (await runAgent({ ...task, tools, prompt })).submitted.answer;
}

/** The first run loads the SDK, and gives `startMs`. The cost is that of the runs after it. */
export async function measureDriver(job) {
  let firstCallAt;
  const recordFirstCall = (run) => (input) => {
    firstCallAt ??= performance.now();
    return run(input);
  };
  const tools = [...(await createTools(job)), await createSubmitTool()].map((tool) => ({
    ...tool,
    run: recordFirstCall(tool.run),
  }));
  const startedAt = performance.now();
  const createClient =
    job.driver === "ours" ? createRunAgentClient : (await import(`./sdks/${job.harness}.mjs`)).createDirectClient;
  const sendPrompt = await createClient(job, tools);
  const checkAnswer = async (id) => assert.equal(await sendPrompt(createQuestion(id)), createAnswer(job.seed, id));
  await checkAnswer(job.count);
  const { cost } = await measureCost(() => runConcurrently(job.count, 1, checkAnswer));
  return { ...cost, startMs: firstCallAt - startedAt };
}
