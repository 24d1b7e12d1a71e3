import { ConfigurationError } from "../core/errors.ts";
import { createAnswerTool } from "../tools/answer-tool.ts";
import type { Schema } from "../tools/schema.ts";
import type { AnyTool, ToolContext } from "../tools/tool.ts";
import type { AnyRunOptions } from "./options.ts";

/**
 * Creates the submit tool for the `output` option. It is read-only, so a stored answer must pass the current `check`.
 * `isWrapped` is true if the answer is not an object, and so is passed in a field of the tool's arguments.
 */
export function createOutputTool(output: Schema, { check, submitTool }: AnyRunOptions) {
  if (submitTool !== undefined) {
    throw new ConfigurationError("Give either output or submitTool: output creates the submit tool");
  }
  async function runCheck(answer: unknown, context: ToolContext): Promise<string> {
    const verdict = typeof check === "function" ? await check(answer as never, context as never) : undefined;
    if (verdict === undefined || verdict === null || verdict === true) return "accepted";
    if (typeof verdict !== "string" && verdict !== false) {
      throw new Error(`check must return a string, a boolean or nothing, received ${JSON.stringify(verdict)}`);
    }
    throw new Error(verdict || "The check rejected this answer.");
  }
  const tool: AnyTool = { ...createAnswerTool(output, "output"), readOnly: true, run: runCheck };
  return { tool, isWrapped: tool.input !== output };
}
