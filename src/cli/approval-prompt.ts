import { createInterface } from "node:readline";
import type { ItemApproval } from "../batch/approvals.ts";
import { raceWithAbort } from "../core/async.ts";
import { isRecord, parseJson } from "../core/json.ts";
import { escapeControlCharacters } from "../core/text.ts";
import type { ApprovalDecision } from "../journal/events.ts";

const DECISION_PROMPT = "Approve? [y]es, [n]o, [e]dit arguments, [s]kip: ";
/** Invisible characters, such as bidirectional overrides, could make the arguments read as other ones. */
const FORMAT_CHARACTERS = /\p{Cf}/gu;

export const isInteractive = () => process.stdin.isTTY === true && process.stderr.isTTY === true;

/** One line, with the arguments in full: neither truncated nor redacted, since they are what is approved. */
export function formatPendingCall({ id, callId, name, arguments: args }: ItemApproval): string {
  const line = `${id === undefined ? "" : `item ${id}, `}call ${callId}: ${name} ${JSON.stringify(args)}`;
  return escapeControlCharacters(line).replace(
    FORMAT_CHARACTERS,
    (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`,
  );
}

/** Asks on the terminal about each of `calls`, and yields each decision as it is made. Ends early at the end of input. */
export async function* promptForDecisions(
  calls: readonly ItemApproval[],
  signal: AbortSignal,
): AsyncGenerator<{ call: ItemApproval; decision: ApprovalDecision }> {
  // Without `terminal`, the TTY stays in canonical mode, so Ctrl-C still sends SIGINT.
  const reader = createInterface({ input: process.stdin, terminal: false });
  const lines = reader[Symbol.asyncIterator]();
  let hasInput = true;
  async function readAnswer(question: string): Promise<string> {
    process.stderr.write(question);
    const { done, value = "" } = await raceWithAbort(lines.next(), signal);
    hasInput = !done;
    return value.trim();
  }
  async function readDecision(): Promise<ApprovalDecision | "skip"> {
    while (hasInput) {
      const answer = await readAnswer(DECISION_PROMPT);
      if (/^y(es)?$/i.test(answer)) return true;
      if (/^s(kip)?$/i.test(answer)) return "skip";
      if (/^no?$/i.test(answer)) {
        const reason = await readAnswer("Reason for the model (optional): ");
        return reason === "" ? false : { reason };
      }
      if (!/^e(dit)?$/i.test(answer)) continue;
      const args = parseJson(await readAnswer("All arguments, as a JSON object: "));
      if (isRecord(args)) return { arguments: args };
      process.stderr.write("Expected a JSON object on one line.\n");
    }
    return "skip";
  }

  try {
    for (const call of calls) {
      if (!hasInput) return;
      process.stderr.write(`${formatPendingCall(call)}\n`);
      const decision = await readDecision();
      if (decision !== "skip") yield { call, decision };
    }
  } finally {
    reader.close();
  }
}
