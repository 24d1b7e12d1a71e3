import { existsSync } from "node:fs";
import { runAgent, tool } from "anyharness";
import { z } from "zod";

const submit = tool({
  name: "submit_answer",
  description: "Hand in the licence and the file that states it.",
  input: z.object({ licence: z.string(), file: z.string() }),
  run({ file }) {
    if (!existsSync(file)) throw new Error(`${file} does not exist`); // the model tries again
    return "accepted";
  },
});

const { submitted } = await runAgent({
  prompt: "Which licence does this project use?",
  tools: [submit],
  submitTool: submit,
  cwd: ".", // read-only Read, Glob and Grep in here
  model: "anthropic/claude-sonnet-5", // needs ANTHROPIC_API_KEY
  checkpoint: "runs/licence.jsonl", // kill the process and run it again: it carries on
});
console.log(submitted.licence);
