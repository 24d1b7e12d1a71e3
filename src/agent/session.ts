import type { Message } from "../core/messages.ts";
import type { TokenUsage } from "../core/usage.ts";
import type { JournalRecord } from "../journal/store.ts";
import type { Task } from "../tools/tool-state.ts";

/** The part of an earlier result from which a conversation continues. */
export type Session<State = Record<string, unknown>> = {
  messages: Message[];
  state?: State;
  tasks?: Task[];
  /** The records of a run that waits for an approval, including those of its sub-agents. */
  journal?: JournalRecord[];
};

export type AgentProgress<State = Record<string, unknown>> = Session<State> & {
  state: State;
  turns: number;
  usage: TokenUsage;
};

/** Why an `Agent` ended without an answer. */
export type UnansweredReason =
  "max_turns" | "max_total_tokens" | "max_cost" | "max_nudges" | "repeated_failures" | "truncated" | "refused";

export type AgentResult<Output = string, State = Record<string, unknown>> = AgentProgress<State> &
  CostFields &
  ({ stopReason: "answer"; output: Output } | { stopReason: UnansweredReason; output?: undefined });

export type CostFields = {
  /** Absent if a model has no known price. */
  costUsd?: number;
  /** Present if `costUsd` includes an estimate, as for a stream that was cut. */
  costEstimated?: true;
};
