// The synchronous start of an `Agent`'s run. It copies the caller's input before the engine has loaded.

import { extractText } from "../core/blocks.ts";
import { cloneJson } from "../core/json.ts";
import type { Message } from "../core/messages.ts";
import { checkKeys, checkValue } from "../core/options.ts";
import { createTokenUsage } from "../core/usage.ts";
import type { RunEvent } from "../journal/events.ts";
import type { JournalRecord } from "../journal/store.ts";
import { createToolState, type ToolState } from "../tools/tool-state.ts";
import type { Approvals } from "./approvals.ts";
import { checkApprovals } from "./check-options.ts";
import { buildInitialMessages, type Prompt } from "./initial-messages.ts";
import type { ParentContext } from "./run-context.ts";
import type { AgentProgress, Session } from "./session.ts";

export type UntypedRunOptions = {
  from?: Session<unknown>;
  state?: unknown;
  deps?: unknown;
  parent?: ParentContext;
  approvals?: Approvals;
  signal?: AbortSignal;
  onEvent?: (event: RunEvent<never>) => unknown;
};

/** The validated arguments of one call of an `Agent`. */
export type RunRequest = {
  promptText: string;
  messages: Message[];
  toolState: ToolState;
  /** The records of the suspended run that this call continues. */
  records: JournalRecord[] | undefined;
  options: UntypedRunOptions;
};

const RUN_OPTIONS = ["from", "state", "deps", "parent", "approvals", "signal", "onEvent"];

export function createRunRequest(prompt: Prompt, options: UntypedRunOptions, maxTurns: number): RunRequest {
  checkKeys("An agent's run", options, RUN_OPTIONS);
  checkApprovals(options.approvals);
  const { from, state = from?.state } = options;
  const isSession = from === undefined || Array.isArray(from?.messages);
  checkValue("`from`", from, "an earlier result, its soFar(), or an awaited loadSession()", isSession);

  const messages = buildInitialMessages(from?.messages ?? [], prompt, maxTurns);
  const isContinuation = Array.isArray(prompt) && prompt.length === 0;
  return {
    promptText: typeof prompt === "string" ? prompt : extractText(messages.at(-1)?.content ?? ""),
    messages,
    toolState: createToolState(state, from?.tasks),
    records: isContinuation ? cloneJson(from?.journal) : undefined,
    options: { ...options },
  };
}

/** The progress of a run that has recorded no event yet. */
export function getInitialProgress({ messages, toolState, records }: RunRequest): AgentProgress {
  const { state, tasks } = cloneJson(toolState);
  const progress: AgentProgress = { messages: [...messages], turns: 0, usage: createTokenUsage(), state };
  if (tasks.length > 0) progress.tasks = tasks;
  if (records) progress.journal = cloneJson(records);
  return progress;
}
