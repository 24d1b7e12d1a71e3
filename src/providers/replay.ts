// The layout of `Replay.state`: the order of a reply's parts, and the vendor's state for each. The text and the
// calls themselves stay in the message, where the caller may edit them.

import { asArray, asCount, asObject, type JsonObject } from "../core/coerce-json.ts";
import type { ToolCall } from "../core/completion.ts";
import { isRecord, type Json } from "../core/json.ts";
import { hashText } from "./ids.ts";

/** One part of a response, in the vendor's order. `state` must be sent back with it. */
export type ResponsePart = { kind: "text" | "thinking" | "call"; text: string; id?: string; state?: JsonObject };

/** One part of an assistant message that is about to be sent. */
export type AssistantPart =
  | { kind: "text"; text: string; state?: JsonObject }
  | { kind: "call"; call: ToolCall; state?: JsonObject }
  /** `isOrphaned` is true if the text or tool call that followed this part has been removed. */
  | { kind: "thinking"; state: JsonObject; isOrphaned: boolean };

export function saveReplayState(parts: readonly ResponsePart[], content: string): Json {
  const layout = parts
    .filter(({ kind, state }) => state || kind !== "thinking")
    .map(({ kind, text, id, state }) => ({
      kind,
      ...(kind === "text" && { length: text.length }),
      ...(kind === "call" && { id }),
      ...(state && { state }),
    }));
  return { textHash: hashText(content), layout } as Json;
}

/**
 * Orders a message's texts and tool calls as in `saved`. Edited text replaces the first text part, removed calls
 * lose their state, and new calls come last. `calls` pairs each original id with the call to send.
 */
export function restoreReplayState(
  savedReplay: unknown,
  texts: string[],
  calls: [id: string, call: ToolCall][],
): AssistantPart[] {
  const layout = asArray(asObject(savedReplay).layout).map(asObject);
  const isTextUnchanged = layout.length > 0 && asObject(savedReplay).textHash === hashText(texts.join(""));
  let remainingText = texts.join(isTextUnchanged ? "" : "\n");
  const remainingCalls = [...calls];
  const parts: AssistantPart[] = [];
  let thinkingParts: (AssistantPart & { kind: "thinking" })[] = [];

  for (const { kind, length, id, state: savedState } of layout) {
    const state = isRecord(savedState) ? savedState : undefined;
    if (kind === "thinking") {
      if (!state) continue;
      const thinkingPart = { kind, state, isOrphaned: true } as const;
      thinkingParts.push(thinkingPart);
      parts.push(thinkingPart);
      continue;
    }
    const previousPartCount = parts.length;
    if (kind === "call") {
      const callIndex = remainingCalls.findIndex(([originalId]) => originalId === id);
      if (callIndex >= 0) for (const [, call] of remainingCalls.splice(callIndex, 1)) parts.push({ kind, call, state });
    } else if (isTextUnchanged || remainingText) {
      const text = isTextUnchanged ? remainingText.slice(0, asCount(length)) : remainingText;
      remainingText = remainingText.slice(text.length);
      parts.push({ kind: "text", text, state });
    }
    for (const thinkingPart of thinkingParts) thinkingPart.isOrphaned = parts.length === previousPartCount;
    thinkingParts = [];
  }

  if (remainingText) {
    const firstCallIndex = parts.findIndex((part) => part.kind === "call");
    parts.splice(firstCallIndex < 0 ? parts.length : firstCallIndex, 0, { kind: "text", text: remainingText });
  }
  for (const [, call] of remainingCalls) parts.push({ kind: "call", call });
  return parts;
}
