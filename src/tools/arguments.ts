// Turns the arguments that a model sent into the input of a handler, or into an error message for the model.
import type { StandardSchemaV1 } from "@standard-schema/spec";
import { asObject } from "../core/coerce-json.ts";
import { getErrorMessage } from "../core/errors.ts";
import { type Json, toJson } from "../core/json.ts";
import { isUnsafeIntegerText } from "../core/tool-arguments.ts";
import { findParsedCommand } from "../core/unescaped-latex.ts";
import { restorePropertyNames } from "../providers/schema/property-aliases.ts";
import { isRepairCandidate, repairArguments } from "./repair-arguments.ts";
import { isStandardSchema } from "./schema.ts";
import type { AnyTool } from "./tool.ts";
import { formatIssues, validateValue } from "./validate.ts";

export type ArgumentValidation =
  { isValid: true; value: unknown; repairs: string[] } | { isValid: false; message: string };

type Issue = StandardSchemaV1.Issue;
type Path = (string | number)[];

/** A number beyond 2^53 with more significant digits than this is taken for an integer that a parser has rounded. */
const MAX_TRUSTED_DIGITS = 12;
const UNSAFE_INTEGER_MESSAGE =
  "An integer beyond 2^53 loses digits as a number. Send it as a string if the schema allows one, " +
  `or round it to ${MAX_TRUSTED_DIGITS} significant digits if it is a quantity.`;

/** Repairs and validates a copy of `args`. Rejects if `args` is not JSON, or if the code of the schema throws. */
export async function validateToolArguments(tool: AnyTool, args: unknown): Promise<ArgumentValidation> {
  const originalArguments = copyArguments(tool, args);
  const scan = scanValue(originalArguments);
  const repairResult = scan.hasRepairCandidate ? repairArguments(originalArguments, tool.inputSchema) : undefined;
  if (!repairResult?.repairs.length)
    return toValidation(tool, await validateScannedValue(tool, originalArguments, scan), []);

  // A schema library may coerce null to 0 and "false" to true, so it validates the repaired arguments first.
  let originalResult = isStandardSchema(tool.input)
    ? undefined
    : await validateScannedValue(tool, originalArguments, scan);
  if (originalResult && !originalResult.issues) return toValidation(tool, originalResult, []);
  const repairedResult = await validateRepairedValue(tool, repairResult.value);
  if (!repairedResult.issues) return toValidation(tool, repairedResult, repairResult.repairs);

  originalResult ??= await validateScannedValue(tool, originalArguments, scan);
  if (!originalResult.issues) return toValidation(tool, originalResult, []);
  return toValidation(tool, { issues: [...originalResult.issues, ...repairedResult.issues] }, []);
}

export function formatLatexMessage(command: string): string {
  return `JSON reads the start of ${command} as a control character. Escape every literal backslash: \\${command}.`;
}

/** Restores the property names that a vendor required an alias for. Throws for 1e999, which parses as Infinity. */
function copyArguments(tool: AnyTool, args: unknown): Record<string, unknown> {
  return restorePropertyNames(toJson(args, "arguments") as Record<string, Json>, tool.inputSchema);
}

function toValidation(tool: AnyTool, result: StandardSchemaV1.Result<unknown>, repairs: string[]): ArgumentValidation {
  if (!result.issues) return { isValid: true, value: result.value, repairs };
  return { isValid: false, message: `Invalid arguments for ${tool.name}:\n${formatIssues(result.issues)}` };
}

/** Does not reject: a schema's preprocessing may expect the original string, and throw on the parsed value. */
async function validateRepairedValue(tool: AnyTool, value: unknown): Promise<StandardSchemaV1.Result<unknown>> {
  try {
    // JSON that was parsed from a string may also contain aliases.
    const copy = copyArguments(tool, value);
    return await validateScannedValue(tool, copy, scanValue(copy));
  } catch (error) {
    return { issues: [{ message: getErrorMessage(error) }] };
  }
}

async function validateScannedValue(
  tool: AnyTool,
  value: unknown,
  scan: ValueScan,
): Promise<StandardSchemaV1.Result<unknown>> {
  if (scan.issues.length > 0) return { issues: scan.issues };
  const result = await validateValue(tool.input, value);
  if (scan.digitStringPaths.length === 0) return result;

  const createIssue = (path: Path) => ({ path, message: UNSAFE_INTEGER_MESSAGE });
  if (result.issues) return { issues: [...result.issues, ...scan.digitStringPaths.map(createIssue)] };
  const getOutput = (path: Path) => path.reduce<unknown>((parent, key) => Object(parent)[key], result.value);
  const coercedPaths = scan.digitStringPaths.filter((path) => typeof getOutput(path) === "number");
  return coercedPaths.length > 0 ? { issues: coercedPaths.map(createIssue) } : result;
}

type ValueScan = {
  /** Values that a JSON parser has corrupted. Vendors and agent SDKs parse some arguments before the host receives them. */
  issues: Issue[];
  /** Strings that hold the digits of an integer beyond 2^53. */
  digitStringPaths: Path[];
  hasRepairCandidate: boolean;
};

function scanValue(root: unknown): ValueScan {
  const scan: ValueScan = { issues: [], digitStringPaths: [], hasRepairCandidate: false };
  const path: Path = [];
  const visitValue = (value: unknown) => {
    scan.hasRepairCandidate ||= isRepairCandidate(value);
    if (typeof value === "string") {
      const command = findParsedCommand(value);
      if (command) scan.issues.push({ path: [...path], message: formatLatexMessage(command) });
      if (isUnsafeIntegerText(value)) scan.digitStringPaths.push([...path]);
    } else if (typeof value === "number") {
      if (isRoundedInteger(value)) scan.issues.push({ path: [...path], message: UNSAFE_INTEGER_MESSAGE });
    } else {
      for (const [key, child] of Array.isArray(value) ? value.entries() : Object.entries(asObject(value))) {
        path.push(key);
        visitValue(child);
        path.pop();
      }
    }
  };
  visitValue(root);
  return scan;
}

function isRoundedInteger(value: number): boolean {
  return Math.abs(value) > Number.MAX_SAFE_INTEGER && Number(value.toPrecision(MAX_TRUSTED_DIGITS)) !== value;
}
