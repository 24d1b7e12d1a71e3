import { trace } from "@opentelemetry/api";
import {
  Agent,
  type AgentResult,
  loadSession,
  Message,
  ProviderError,
  saveSession,
  Text,
  type ToolContext,
  tool,
} from "anyharness";
import { z } from "zod";
import { expectType, llm } from "./support.ts";

interface State {
  callCount: number;
}

const countTool = tool({
  name: "count",
  description: "",
  input: z.object({}),
  run: (_input, { state }: ToolContext<State>) => state.callCount++,
});
const agent = new Agent(llm, {
  tools: [countTool],
  output: z.object({ n: z.number() }),
  tracer: trace.getTracer("app"),
});
const state = { callCount: 0 };

const result: AgentResult<{ n: number }, State> = await agent.run("Count.", { state });
if (result.stopReason === "answer") expectType(result.output).is<{ n: number }>();
else expectType(result.output).is<undefined>();

for await (const text of agent.stream([Message.human("Count.")], { state })) expectType(text).is<string>();
for await (const event of agent.streamEvents(["Count", Text("these.")], { state })) {
  if (event.type === "finished") expectType(event.result.output).is<{ n: number } | undefined>();
  if (event.type === "turn_finished") expectType(event.response.content).is<string>();
}

// Every type that `from` accepts.
const runPromise = agent.run("Again.", { from: result });
await runPromise.catch((error) => {
  if (error instanceof ProviderError && error.progress) return agent.run([], { from: error.progress });
  return agent.run([], { from: runPromise.soFar() });
});
await saveSession("chat.json", result);
await saveSession("chat.json", runPromise.soFar());
await agent.run("Again.", { from: await loadSession("chat.json") });
await agent.run("Again.", { from: { state, ...(await loadSession<State>("chat.json")) } });

// A conversation, in which `from` is undefined for the first run.
let lastResult: typeof result | undefined;
for (const line of ["One.", "Two."])
  lastResult = await agent.run(line, { from: lastResult, state: lastResult?.state ?? state });
const chatAgent = new Agent(llm);
let previousResult: AgentResult | undefined;
for (const line of ["One.", "Two."]) previousResult = await chatAgent.run(line, { from: previousResult });
await chatAgent.run("Sum it up.", { from: result });

// An agent whose tools require no state or deps is assignable to `Agent`.
const plainTool = tool({ name: "plain", description: "", input: z.object({}), run: () => "" });
export const agents: Agent[] = [chatAgent, new Agent(llm, { tools: [plainTool] })];

// @ts-expect-error a transcript is not a session
agent.run("Again.", { from: result.messages });
// @ts-expect-error a misspelt option
new Agent(llm, { maxTurn: 3 });
// @ts-expect-error a misspelt option
chatAgent.run("", { form: previousResult });
