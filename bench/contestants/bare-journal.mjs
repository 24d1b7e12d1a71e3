// The floor for a checkpoint: `Agent` with its events in a file, flushed to the disk at the same moments as ours.
// It has no lock, checksum, submit tool or recovery, and nothing can resume from it.
import { closeSync, fdatasync, openSync, writeSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { Agent, tool } from "anyharness";
import { createTools, parseQuestionId, SYSTEM_PROMPT } from "../lib/data.mjs";
import { createProvider } from "./ours.mjs";

const flush = promisify(fdatasync);

export async function streamedAgent({ directory, readOnly, ...job }) {
  const addFlush = (definition) => ({
    ...definition,
    run: (input, { deps }) => flush(deps.fd).then(() => definition.run(input)),
  });
  const tools = (await createTools(job)).map((definition) => tool(readOnly ? definition : addFlush(definition)));
  const agent = new Agent(await createProvider(job), { system: SYSTEM_PROMPT, tools, maxTurns: job.turns });
  return async (prompt) => {
    const fd = openSync(join(directory, `${parseQuestionId(prompt)}.jsonl`), "a");
    const onEvent = (event) => {
      if ("at" in event && event.type !== "finished") writeSync(fd, `${JSON.stringify(event)}\n`);
    };
    const { output } = await agent.run(prompt, { deps: { fd }, onEvent });
    await flush(fd);
    closeSync(fd);
    return output;
  };
}
