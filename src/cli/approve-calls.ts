import type { Approvals } from "../agent/approvals.ts";
import { type ApprovalTarget, type ItemApproval, listPendingCalls, storeDecisions } from "../batch/approvals.ts";
import { isBatch } from "../batch/output-directory/location.ts";
import { ConfigurationError } from "../core/errors.ts";
import { isRecord, parseJson } from "../core/json.ts";
import { formatCount } from "../core/text.ts";
import type { ApprovalDecision } from "../journal/events.ts";
import { formatPendingCall, isInteractive, promptForDecisions } from "./approval-prompt.ts";
import { openStore } from "./store.ts";
import { printJson, printStderr, printStdout } from "./terminal.ts";

type Flags = {
  store?: string;
  item?: string;
  call?: string;
  tool?: string;
  all?: boolean;
  yes?: boolean;
  /** The reason, or true for none. */
  deny?: string | true;
  arguments?: string;
  list?: boolean;
  json?: boolean;
};

export async function approveCalls(path: string, flags: Flags, signal: AbortSignal): Promise<void> {
  const flagDecision = parseDecision(flags);
  const store = await openStore(flags.store);
  const checkpoint = store ? { store, key: path } : path;
  const target: ApprovalTarget = (await isBatch(path, store)) ? { out: path, store } : { checkpoint };
  const calls = (await listPendingCalls(target)).filter((call) => isSelectedByFlags(call, flags));

  let decidedCount = 0;
  if (flagDecision !== undefined) {
    checkSelection(calls, flags);
    for (const call of calls) {
      await storeDecision(target, call, flagDecision);
      printStdout(formatPendingCall(call));
    }
    decidedCount = calls.length;
  } else if (flags.json) printJson(calls);
  else if (calls.length === 0) printStderr("No call is awaiting approval.");
  else if (flags.list || !isInteractive()) for (const call of calls) printStdout(formatPendingCall(call));
  else {
    for await (const { call, decision } of promptForDecisions(calls, signal)) {
      await storeDecision(target, call, decision);
      decidedCount++;
    }
  }
  if (decidedCount > 0)
    printStderr(`Recorded ${formatCount(decidedCount, "decision")}. Repeat the original command to continue.`);
}

function parseDecision({ yes, deny, arguments: argumentsJson }: Flags): ApprovalDecision | undefined {
  if (deny !== undefined) return deny === true || deny === "" ? false : { reason: deny };
  if (argumentsJson === undefined) return yes;
  const args = parseJson(argumentsJson);
  if (isRecord(args)) return { arguments: args };
  throw new ConfigurationError(`--arguments must be a JSON object, received ${argumentsJson}`);
}

function isSelectedByFlags({ id, callId, name }: ItemApproval, { item, call, tool }: Flags): boolean {
  const isItemSelected = item === undefined || (id !== undefined && String(id) === item);
  return isItemSelected && (call ?? callId) === callId && (tool ?? name) === name;
}

/** Without `--all`, a decision must select exactly one call. */
function checkSelection(calls: readonly ItemApproval[], { all }: Flags): void {
  if (all || calls.length === 1) return;
  if (calls.length === 0) throw new ConfigurationError("No pending call matches. List them with --list.");
  throw new ConfigurationError(
    `${calls.length} pending calls match, expected 1. Select one with --item and --call, or pass --all.`,
  );
}

function storeDecision(
  target: ApprovalTarget,
  { id, callId }: ItemApproval,
  decision: ApprovalDecision,
): Promise<void> {
  const approvals: Approvals = { [callId]: decision };
  return storeDecisions(target, id === undefined ? approvals : { [id]: approvals });
}
