import { isDeepStrictEqual } from "node:util";
import type { ToolCall } from "../core/completion.ts";
import { ConfigurationError } from "../core/errors.ts";
import { toJson } from "../core/json.ts";
import type { ToolOutcome } from "../tools/outcome.ts";
import type { AnyTool } from "../tools/tool.ts";

async function validateArguments(tool: AnyTool, args: unknown) {
  return (await import("../tools/execute.ts")).validateToolArguments(tool, args);
}

/** A value that the schema derives from the arguments, such as a `Date`, is stored as those arguments. */
export async function toStorableAnswer(
  tool: AnyTool,
  call: ToolCall,
  value: unknown,
): Promise<NonNullable<ToolOutcome["accepted"]>> {
  try {
    if (value !== undefined) toJson(value, "submitted");
    return { value };
  } catch (error) {
    const validation = await validateArguments(tool, call.arguments);
    if (validation.isValid && isDeepStrictEqual(validation.value, value))
      return { value: call.arguments, derived: true };
    throw error;
  }
}

/** The value that the run returns for its accepted submission. */
export async function getAcceptedValue(
  accepted: ToolOutcome["accepted"],
  submitTool: AnyTool | undefined,
): Promise<unknown> {
  if (!accepted?.derived || !submitTool) return accepted?.value;
  const validation = await validateArguments(submitTool, accepted.value);
  if (!validation.isValid) throw new ConfigurationError(`The stored answer is no longer valid. ${validation.message}`);
  return validation.value;
}
