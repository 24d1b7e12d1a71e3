// Converts any transcript to turns that the target vendor accepts.
import { type Block, type Content, extractText, Text, toBlocks } from "../core/blocks.ts";
import { asObject } from "../core/coerce-json.ts";
import type { ToolCall } from "../core/completion.ts";
import { ConfigurationError } from "../core/errors.ts";
import { isRecord } from "../core/json.ts";
import {
  type AssistantMessage,
  getToolCalls,
  type Message,
  type SystemMessage,
  type ToolMessage,
  type UserMessage,
} from "../core/messages.ts";
import { formatValue } from "../core/options.ts";
import { sanitizeToolName } from "../core/tool-name.ts";
import { deriveId } from "./ids.ts";
import { describeValue } from "./options.ts";
import { restoreReplayState } from "./replay.ts";
import { isTextOnly } from "./vendors.ts";
import { CONTINUE_PROMPT, createUnsupportedError } from "./wires/content.ts";
import type { InputBlock, ModelSettings, PreviousTurn, Wire, WireTurn } from "./wires/wire.ts";

/** An assistant message with, for each of its calls, the id to send and the result. */
type AssistantUnit = {
  message: AssistantMessage;
  previousTurn: PreviousTurn;
  ids: string[];
  results: (ToolMessage | undefined)[];
};

/** All inputs of one turn's encoding. A tool message here has no matching call in the transcript. */
export type TranscriptUnit =
  AssistantUnit | { message: SystemMessage | UserMessage | ToolMessage; previousTurn: PreviousTurn };

type NormalizedTranscript = {
  /** The system messages that go at the start. */
  system: SystemMessage[];
  units: TranscriptUnit[];
  /** The original call ids, and the ids that replace them in the request. */
  usedCallIds: Set<string>;
  hasReplayState: boolean;
};

const MISSING_RESULT_TEXT = "This call was interrupted, and has no result.";

/** Pairs tool calls with results and assigns their ids. Runs for every request, so it does not process content. */
export function normalizeTranscript(
  messages: readonly Message[],
  wire: Wire,
  settings: ModelSettings,
): NormalizedTranscript {
  if (!Array.isArray(messages))
    throw new ConfigurationError(
      `messages must be an array, such as [Message.human("Hi")], received ${describeValue(messages)}`,
    );
  const idPattern = settings.vendor.callIdPattern ?? wire.callIdPattern;
  const allowsInlineSystem = wire.allowsInlineSystem && !settings.vendor.requiresLeadingSystem;
  const transcript: NormalizedTranscript = { system: [], units: [], usedCallIds: new Set(), hasReplayState: false };
  const { system, units, usedCallIds } = transcript;
  let pendingCalls: Map<unknown, [unit: AssistantUnit, callIndex: number][]> | undefined;
  let previousTurn: PreviousTurn = "start";

  for (let index = 0; index < messages.length; index++) {
    const message: Message = messages[index];
    switch (message?.role) {
      case "system":
        if (isBlank(message.content)) break;
        if (allowsInlineSystem && units.length > 0) units.push({ message, previousTurn });
        else system.push(message);
        break;
      case "assistant": {
        const calls = validateToolCalls(message, index);
        if (calls.length === 0 && isBlank(message.content ?? "")) break;
        const unit: AssistantUnit = { message, previousTurn, ids: [], results: [] };
        for (let callIndex = 0; callIndex < calls.length; callIndex++) {
          const originalId = calls[callIndex]?.id;
          unit.ids.push(allocateCallId(originalId, idPattern, usedCallIds, index, callIndex));
          pendingCalls ??= new Map();
          // A result with a repeated id belongs to the latest message that used the id.
          const callsWithId = pendingCalls.get(originalId);
          if (callsWithId?.[0]?.[0] === unit) callsWithId.push([unit, callIndex]);
          else pendingCalls.set(originalId, [[unit, callIndex]]);
        }
        transcript.hasReplayState ||= isReplayCompatible(message, wire, settings);
        units.push(unit);
        previousTurn = calls.length > 0 ? "results" : "assistant";
        break;
      }
      case "tool":
      case "user": {
        const call = message.role === "tool" ? pendingCalls?.get(message.callId)?.shift() : undefined;
        if (call) call[0].results[call[1]] = message as ToolMessage;
        else {
          units.push({ message, previousTurn });
          previousTurn = "user";
        }
        break;
      }
      default:
        throw new ConfigurationError(
          `messages[${index}].role must be system, user, assistant or tool, received ${formatValue(asObject(message).role)}`,
        );
    }
  }
  if (previousTurn === "start")
    throw new ConfigurationError(
      `messages must contain at least one user message, received ${messages.length} without one`,
    );
  if (previousTurn === "assistant" && wire.requiresFinalUserTurn?.(settings)) {
    units.push({ message: { role: "user", content: CONTINUE_PROMPT }, previousTurn });
  }
  return transcript;
}

function allocateCallId(
  originalId: unknown,
  pattern: RegExp,
  usedCallIds: Set<string>,
  index: number,
  callIndex: number,
): string {
  const originalText = typeof originalId === "string" ? originalId : "";
  let id = pattern.test(originalText) ? originalText : deriveId(originalText);
  while (usedCallIds.has(id)) id = deriveId(`${id} ${index} ${callIndex}`);
  usedCallIds.add(id).add(originalText);
  return id;
}

function validateToolCalls({ toolCalls }: AssistantMessage, index: number): readonly ToolCall[] {
  const calls = toolCalls ?? [];
  if (Array.isArray(calls) && calls.every((call) => typeof call?.name === "string" && isRecord(call.arguments ?? {}))) {
    return calls;
  }
  throw new ConfigurationError(
    `messages[${index}].toolCalls must be an array of { id, name, arguments }, with arguments an object, received ${Array.isArray(calls) ? "an array with an invalid call" : describeValue(calls)}`,
  );
}

/** Thinking alone counts as blank: vendors reject it without the text or tool call that follows it. */
function isBlank(content: Content): boolean {
  if (typeof content === "string") return !/\S/.test(content);
  return toBlocks(content).every(
    (block) => block?.type === "thinking" || (block?.type === "text" && !/\S/.test(block.text)),
  );
}

function isReplayCompatible({ replay }: AssistantMessage, wire: Wire, { vendor, model }: ModelSettings): boolean {
  return replay?.vendor === vendor.name && replay.wire === wire.name && replay.model === model;
}

/** Compares the messages of two units by identity. */
export function isSameUnit(left: TranscriptUnit, right: TranscriptUnit): boolean {
  if (left.message !== right.message || left.previousTurn !== right.previousTurn) return false;
  if (!("ids" in left && "ids" in right)) return true;
  return left.ids.every((id, index) => id === right.ids[index] && left.results[index] === right.results[index]);
}

export function joinSystemText(messages: readonly SystemMessage[]): string {
  const firstContent = messages[0]?.content;
  if (messages.length === 1 && typeof firstContent === "string") return firstContent;
  return messages.map(({ content }) => extractText(validateContent(content, "system"))).join("\n\n");
}

/** Validates the content of `unit`, and converts it to a `WireTurn`. */
export function toWireTurn(unit: TranscriptUnit, wire: Wire, settings: ModelSettings): WireTurn {
  const { previousTurn } = unit;
  if (!("ids" in unit)) {
    const { message } = unit;
    const content = toInputBlocks(message, settings);
    if (message.role !== "tool") return { role: "user", content, previousTurn };
    const heading = Text(`${message.isError ? "Error" : "Result"} from the tool ${message.name}:`);
    return { role: "user", content: [heading, ...content], previousTurn };
  }
  const { message, ids } = unit;
  // A model can call a nonexistent tool with a name that its vendor rejects in the next request.
  const calls = getToolCalls(message).map(({ id, name, arguments: input }, callIndex): [string, ToolCall] => [
    id,
    {
      id: ids[callIndex] ?? id,
      name: wire.toolNamePattern.test(name) ? name : sanitizeToolName(name),
      arguments: input ?? {},
    },
  ]);
  const texts = validateContent(message.content ?? "", "assistant").flatMap((block) =>
    block.type === "text" ? block.text : [],
  );
  const parts = restoreReplayState(
    isReplayCompatible(message, wire, settings) ? message.replay?.state : undefined,
    texts,
    calls,
  );
  const results = calls.map(([, call], callIndex) => {
    const result = unit.results[callIndex];
    return {
      call,
      content: result ? toInputBlocks(result, settings) : [Text(MISSING_RESULT_TEXT)],
      isError: !result || result.isError === true,
    };
  });
  return { role: "assistant", parts, results, previousTurn };
}

/** Returns the blocks of a user or tool message. Throws if the vendor does not support one. */
export function toInputBlocks({ content, role }: Message, settings: ModelSettings): InputBlock[] {
  const blocks = validateContent(content, role) as InputBlock[];
  const { imageTypes } = settings.vendor;
  for (const block of blocks) {
    if (block.type !== "image") continue;
    if (role === "user" && isTextOnly(settings.vendor, settings.model)) {
      throw createUnsupportedError(settings, `images on ${settings.model}`);
    }
    if (!block.mediaType || !imageTypes || imageTypes.some((subtype) => block.mediaType === `image/${subtype}`))
      continue;
    throw createUnsupportedError(
      settings,
      `an image of type ${block.mediaType}. Use one of: ${imageTypes.join(", ")}.`,
    );
  }
  return blocks;
}

const ALLOWED_BLOCK_TYPES = {
  system: ["text"],
  user: ["text", "image", "document"],
  tool: ["text", "image", "document"],
  assistant: ["text", "thinking"],
};

function validateContent(content: Content, role: Message["role"]): Block[] {
  const blocks = toBlocks(content);
  for (const block of blocks) {
    if (!isBlock(block)) {
      throw new ConfigurationError(
        `The content of a ${role} message must be a string, a block or an array of them, received ${describeValue(block)}. Create blocks with Text, await Image.fromPath, Image.fromUrl or await Document.fromPath.`,
      );
    }
    if (!ALLOWED_BLOCK_TYPES[role].includes(block.type)) {
      throw new ConfigurationError(
        `A message with the role ${role} cannot contain a block of type ${block.type}, only ${ALLOWED_BLOCK_TYPES[role].join(", ")}`,
      );
    }
  }
  return blocks;
}

function isBlock(block: unknown): boolean {
  const { type, text, data, url, mediaType } = asObject(block);
  if (type === "text" || type === "thinking") return typeof text === "string";
  if (type === "image" && data === undefined) return typeof url === "string";
  return (type === "image" || type === "document") && typeof data === "string" && typeof mediaType === "string";
}
