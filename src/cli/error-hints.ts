// Adds the flag or variable to correct to an error's message. Hints are selected by the error's fields, never by its text.
import type { Command } from "commander";
import { getErrorMessage, OptionError, tryOrUndefined } from "../core/errors.ts";
import { parseModel } from "../providers/vendors.ts";
import { LIMIT_DEFINITIONS } from "../run/limits.ts";

type ErrorFields = {
  name?: string;
  reason?: string;
  option?: string;
  kind?: string;
  status?: number;
  vendor?: string;
  unreachable?: boolean;
};

/** The flag of each library option whose name differs from the flag's. */
const OPTION_FLAGS = new Map([
  ["connectionString", "--store"],
  ["maxCostUsd", "--max-cost"],
  ["allowPaths", "--allow-path"],
  ["denyPaths", "--deny-path"],
  ["attachments", "--attach"],
  ["mounts", "--mount"],
  ["path", "--output"],
]);
/** The limit that each error class reports, by class name. */
const ERROR_LIMITS = new Map([
  ["AgentTimeoutError", "wallMs"],
  ["AgentWaitError", "maxTotalWaitMs"],
]);
const REASON_HINTS = new Map([
  ["stale", "--redo changed, or --redo none"],
  ["redo_limit", "--redo changed, or --redo none"],
  ["other_task", "--redo changed starts again"],
  ["maxTurns", "flag: --max-turns"],
  ["maxCostUsd", "flag: --max-cost"],
]);
const KIND_HINTS = new Map([
  ["unknown_model", "check the model id, and that the key has access to it"],
  ["permission", "check that the account has access to the model"],
  ["quota", "add credit to the account, or choose another model"],
]);

let activeCommand: Command | undefined;

/** Errors then name the flags of `command` in place of the library's options. */
export function setActiveCommand(command: Command): void {
  activeCommand = command;
}

/** Formats an error or an `ErrorRecord`, with the flag or variable that sets the option at fault. */
export function formatErrorWithHint(error: unknown): string {
  if (error instanceof OptionError) return `${findSourceFlag(error.option) ?? error.option} ${error.problem}`;
  const fields: ErrorFields = Object(error);
  const hint = fields.name === "ProviderError" ? describeProviderError(fields) : findHint(fields);
  return `${getErrorMessage(error)}${hint ? ` (${hint})` : ""}`;
}

/** Returns the flag of the active command that sets the library option `option`. */
function findFlag(option: string) {
  const isPoolModel = option === "model" && activeCommand?.opts().pool !== undefined;
  const flagName = isPoolModel ? "--pool" : OPTION_FLAGS.get(option);
  return activeCommand?.options.find((flag) => (flagName ? flag.long === flagName : flag.attributeName() === option));
}

/** As `findFlag`, but returns undefined if the value came from a task module. */
function findSourceFlag(option: string): string | undefined {
  const flag = findFlag(option);
  if (!activeCommand || !flag) return undefined;
  const values = activeCommand.opts();
  const hasTaskModule = activeCommand.name() === "batch" && values.promptFile === undefined;
  return hasTaskModule && values[flag.attributeName()] === undefined ? undefined : flag.long;
}

/** The vendor's message names neither the vendor nor the setting to correct. An `ErrorRecord` has no `vendor`. */
function describeProviderError({
  kind = "",
  status,
  vendor: vendorName,
  unreachable,
}: ErrorFields): string | undefined {
  const vendor = vendorName === undefined ? undefined : tryOrUndefined(() => parseModel(`${vendorName}/any`).vendor);
  if (!vendor) return KIND_HINTS.get(kind);
  const source = status === undefined ? vendor.name : `${vendor.name}, HTTP ${status}`;
  if (kind === "auth")
    return `${source}: check ${vendor.resolveEndpoint ? "the credentials" : vendor.keyVariables.join(" or ")}`;
  if (unreachable) return `${source}: check that the server is running, and ${vendor.baseUrlVariables.join(" or ")}`;
  return KIND_HINTS.has(kind) ? `${source}: ${KIND_HINTS.get(kind)}` : source;
}

function findHint({ name = "", reason = "", option }: ErrorFields): string | undefined {
  if (REASON_HINTS.has(reason)) return REASON_HINTS.get(reason);
  if (option === "prices") return "omit --max-cost, or set prices in a task module";
  const limitName = ERROR_LIMITS.get(name) ?? reason;
  const variableName =
    Object.hasOwn(LIMIT_DEFINITIONS, limitName) && LIMIT_DEFINITIONS[limitName as keyof typeof LIMIT_DEFINITIONS].name;
  if (variableName) return `variable: ${variableName}`;
  const flag = option === undefined ? undefined : findFlag(option);
  return flag && `flag: ${flag.long}`;
}
