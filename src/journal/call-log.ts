import { type Block, toBlocks } from "../core/blocks.ts";
import type { ToolCall } from "../core/completion.ts";
import { truncateText } from "../core/text.ts";
import type { PendingCall } from "./pending-call.ts";

export const MAX_LOGGED_RESULT_CHARS = 2_000;

export type CallLogEntry = {
  call: ToolCall;
  resultText: string;
  /** `effect`: a successful call of a tool that is not `readOnly`. `interrupted`: such a call, with an unknown outcome. */
  status: "effect" | "interrupted" | "read" | "failed";
};

/** Every executed call of a run, over all its sessions. Briefings are written from it. */
export class CallLog {
  readonly entries: CallLogEntry[] = [];
  /** The index of the first entry since the last reset. */
  sessionStartIndex = 0;

  addCall({ started, outcome }: PendingCall): void {
    if (!started || !outcome) return;
    const { content, isError } = outcome.result;
    const resultText = truncateText(
      typeof content === "string" ? content : describeBlocks(content),
      MAX_LOGGED_RESULT_CHARS,
    );
    const successStatus = started.readOnly ? "read" : "effect";
    const failureStatus = outcome.failure === "interrupted" ? "interrupted" : "failed";
    this.entries.push({ call: started.call, resultText, status: isError ? failureStatus : successStatus });
  }

  /** True if a call since the last reset succeeded, and no earlier session made that call. */
  hasSessionProgressed(): boolean {
    const toKey = ({ call }: CallLogEntry) => JSON.stringify([call.name, call.arguments]);
    const earlierKeys = new Set(this.entries.slice(0, this.sessionStartIndex).map(toKey));
    return this.entries
      .slice(this.sessionStartIndex)
      .some((entry) => (entry.status === "read" || entry.status === "effect") && !earlierKeys.has(toKey(entry)));
  }
}

function describeBlocks(content: Block[]): string {
  return toBlocks(content)
    .map((block) => (block.type === "text" ? block.text : `[${block.type}]`))
    .join("\n");
}
