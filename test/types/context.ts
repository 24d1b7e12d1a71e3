// `state` and `deps` are checked against the tools, regardless of how the tool list is built.
import { Agent, type AnyTool, builtinTools, connectMcp, runAgent, type ToolContext, tool } from "anyharness";
import { callTool } from "anyharness/testing";
import { DeepResearch } from "anyharness/workflows";
import { z } from "zod";
import { expectType, llm } from "./support.ts";

// `State` and `Deps` are interfaces, since those are not assignable to `Record<string, unknown>` as type aliases are.
interface State {
  items: string[];
}
interface Deps {
  user: string;
}
declare const state: State;
declare const deps: Deps;

const baseDefinition = { description: "", input: z.object({ item: z.string() }) };
const task = { prompt: "", submitTool: "append" } as const;

const plainTool = tool({
  ...baseDefinition,
  name: "plain",
  run(_input, ctx) {
    expectType(ctx.state).is<Record<string, unknown>>();
    expectType(ctx.deps).is<unknown>();
  },
});
const stateTool = tool({
  ...baseDefinition,
  name: "append",
  run({ item }, ctx: ToolContext<State, Deps>) {
    expectType(ctx.state).is<State>();
    expectType(ctx.deps).is<Deps>();
    // @ts-expect-error the state cannot be replaced
    ctx.state = { items: [] };
    return ctx.state.items.push(item);
  },
});
const countTool = tool({
  ...baseDefinition,
  name: "count",
  run: (_input, ctx: ToolContext<{ count: number }>) => ctx.state.count++,
});
const queryTool = tool({
  ...baseDefinition,
  name: "query",
  run: (_input, ctx: ToolContext<unknown, { db: URL }>) => ctx.deps.db,
});
const mcpConnection = await connectMcp({ command: "" });

// Tools without requirements do not change the required types.
const mixedAgent = new Agent(llm, {
  tools: [plainTool, stateTool, ...mcpConnection.tools, ...builtinTools({ cwd: "." })],
});
expectType((await mixedAgent.run("", { state, deps })).state).is<State>();
expectType(
  (await runAgent({ ...task, tools: [plainTool, stateTool, ...mcpConnection.tools], state, deps })).state,
).is<State>();
await mixedAgent.run("", { state: { items: [] }, deps: { user: "" } });
await new DeepResearch(llm, { tools: [plainTool, stateTool] }).run("", { state, deps });
await runAgent({
  ...task,
  tools: [stateTool],
  state,
  deps,
  briefing: (currentState) => `${expectType(currentState).is<State>()}`,
});
expectType((await callTool(stateTool, {}, { state, deps })).state).is<State>();

// @ts-expect-error no options
mixedAgent.run("");
// @ts-expect-error no state
mixedAgent.run("", { deps });
// @ts-expect-error no deps
mixedAgent.stream("", { state });
// @ts-expect-error the wrong state
mixedAgent.run("", { state: { items: [1] }, deps });
// @ts-expect-error the wrong deps
mixedAgent.streamEvents("", { state, deps: { user: 1 } });
// @ts-expect-error no state
runAgent({ ...task, tools: [plainTool, stateTool], deps });
// @ts-expect-error the wrong deps
runAgent({ ...task, tools: [plainTool, stateTool], state, deps: {} });

// The requirements of several tools are intersected.
const combinedAgent = new Agent(llm, { tools: [stateTool, countTool, queryTool] });
const combinedResult = await combinedAgent.run("", {
  state: { items: [], count: 0 },
  deps: { user: "", db: new URL("") },
});
expectType(combinedResult.state.count).is<number>();
expectType(combinedResult.state.items).is<string[]>();
// @ts-expect-error one tool's state is missing
combinedAgent.run("", { state, deps: { user: "", db: new URL("") } });
// @ts-expect-error one tool's deps are missing
combinedAgent.run("", { state: { items: [], count: 0 }, deps });

// Without requirements, `state` and `deps` are optional and accept any type.
const optionalStateTool = tool({
  ...baseDefinition,
  name: "optional",
  run: (_input, ctx: ToolContext<Partial<State>>) => ctx.state,
});
await new Agent(llm, { tools: [optionalStateTool, plainTool] }).run("");
await new Agent(llm, { tools: [plainTool] }).run("", { state, deps });
await new Agent(llm, { tools: mcpConnection.tools }).run("");
await new Agent(llm, { tools: [] }).run("");
expectType((await new Agent(llm).run("")).state).is<Record<string, unknown>>();

// Predeclared tool lists.
const inferredTools = [plainTool, stateTool, ...(state.items.length > 0 ? mcpConnection.tools : [])];
expectType((await new Agent(llm, { tools: inferredTools }).run("", { state, deps })).state).is<State>();
// @ts-expect-error no state
new Agent(llm, { tools: inferredTools }).run("", { deps });

const typedTools: AnyTool<State, Deps>[] = [plainTool, stateTool, ...mcpConnection.tools];
typedTools.push(
  tool({ ...baseDefinition, name: "inline", run: ({ item }, ctx) => ctx.state.items.push(item, ctx.deps.user) }),
);
// @ts-expect-error a tool that needs another state
typedTools.push(countTool);
expectType((await new Agent(llm, { tools: typedTools }).run("", { state, deps })).state.items).is<string[]>();
// @ts-expect-error no deps
new Agent(llm, { tools: typedTools }).run("", { state });

const uncheckedTools: AnyTool[] = [plainTool, stateTool, countTool, queryTool];
await new Agent(llm, { tools: uncheckedTools }).run("");
await new Agent(llm, { tools: uncheckedTools }).run("", { state, deps });
expectType((await runAgent({ ...task, tools: uncheckedTools })).submitted).is<unknown>();
expectType((await runAgent({ ...task, tools: [...uncheckedTools, stateTool], state, deps })).state).is<State>();

// An inline tool.
await new Agent(llm, {
  tools: [
    tool({
      ...baseDefinition,
      name: "inline",
      run({ item }, ctx) {
        ctx.state.last = item;
        expectType(ctx.deps).is<unknown>();
      },
    }),
  ],
}).run("");

// An agent used as a tool propagates its `deps` requirement, and has its own state.
const subAgentTool = mixedAgent.asTool({ name: "delegate", description: "", state });
await new Agent(llm, { tools: [subAgentTool] }).run("", { deps });
// @ts-expect-error no deps
new Agent(llm, { tools: [subAgentTool] }).run("");
// @ts-expect-error no state
mixedAgent.asTool({ name: "delegate", description: "" });
await new Agent(llm, { tools: [new Agent(llm).asTool({ name: "delegate", description: "" })] }).run("");

// A response's usage is assignable without conversion.
tool({
  ...baseDefinition,
  name: "ask",
  async run(_input, ctx) {
    const response = await llm.generate([], { signal: ctx.signal });
    ctx.addUsage(response.usage, response.model);
  },
});
