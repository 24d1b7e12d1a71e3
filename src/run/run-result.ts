import { getAcceptedValue } from "../agent/accepted-answer.ts";
import { summarizeCost } from "../agent/cost/prices.ts";
import type { RunState } from "../journal/run-state.ts";
import type { AgentConfig } from "./candidate.ts";
import type { RunResult } from "./options.ts";
import type { ResolvedRunOptions } from "./resolve-options.ts";

/** The result of a run whose submission has been accepted. A stale answer is returned as it was stored. */
export async function createRunResult(
  state: RunState,
  { submitTool, prices, checkpoint }: ResolvedRunOptions,
  isStale = false,
): Promise<RunResult> {
  const { turns, usage, state: toolState } = state.getProgress();
  const patch =
    state.workspace && (await import("./stored-workspace.ts")).findPatch(state.workspace, checkpoint?.directory);

  return {
    submitted: isStale ? state.accepted?.value : await getAcceptedValue(state.accepted, submitTool),
    ...(state.accepted?.quotes && { quotes: state.accepted.quotes }),
    effectiveConfig: { ...state.config } as AgentConfig,
    turns,
    usage,
    usageComplete: state.usageComplete,
    ...(await summarizeCost(state.charges, prices)),
    text: state.lastText,
    state: toolState,
    ...(patch !== undefined && { patch }),
    ...(isStale && { stale: true }),
  };
}
