// Some servers truncate a prompt to their context window and respond normally, and their Chat Completions API has no
// parameter that prevents it. The only evidence is a prompt token count that is too low for the text that was sent.
import { createHash } from "node:crypto";
import { asArray, asObject, type JsonObject } from "../../core/coerce-json.ts";
import { ProviderError } from "../../core/errors.ts";
import { parseJson } from "../../core/json.ts";
import type { TokenUsage } from "../../core/usage.ts";
import type { ModelTraits } from "../model-traits.ts";
import type { Vendor } from "../vendors.ts";
import { isAtWindowSize } from "./precheck.ts";

/** A lower count is a placeholder, since no server has such a small window by default. */
const MIN_LOCAL_WINDOW_TOKENS = 1024;
/** The share of `countMinTokens` that a server must report. The rest is a margin for tokenizers and chat templates. */
const MIN_REPORTED_SHARE = { localAtWindowSize: 0.95, local: 0.8, unknownServer: 0.5 };
const MAX_RECORDED_PROMPT_COUNT = 10_000;
/** Parameters with which a caller asks the server to shorten the prompt. */
const TRUNCATION_PARAMETERS = ["truncation", "truncate_prompt_tokens", "transforms", "context_management"];
const TEXT_KEYS = new Set(["text", "content", "output", "system", "instructions"]);
/** Servers may leave tool definitions and earlier reasoning out of the prompt. */
const IGNORED_KEYS = new Set(["tools", "thinking", "reasoning_details", "summary"]);
/** A tokenizer splits text at least into these: up to four CJK characters, a word, three digits, a run of punctuation. */
const PRE_TOKEN_PATTERN =
  /[\u3040-\u9fff\uac00-\ud7af]{1,4}|[\p{L}\p{M}'\u2019]{1,16}|\d{1,3}|[!-/:-@[-`{-~]+(?!\p{L})/gu;
const MIN_CHARACTERS_PER_TOKEN = 4;

/** For each model, the reported token count of recent prompts, by the digest of their messages. */
const promptTokensByModel = new WeakMap<ModelTraits, Map<string, number>>();

/** Throws a `context_length` error if the server reports fewer prompt tokens than `body` must contain. */
export function checkPromptTruncation(
  body: readonly Buffer[],
  usage: TokenUsage,
  vendor: Vendor,
  traits: ModelTraits,
): void {
  const isLocalServer = vendor.truncatesPrompts || traits.truncatesPrompts;
  const request = asObject(parseJson(body.join("")));
  if (TRUNCATION_PARAMETERS.some((name) => request[name] && request[name] !== "disabled")) return;

  const { promptTokens } = usage;
  const localShare = isAtWindowSize(usage) ? MIN_REPORTED_SHARE.localAtWindowSize : MIN_REPORTED_SHARE.local;
  const textBound = countMinTokens(request) * (isLocalServer ? localShare : MIN_REPORTED_SHARE.unknownServer);
  const tokenCounts = promptTokensByModel.get(traits) ?? new Map<string, number>();
  const prefixDigests = isLocalServer ? computePrefixDigests(request) : [];
  const minTokenCount = Math.floor(Math.max(textBound, computeGrowthBound(request, prefixDigests, tokenCounts)));
  if (promptTokens >= MIN_LOCAL_WINDOW_TOKENS && promptTokens < minTokenCount) {
    throw new ProviderError(
      `The server truncated the prompt: it reports ${promptTokens} prompt tokens, expected at least ` +
        `${minTokenCount}. Increase its context window (on Ollama, OLLAMA_CONTEXT_LENGTH or num_ctx), or send less.`,
      { kind: "context_length", vendor: vendor.name, usage, outputBegan: true },
    );
  }

  const promptDigest = prefixDigests.at(-1);
  if (!promptDigest) return;
  if (tokenCounts.size >= MAX_RECORDED_PROMPT_COUNT) tokenCounts.clear();
  promptTokensByModel.set(traits, tokenCounts.set(promptDigest, promptTokens));
}

/** For each message, a digest of the tools and of all messages up to it. */
function computePrefixDigests({ tools, tool_choice, messages }: JsonObject): string[] {
  const hash = createHash("sha256");
  hash.update(JSON.stringify([tools, tool_choice]));
  return asArray(messages).map((message) => hash.update(JSON.stringify(message)).copy().digest("base64"));
}

/**
 * A request that extends an earlier one has that one's reported tokens and those of the added messages, unless the
 * server dropped old messages. Returns 0 without a comparable earlier request.
 */
function computeGrowthBound(request: JsonObject, prefixDigests: string[], tokenCounts: Map<string, number>): number {
  const messages = asArray(request.messages).map(asObject);
  const lastRole = messages.at(-1)?.role;
  // Some templates render the tools only if the last message is the user's.
  const earlierIndex = prefixDigests
    .slice(0, -1)
    .findLastIndex((digest, index) => messages[index]?.role === lastRole && tokenCounts.has(digest));
  if (earlierIndex < 0) return 0;
  const earlierMessages = messages.slice(0, earlierIndex + 1);
  // Some servers keep only the latest image.
  if (earlierMessages.some(({ content }) => Array.isArray(content))) return 0;
  const addedMessages = messages.slice(earlierIndex + 1);

  // A template drops all earlier reasoning at a user message, and may otherwise render only the latest.
  const replies = earlierMessages.filter(({ role }) => role === "assistant");
  const expiredReplies = addedMessages.some(({ role }) => role === "user") ? replies : replies.slice(-1);
  const maxDroppedTokens = expiredReplies.reduce((sum, reply) => sum + countMaxReasoningTokens(reply), 0);
  const earlierTokens = tokenCounts.get(prefixDigests[earlierIndex] as string) as number;
  return earlierTokens - maxDroppedTokens + countMinTokens(addedMessages) * MIN_REPORTED_SHARE.local;
}

/** No token is shorter than a byte. The tags around the reasoning take fewer tokens than this JSON's syntax has bytes. */
function countMaxReasoningTokens({ reasoning, reasoning_content }: JsonObject): number {
  return Buffer.byteLength(JSON.stringify([reasoning, reasoning_content]));
}

function countMinTokens(value: unknown, key = ""): number {
  if (typeof value === "string") return TEXT_KEYS.has(key) ? countMinTextTokens(value) : 0;
  if (typeof value !== "object" || value === null || IGNORED_KEYS.has(key)) return 0;
  return Object.entries(value).reduce((sum, [childKey, child]) => sum + countMinTokens(child, childKey), 0);
}

/** Capped by the usual estimate, which is what mock servers and some gateways report. */
function countMinTextTokens(text: string): number {
  return Math.min(text.match(PRE_TOKEN_PATTERN)?.length ?? 0, text.length / MIN_CHARACTERS_PER_TOKEN);
}
