import { existsSync } from "node:fs";
import { join } from "node:path";
import { runBatch, tool } from "anyharness";
import { createTempDirectory } from "../../support/files.ts";
import { startTestServer } from "../../testing/serve.ts";
import { getPrompt, listFiles } from "../support.ts";

export const MODELS = ["openai/gpt-6-luna", "anthropic/claude-sonnet-5", "gemini/gemini-3.5-flash"];

const lookUpTool = tool({
  name: "look_up",
  description: "Look up the item.",
  input: { type: "object" },
  readOnly: true,
  run: () => "found",
});

export const submit = tool({
  name: "submit",
  description: "Submit the answer.",
  input: { type: "object", properties: { echo: { type: "string" } } },
  readOnly: true,
  run: () => "accepted",
});

export const getTurn = ({ messages }) => messages.filter(({ role }) => role === "assistant").length + 1;

/** Calls a tool in the first turn, and submits the prompt in the second. */
export function answerInTwoTurns(request) {
  const call =
    getTurn(request) === 1 ? { name: "look_up" } : { name: "submit", arguments: { echo: getPrompt(request) } };
  return { thinking: "Next step.", toolCalls: [call] };
}

/** Creates a model server and an output directory. The `taskOptions` option of `run` is merged into each run's options. */
export async function setUpRounds({ model = MODELS[0], script = answerInTwoTurns, onBatch = undefined } = {}) {
  const server = await startTestServer(script, { onBatch });
  const out = join(createTempDirectory(), "out");
  const run = (items, { taskOptions = {}, ...options } = {}) => {
    const task = (item) => ({
      prompt: `About ${item.id}`,
      tools: [lookUpTool, submit],
      submitTool: submit,
      env: { ...server.env, MODEL: model },
      ...(typeof taskOptions === "function" ? taskOptions(item) : taskOptions),
    });
    return runBatch({ items, out, task, tier: "batch", ...options });
  };
  return {
    server,
    out,
    run,
    getJobSizes: () => server.batches.map(({ requests }) => requests.length),
    listJobFiles: () => (existsSync(join(out, "rounds")) ? listFiles(out, "rounds") : []),
  };
}
