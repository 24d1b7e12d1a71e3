import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { configureLogging, runBatch, tool } from "anyharness";
import { startModelServer } from "anyharness/testing";
import { createTempDirectory } from "../support/files.ts";

configureLogging({ level: "silent" });

/** A request costs $0.01 on `cheap` and $0.10 on `strong`. */
export const PRICES = { "groq/cheap": { input: 10, output: 0 }, "groq/strong": { input: 100, output: 0 } };
export const USAGE = { promptTokens: 1000, completionTokens: 0 };

/** An answer that makes the vendor reject the item's request. */
export const INVALID_REQUEST = Symbol("invalid request");

const submitTool = tool({
  name: "submit_answer",
  description: "Submits.",
  input: { type: "object" },
  run: () => "accepted",
});

export const createSubmitReply = (answer) => ({
  toolCalls: [{ name: "submit_answer", arguments: answer }],
  usage: USAGE,
});

/**
 * Runs a batch with one item for each key of `answers`, and returns its directory. A function in `answers` receives the
 * request and returns the reply. `taskOptions` is merged into each run's options, and `options` into those of the batch.
 */
export async function runScriptedBatch(answers, { model = "groq/cheap", taskOptions = {}, ...options } = {}) {
  await using server = await startModelServer((request) => {
    const prompt = JSON.stringify(request.messages.find(({ role }) => role === "user").content);
    const answer = Object.values(answers)[Number(prompt.match(/Item (\d+)/)[1])];
    if (answer === INVALID_REQUEST) return { fault: "invalid_request" };
    return typeof answer === "function" ? answer(request) : createSubmitReply(answer);
  });
  const ids = Object.keys(answers);
  const { out = join(createTempDirectory(), "out"), items = ids.map((id) => ({ id })) } = options;
  const createTask = ({ id, text }) => ({
    prompt: `Item ${ids.indexOf(id ?? text)}`,
    tools: [submitTool],
    submitTool,
    prices: PRICES,
    env: { ...server.env, MODEL: model },
    ...(typeof taskOptions === "function" ? taskOptions({ id }) : taskOptions),
  });
  await runBatch({ ...options, items, out, task: createTask });
  return out;
}

export function writeTempFile(name, content) {
  const path = join(createTempDirectory(), name);
  writeFileSync(path, content);
  return path;
}

export const readJsonLines = (path) => readFileSync(path, "utf8").trimEnd().split("\n").map(JSON.parse);

/** Text that spreadsheets convert, evaluate or cannot store. */
export const SPREADSHEET_EDGE_CASES = {
  zeros: "00123",
  digits: "12345678901234567890",
  formula: '=HYPERLINK("a","b")',
  plus: "+1+1",
  minus: "-1+1",
  at: "@SUM(1)",
  date: "1/2",
  control: "a\u0001b\u001bc",
  escape: "_x0041_",
  markup: '<b>&amp;"</b>',
  lines: "a\nb",
  padded: " a ",
  semicolon: "a;=1+1",
  unicode: "Müller 請求書 🧾",
};
