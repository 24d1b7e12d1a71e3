import { ConfigurationError } from "../core/errors.ts";
import { isPlainObject, toJson } from "../core/json.ts";

export type Task = {
  id: string;
  subject: string;
  description: string;
  status: "pending" | "in_progress" | "completed";
};

/** The data that tools can mutate: the application's `state` and the model's task list. */
export type ToolState = { state: Record<string, unknown>; tasks: Task[] };

/** Copies `state` and `tasks`. */
export function createToolState(state: unknown = {}, tasks: readonly Task[] = []): ToolState {
  if (!isPlainObject(state)) {
    throw new ConfigurationError(
      `state must be a plain JSON object, received ${Object.prototype.toString.call(state)}`,
    );
  }
  return { state: toJson(state, "state") as ToolState["state"], tasks: toJson(tasks, "tasks") as Task[] };
}
