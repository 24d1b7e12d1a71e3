import type { ServiceTier } from "../core/completion.ts";
import { createTokenUsage, type TokenUsage } from "../core/usage.ts";
import { estimateMessageTokens, estimateTextTokens } from "../providers/media/estimate-tokens.ts";
import type { Conversation } from "./conversation.ts";
import type { AttachmentMode } from "./events.ts";

export type SessionInfo = {
  harness: string;
  model: string;
  /** `vendor/id` of the last reply, or else `model`. */
  configuredModel: string;
  origin: string;
  boundsContext: boolean;
  isBatched: boolean;
  attachmentMode?: AttachmentMode;
  reportedCostUsd?: number;
};

/** One billed request. */
export type Charge = {
  /** As the vendor reported it. */
  model: string;
  /** As it was requested: `vendor/id` where the vendor is known. */
  configuredModel: string;
  usage: TokenUsage;
  /** True if the vendor reported no usage, so that `usage` is an estimate. */
  isEstimated: boolean;
  atMs: number;
  tier?: ServiceTier;
  /** At the prices of the time. */
  costUsd?: number;
  /** Absent for tokens that a tool reported. */
  session?: SessionInfo;
};

/** The usage of a request that the vendor did not report. If `hasReply`, the last message is its reply. */
export function estimateUsage(system: string | undefined, conversation: Conversation, hasReply: boolean): TokenUsage {
  const reply = hasReply ? conversation.messages.at(-1) : undefined;
  const completionTokens = reply ? estimateMessageTokens(reply) : 0;
  const promptTokens = estimateTextTokens(system ?? "") + conversation.estimateTokens() - completionTokens;
  return createTokenUsage({ promptTokens, completionTokens });
}
