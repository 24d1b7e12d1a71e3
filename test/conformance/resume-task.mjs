// The checkpointed run of resume.test.ts. As a program, it takes the argument of `runTask` as JSON.
import { appendFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { configureLogging, runAgent, tool } from "anyharness";

const createTool = (name, run) => tool({ name, description: name, input: { type: "object" }, run });

export function runTask({ effectsPath, imageData, ...options }) {
  const tools = [
    createTool("submit", () => "accepted"),
    createTool("plot", () => ["the plot", { type: "image", mediaType: "image/png", data: imageData }]),
    createTool("Empty", () => ""),
    createTool("fail", () => {
      throw new Error("The call failed");
    }),
    createTool("write", ({ index }) => {
      appendFileSync(effectsPath, `${index}\n`);
      return `wrote ${index}`;
    }),
  ];
  configureLogging({ level: "silent" });
  return runAgent({ prompt: "Write the records.", system: "Be exact.", tools, submitTool: "submit", ...options });
}

if (process.argv[1] === fileURLToPath(import.meta.url)) await runTask(JSON.parse(process.argv[2]));
