import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { configureLogging, runBatch, tool } from "anyharness";
import { startModelServer } from "anyharness/testing";
import { onTestFinished } from "vitest";
import { createTempDirectory } from "../support/files.ts";

configureLogging({ level: "silent" });

export const submit = tool({
  name: "submit",
  description: "Hand in the answer.",
  input: { type: "object", properties: { echo: { type: "string" } }, required: ["echo"] },
  run: () => "accepted",
});

export const getPrompt = ({ messages }) => messages.find(({ role }) => role === "user").content.split("\n")[0];
export const echoPrompt = (request) => ({ toolCalls: [{ name: "submit", arguments: { echo: getPrompt(request) } }] });

export const createItems = (...ids) => ids.map((id) => ({ id }));
export const createNumberedItems = (count) => Array.from({ length: count }, (_, id) => ({ id }));
export const readLines = (path) => readFileSync(path, "utf8").split("\n").slice(0, -1);
export const readResults = (out) => readLines(join(out, "results.jsonl")).map((line) => JSON.parse(line));
export const readIds = (out) => readResults(out).map(({ id }) => id);
export const listFiles = (out, name) =>
  readdirSync(join(out, name), { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => join(entry.parentPath, entry.name));

/** Creates a model server and an output directory. The `taskOptions` option of `run` is merged into each run's options. */
export async function setUpBatch(script = echoPrompt) {
  const server = await startModelServer(script);
  onTestFinished(server.close);
  const out = join(createTempDirectory(), "out");
  const task = (item, taskOptions = {}) => ({
    prompt: `About ${item.id ?? item.text ?? item}`,
    tools: [submit],
    submitTool: submit,
    env: { ...server.env, MODEL: "openai/gpt-6-luna" },
    ...(typeof taskOptions === "function" ? taskOptions(item) : taskOptions),
  });
  const run = (items, { taskOptions, ...options } = {}) =>
    runBatch({ items, out, task: (item) => task(item, taskOptions), ...options });
  return { server, out, task, run, listPrompts: () => server.requests.map(getPrompt) };
}
