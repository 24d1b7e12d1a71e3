import { ConfigurationError } from "../core/errors.ts";
import { checkNumber } from "../core/options.ts";
import { checkToolName } from "../core/tool-name.ts";
import type { Quote } from "../documents/find-quote.ts";
import type { AnyTool } from "./tool.ts";

const DEFAULT_MAX_RESULT_CHARS = 64_000;

/** The tools of one run. */
export type ToolRegistry = {
  tools: readonly AnyTool[];
  byName: ReadonlyMap<string, AnyTool>;
  /** The tool whose first successful call ends the run. */
  submitTool: string | undefined;
  maxResultChars: number;
  /** Runs on the valid arguments of the submit tool, before its handler. Throws if a quote is not in the source. */
  locateQuotes?(args: Record<string, unknown>): Promise<Quote[]>;
};

export function createToolRegistry(
  tools: readonly AnyTool[],
  submitTool?: string,
  maxResultChars = DEFAULT_MAX_RESULT_CHARS,
): ToolRegistry {
  checkNumber("maxResultChars", maxResultChars, { min: 1, integer: true });
  const byName = new Map<string, AnyTool>();
  for (const [index, tool] of tools.entries()) {
    if (typeof tool?.run !== "function" || !tool.inputSchema) {
      throw new ConfigurationError(
        `tools[${index}] is not a tool. Create it with tool({ name, description, input, run }).`,
      );
    }
    checkToolName(tool.name);
    if (byName.has(tool.name)) throw new ConfigurationError(`Two tools are named ${tool.name}. Rename or remove one.`);
    byName.set(tool.name, tool);
  }
  if (submitTool !== undefined && !byName.has(submitTool)) {
    throw new ConfigurationError(`The submit tool ${submitTool} is not among the tools (${formatToolNames(tools)})`);
  }
  return { tools, byName, submitTool, maxResultChars };
}

export function formatToolNames(tools: readonly AnyTool[]): string {
  return tools.map(({ name }) => name).join(", ") || "none";
}

/** True for `never`, `unknown` and `Record<string, unknown>`, which put no constraint on `state` or `deps`. */
type IsUnconstrained<Value> = [Value] extends [never]
  ? true
  : unknown extends Value
    ? true
    : string extends keyof Value
      ? unknown extends Value[keyof Value]
        ? true
        : false
      : false;

/** A function type for each tool, whose parameter is the required type. Inferring from their union intersects them. */
type RequirementFunction<Tool, Key extends "state" | "deps"> = Tool extends {
  run: (input: never, context: infer Context) => unknown;
}
  ? (value: IsUnconstrained<Context[Key & keyof Context]> extends true ? unknown : Context[Key & keyof Context]) => void
  : never;

type Requirement<Tool, Key extends "state" | "deps"> =
  RequirementFunction<Tool, Key> extends (value: infer Intersection) => void ? Intersection : never;

/** The state type that satisfies all of `Tools`. */
export type InferState<Tools extends readonly AnyTool[]> =
  unknown extends Requirement<Tools[number], "state"> ? Record<string, unknown> : Requirement<Tools[number], "state">;

export type InferDeps<Tools extends readonly AnyTool[]> = Requirement<Tools[number], "deps">;

/** An option that is optional only if its default satisfies the tools: `{}` for `state`, undefined for `deps`. */
export type RequiredOption<Key extends "state" | "deps", Value> = Key extends "deps"
  ? undefined extends Value
    ? { deps?: Value }
    : { deps: Value }
  : IsUnconstrained<Value> extends true
    ? { state?: object }
    : Record<never, never> extends Value
      ? { state?: Value }
      : { state: Value };
