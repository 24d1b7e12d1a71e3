// An application that runs the harness, and uses the SDK in the scenario that its argument names. It prints its observations.
import { createRequire } from "node:module";
import { configureLogging, runAgent, tool } from "anyharness";

const observations = [];
const recordName = (item) => observations.push(item.name ?? item.spanData.name ?? item.spanData.type);
const doNothing = async () => {};
const processor = {
  onTraceStart: recordName,
  onSpanStart: recordName,
  onTraceEnd: doNothing,
  onSpanEnd: doNothing,
  forceFlush: doNothing,
  shutdown: async () => observations.push("flushed"),
};
const countListeners = () =>
  ["SIGINT", "SIGTERM", "unhandledRejection", "beforeExit"].map((event) => process.listenerCount(event));

function runHarness(submit = () => "accepted") {
  const tools = [tool({ name: "submit", description: "Submit.", input: { type: "object" }, run: submit })];
  return runAgent({ prompt: "Go.", tools, submitTool: "submit", harness: "openai", model: "openai/gpt-6-luna" });
}

async function runInOwnTrace(sdk) {
  sdk.setTraceProcessors([processor]);
  await sdk.withTrace("own trace", () =>
    runHarness(() => sdk.withCustomSpan(doNothing, { data: { name: "own span" } })),
  );
  observations.push(countListeners());
}

const scenarios = {
  async never() {
    // The process adds listeners of its own throughout the SDK's import.
    let addedCount = 0;
    const timer = setInterval(() => process.on("SIGTERM", () => {}) && addedCount++, 1);
    await runHarness();
    clearInterval(timer);
    observations.push(countListeners().with(1, countListeners()[1] - addedCount));
  },
  before: async () => runInOwnTrace(await import("@openai/agents")),
  commonjs: () => runInOwnTrace(createRequire(import.meta.url)("@openai/agents")),
  async after() {
    await runHarness();
    await runInOwnTrace(await import("@openai/agents"));
  },
};

configureLogging({ level: "silent" });
process.setMaxListeners(0);
// The SDK uploads traces with `fetch`.
globalThis.fetch = async (url) => observations.push(`fetch ${url}`) && new Response("{}");
process.on("exit", () => console.log(JSON.stringify(observations)));
await scenarios[process.argv[2]]();
// Exports any buffered trace, even if no listener flushes it at exit.
if (process.argv[2] === "never") await (await import("@openai/agents")).getGlobalTraceProvider().forceFlush();
