import { brandErrorClass } from "../../core/error-brand.ts";
import { getErrorMessage } from "../../core/errors.ts";

/** A graph's run stopped: a node, reducer or condition threw (see `cause`), or the run reached its step limit. */
export class GraphError extends Error {
  override name = "GraphError";
  /** The node that failed, or that was to run next. */
  readonly node: string;
  /** The state after the last complete wave. */
  readonly state: object;

  constructor(message: string, details: { node: string; state: object }, options?: ErrorOptions) {
    super(message, options);
    this.node = details.node;
    this.state = details.state;
  }
}
brandErrorClass(GraphError, "GraphError");

/** Two nodes of one wave wrote a field that has no reducer. */
export class ConcurrentUpdateError extends GraphError {
  override name = "ConcurrentUpdateError";
  readonly field: string;
  readonly nodes: readonly [string, string];

  constructor(field: string, nodes: readonly [string, string], state: object) {
    const writerNames = `Nodes ${nodes.map(quoteName).join(" and ")}`;
    const message = `${writerNames} both wrote ${quoteName(field)} in one wave. Give the field a reducer, or let one node write it.`;
    super(message, { node: nodes[1], state });
    this.field = field;
    this.nodes = nodes;
  }
}
brandErrorClass(ConcurrentUpdateError, "ConcurrentUpdateError");

/** Wraps the error of a node, reducer or condition, which `subject` names. */
export function wrapCallbackError(subject: string, node: { name: string }, state: object, cause: unknown): GraphError {
  return new GraphError(`${subject} failed: ${getErrorMessage(cause)}`, { node: node.name, state }, { cause });
}

export function quoteName(name: string): string {
  return JSON.stringify(name);
}
