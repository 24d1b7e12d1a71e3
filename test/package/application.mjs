// The application that bundle.test.ts bundles. It has no top-level await, so that it can be CommonJS too.
import { getLogger } from "@logtape/logtape";
import { configureLogging, connectMcp, createLLM, runAgent, tool } from "anyharness";
import { createPostgresStore } from "anyharness/postgres";
import { Graph } from "anyharness/workflows";

const submit = tool({
  name: "submit",
  description: "Submit the answer.",
  input: { type: "object", properties: { day: { type: "string", format: "date" } }, required: ["day"] },
  run: () => "ok",
});

const describeOutcome = (promise) => promise.then(JSON.stringify, (error) => `${error.name}: ${error.message}`);

async function main() {
  getLogger("application");
  configureLogging({ level: "silent", categories: ["application"] });
  const task = { prompt: "Go.", tools: [submit], submitTool: submit };
  const llm = createLLM("openai/gpt-5");
  const { submitted } = await runAgent({ ...task, llm, cwd: "workspace", checkpoint: "run.jsonl" });
  const peerErrors = await Promise.all(
    [
      runAgent({ ...task, harness: "openai", model: "openai/gpt-5" }),
      connectMcp({ command: process.execPath, args: ["--version"] }),
      createPostgresStore({ connectionString: `postgres://${new URL(process.env.OPENAI_BASE_URL).host}` }).readJournal(
        "a",
      ),
    ].map(describeOutcome),
  );
  console.log(JSON.stringify({ submitted, peerErrors, graphType: typeof Graph }));
}

main();
