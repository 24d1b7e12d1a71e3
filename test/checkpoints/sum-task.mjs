import { appendFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { accept, configureLogging, runAgent, tool } from "anyharness";

configureLogging({ level: "silent" });

const EMPTY_SCHEMA = { type: "object", properties: {} };
const VALUE_SCHEMA = {
  type: "object",
  properties: { index: { type: "number" }, value: { type: "number" } },
  required: ["index", "value"],
};

/**
 * Runs a task that stores `valueCount` values and submits their sum. Each handler start is appended to `handlerLogPath`.
 * The process is killed in the handler of `killToolName`. Other settings are options of `runAgent`.
 */
export function runSumTask({ valueCount, handlerLogPath, killToolName, ...options }) {
  async function logHandlerStart(name, callId, index) {
    if (handlerLogPath) appendFileSync(handlerLogPath, `${JSON.stringify({ name, callId, index })}\n`);
    if (name === killToolName) process.kill(process.pid, "SIGKILL");
    await sleep(4);
  }

  const tools = [
    tool({
      name: "store_value",
      description: "Store one value.",
      input: VALUE_SCHEMA,
      async run({ index, value }, { state, callId }) {
        state.values.push(value);
        await logHandlerStart("store_value", callId, index);
        return `stored value ${index}`;
      },
    }),
    tool({
      name: "read_status",
      description: "Read the status.",
      input: EMPTY_SCHEMA,
      readOnly: true,
      run: (_input, { callId }) => logHandlerStart("read_status", callId).then(() => "status: ready"),
    }),
    tool({
      name: "submit_sum",
      description: "Submit the sum of the stored values.",
      input: EMPTY_SCHEMA,
      run(_input, { state: { values } }) {
        if (values.length !== valueCount) throw new Error(`Expected ${valueCount} values, received ${values.length}`);
        return accept(values.reduce((sum, value) => sum + value, 0));
      },
    }),
  ];
  const task = { prompt: "Store the values.", tools, submitTool: "submit_sum", state: { values: [] }, maxTurns: 100 };
  return runAgent({ ...task, ...options });
}
