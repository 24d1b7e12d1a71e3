// anyharness through runAgent with a checkpoint for each run. It always streams.
import { join } from "node:path";
import { configureLogging, runAgent, tool } from "anyharness";
import { createSubmitTool, createTools, parseQuestionId, SYSTEM_PROMPT } from "../lib/data.mjs";
import { createProvider } from "./ours.mjs";

configureLogging({ level: "silent" });

export async function streamedAgent({ directory, readOnly, maxTurns, ...job }) {
  const tools = [...(await createTools(job)), await createSubmitTool()].map((definition) =>
    tool({ ...definition, readOnly }),
  );
  const task = {
    llm: await createProvider(job),
    system: SYSTEM_PROMPT,
    tools,
    submitTool: "submit",
    maxTurns: maxTurns ?? job.turns,
  };
  return async (prompt) =>
    (await runAgent({ ...task, prompt, checkpoint: join(directory, `${parseQuestionId(prompt)}.jsonl`) })).submitted
      .answer;
}
