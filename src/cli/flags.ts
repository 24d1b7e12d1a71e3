import { InvalidArgumentError, Option } from "commander";
import { HARNESS_NAMES } from "../run/harnesses/index.ts";
import { REDO_MODES } from "../run/options.ts";

export const createHarnessOption = (description: string) =>
  new Option("--harness <name>", description).choices(HARNESS_NAMES);

/** Parses the value of a flag that takes a count. */
export function parsePositiveInteger(text: string): number {
  if (/^\d+$/.test(text) && Number(text) > 0) return Number(text);
  throw new InvalidArgumentError("Expected a whole number of at least 1.");
}

/** For `addHelpText("after", …)`. Every command has at least one. */
export function formatExamples(...lines: string[]): string {
  return `\nExample${lines.length > 1 ? "s" : ""}:\n${lines.map((line) => `  ${line}`).join("\n")}`;
}

export type PathFlags = { allowPath?: string[]; denyPath?: string[] };

export const appendValue = (value: string, previousValues: string[] = []) => [...previousValues, value];

export const createAllowPathOption = () =>
  new Option("--allow-path <glob>", "let the model read matching credential files; repeatable").argParser(appendValue);

export const createDenyPathOption = () =>
  new Option("--deny-path <glob>", "hide matching files from the model; repeatable").argParser(appendValue);

export const createRedoOption = (description: string) => new Option("--redo <mode>", description).choices(REDO_MODES);

export const createStoreOption = (description = "the postgres:// URL of the store that holds it") =>
  new Option("--store <url>", description);

function parseUsdAmount(text: string): number {
  if (/^(\d+\.?\d*|\.\d+)$/.test(text)) return Number(text);
  throw new InvalidArgumentError("Expected a number of US dollars, such as 20 or 0.5.");
}

export const createMaxCostOption = () =>
  new Option("--max-cost <usd>", "start no request once all passes have cost this many US dollars").argParser(
    parseUsdAmount,
  );
