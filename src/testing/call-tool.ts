import { raceWithAbort } from "../core/async.ts";
import type { Block } from "../core/blocks.ts";
import { applyChanges } from "../core/changes.ts";
import { executeToolCall } from "../tools/execute.ts";
import { createToolRegistry } from "../tools/registry.ts";
import type { Submitted, Tool } from "../tools/tool.ts";
import { createToolState } from "../tools/tool-state.ts";

export type CallToolResult<Value, State> = {
  /** The content that the model would receive. */
  content: string | Block[];
  isError: boolean;
  /** The value that a run would return if this were its submit tool. Absent after an error. */
  submitted?: Value;
  /** The state after the call. The `state` option is not mutated. */
  state: State;
};

/** Runs one tool as a run would: arguments validated, errors turned into results, `state` committed or discarded. */
export async function callTool<Input, Result, State, Deps>(
  tool: Tool<string, Input, Result, State, Deps>,
  args: Record<string, unknown>,
  { state, deps, signal }: { state?: NoInfer<State>; deps?: NoInfer<Deps>; signal?: AbortSignal } = {},
): Promise<CallToolResult<Submitted<typeof tool>, State>> {
  const toolState = createToolState(state);
  // A model's arguments are always parsed from JSON.
  const call = { id: "call_1", name: tool.name, arguments: JSON.parse(JSON.stringify(args)) };
  const execution = executeToolCall(createToolRegistry([tool]), call, {
    toolState,
    deps,
    signal,
    toolUsage: [],
    reportsAccepted: true,
  });
  const { result, changes = [], accepted } = await raceWithAbort(execution, signal);
  applyChanges(toolState, changes);
  return {
    ...result,
    ...(accepted && { submitted: accepted.value as Submitted<typeof tool> }),
    state: toolState.state as State,
  };
}
