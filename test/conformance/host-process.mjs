// A run that never ends, for a test to kill. Its arguments are the harness and the model.
import { configureLogging, runAgent, tool } from "anyharness";

const [harness, model] = process.argv.slice(2);
const createStubTool = (name) =>
  tool({ name, description: name, input: { type: "object", properties: {} }, run: () => "ok" });

configureLogging({ level: "silent" });
await runAgent({
  prompt: "Go on.",
  tools: [createStubTool("step"), createStubTool("submit")],
  submitTool: "submit",
  harness,
  model,
  maxTurns: 1e6,
});
