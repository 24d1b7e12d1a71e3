import type { InferState } from "../tools/registry.ts";
import type { Schema } from "../tools/schema.ts";
import type { AnyTool } from "../tools/tool.ts";
import type {
  AnyRunOptions,
  InferSubmitResult,
  OutputRunOptions,
  OutputValue,
  RunOptions,
  RunResult,
  SubmitTool,
} from "./options.ts";

let engine: Promise<typeof import("./run-task.ts")> | undefined;

/** Gives a task to an agent runtime, and resolves when an answer fits `output` and has passed `check`. */
export function runAgent<Output extends Schema, const Tools extends readonly AnyTool[] = []>(
  options: OutputRunOptions<Tools, Output>,
): Promise<RunResult<OutputValue<Output>, InferState<Tools>>>;
/** Gives a task to an agent runtime, and resolves when one call of the submit tool has been accepted. */
export function runAgent<const Tools extends readonly AnyTool[], const Submit extends SubmitTool<Tools>>(
  options: RunOptions<Tools, Submit>,
): Promise<RunResult<InferSubmitResult<Tools, Submit>, InferState<Tools>>>;
export async function runAgent(options: object): Promise<RunResult<unknown, unknown>> {
  engine ??= import("./run-task.ts");
  // The caller may reuse the object for its next run before the engine has loaded.
  const userOptions = (typeof options === "object" ? { ...options } : options) as AnyRunOptions;
  return (await engine).runTask(userOptions);
}
