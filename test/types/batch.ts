import { runBatch, tool } from "anyharness";
import { z } from "zod";

const submitTool = tool({ name: "submit", description: "Submit.", input: z.object({ n: z.number() }), run() {} });
const baseOptions = { tools: [submitTool], submitTool: submitTool };

// The item's type comes from the items, or for a file from the task.
await runBatch({ items: [{ title: "a" }], out: "out", task: ({ title }) => ({ ...baseOptions, prompt: title }) });
await runBatch({
  items: "a.csv",
  out: "out",
  task: (row: { title: string }) => ({ ...baseOptions, prompt: row.title }),
});

// @ts-expect-error a field that the items lack
await runBatch({ items: [{ title: "a" }], out: "out", task: ({ titel }) => ({ ...baseOptions, prompt: titel }) });
// @ts-expect-error a task without a prompt
await runBatch({ items: [1], out: "out", task: () => baseOptions });
