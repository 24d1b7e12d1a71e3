import { Agent, OpenAIProvider, Runner, setTracingDisabled, tool } from "@openai/agents";
import { SYSTEM_PROMPT } from "../../lib/data.mjs";

/** Streamed and on Responses, as the harness is. */
export function createDirectClient({ model, env, turns }, definitions) {
  setTracingDisabled(true);
  const runner = new Runner({
    modelProvider: new OpenAIProvider({ baseURL: env.OPENAI_BASE_URL, apiKey: env.OPENAI_API_KEY }),
  });
  const wrapTool = ({ name, description, input, run }) =>
    tool({ name, description, parameters: input, execute: name === "submit" ? ({ answer }) => answer : run });
  const agent = new Agent({
    name: "agent",
    model: model.split("/")[1],
    instructions: SYSTEM_PROMPT,
    tools: definitions.map(wrapTool),
    toolUseBehavior: { stopAtToolNames: ["submit"] },
  });
  return async (prompt) => {
    const result = await runner.run(agent, prompt, { stream: true, maxTurns: turns });
    await result.completed;
    return result.finalOutput;
  };
}
