import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { ToolSchema } from "../core/completion.ts";
import { ConfigurationError } from "../core/errors.ts";
import { checkKeys, checkNumber } from "../core/options.ts";
import { checkToolName } from "../core/tool-name.ts";
import type { TokenUsage } from "../core/usage.ts";
import type { LazyWorkspace } from "../workspace/write/lazy-workspace.ts";
import { type InferInput, isObjectSchema, type Schema, toJsonSchema } from "./schema.ts";

export interface ToolContext<State = Record<string, unknown>, Deps = unknown> {
  /** Aborts with the run, or at the tool's `timeoutMs`. */
  readonly signal: AbortSignal;
  readonly callId: string;
  /** The `deps` option of this run. It is never saved. */
  readonly deps: Deps;
  /** The run's JSON object. Changes are committed with the call's result, and discarded if the call fails. */
  readonly state: State;
  /** Adds the tool's own token usage to the run's usage, budget and cost. */
  addUsage(usage: TokenUsage | undefined, model: string): void;
}

export type McpResult = {
  content: (
    | { type: "text"; text: string }
    | { type: "image"; data: string; mimeType: string }
    | { type: "document"; data: string; mimeType: string; name?: string }
  )[];
  isError?: boolean;
  /** Becomes the run's `submitted`, and is never sent to the model. */
  _submitted?: unknown;
};

export type Accepted<T> = McpResult & { _submitted: T };

/** Replaces the `never` that a tool infers when it is defined inside an `AnyTool[]` literal. */
type WithDefault<Inferred, Default> = [Inferred] extends [never] ? Default : Inferred;

/** Plain JSON Schema has no static type, so the handler may declare its input type. */
type HandlerInput<S, Declared> = S extends StandardSchemaV1
  ? InferInput<S>
  : WithDefault<Declared, Record<string, unknown>>;

/** Any value. Naming the flags keeps `isError: true` from widening to `boolean`, which `Submitted` could not read. */
// biome-ignore lint/suspicious/noConfusingVoidType: a handler may have no `return`
type HandlerResult = { isError?: boolean; is_error?: boolean } | NonNullable<unknown> | null | undefined | void;

export interface ToolDefinition<Name extends string, S extends Schema, Result, State, Deps, Input = never> {
  name: Name;
  description: string;
  input: S;
  /** The tool may run concurrently with others, and again after a crash. It cannot change `state`. */
  readOnly?: boolean;
  /** After a restart, an interrupted call is entered again. Runs that it starts with `parent: ctx` resume from the journal. */
  resumable?: boolean;
  /** Suspends the run before the call until the caller approves it. A function receives the validated arguments. */
  needsApproval?: boolean | ((input: HandlerInput<S, Input>) => boolean | Promise<boolean>);
  /** Maximum duration of one call, or `Infinity`. The default is 30 minutes, and unlimited for a `resumable` tool. */
  timeoutMs?: number;
  /** Returns a string, any JSON value, text or image blocks, or an MCP result. A thrown error becomes an error result. */
  run: (
    input: HandlerInput<S, Input>,
    context: ToolContext<WithDefault<State, Record<string, unknown>>, WithDefault<Deps, unknown>>,
  ) => Result;
}

export interface Tool<Name extends string = string, Input = never, Result = unknown, State = unknown, Deps = unknown>
  extends ToolSchema {
  readonly name: Name;
  readonly input: Schema;
  readonly readOnly: boolean;
  readonly resumable?: boolean;
  readonly needsApproval?: boolean | ((input: Input) => boolean | Promise<boolean>);
  readonly timeoutMs?: number;
  /** Internal: set on the built-in tools that write files or run commands. */
  readonly workspace?: LazyWorkspace;
  readonly run: (input: Input, context: ToolContext<State, Deps>) => Result;
}

/**
 * Any tool that can work with this `State` and these `Deps`. Without them it is any tool at all, and a run's `state` and
 * `deps` go unchecked.
 */
export type AnyTool<State = never, Deps = never> = Tool<string, never, unknown, MappedFields<State>, Deps>;

/** Unlike an interface, a mapped type is assignable to a tool that takes its state as a `Record<string, unknown>`. */
type MappedFields<State> = unknown extends State ? unknown : { [Field in keyof State]: State[Field] };

/** The type that a run returns when `T` is its submit tool: the value given to `accept`, else the validated arguments. */
export type Submitted<T> = T extends { run: (input: infer Input, context: never) => infer Result }
  ? AcceptedValue<Input, Awaited<Result>>
  : never;

type AcceptedValue<Input, Result> = Result extends { _submitted: infer Value }
  ? Value
  : Result extends { isError: true } | { is_error: true }
    ? never
    : Input | (Result extends object ? Exclude<Result["_submitted" & keyof Result], undefined> : never);

const DEFINITION_KEYS = ["name", "description", "input", "readOnly", "resumable", "needsApproval", "timeoutMs", "run"];

export function tool<
  const Name extends string,
  S extends Schema,
  Result extends HandlerResult | Promise<HandlerResult>,
  State = Record<string, unknown>,
  Deps = unknown,
  Input = never,
>(
  definition: ToolDefinition<Name, S, Result, State, Deps, Input>,
): Tool<Name, HandlerInput<S, Input>, Result, State, Deps> {
  checkKeys("tool()", definition, DEFINITION_KEYS);
  const { name, description, input, readOnly = false, resumable, needsApproval, timeoutMs, run } = definition;
  checkToolName(name);
  checkFieldType(name, "description", description, ["string"]);
  checkFieldType(name, "run", run, ["function"]);
  checkFieldType(name, "needsApproval", needsApproval ?? false, ["boolean", "function"]);
  checkNumber(`timeoutMs of tool ${name}`, timeoutMs, { min: 1 });
  const inputSchema = toJsonSchema(input, `The input of tool ${name}`);
  if (!isObjectSchema(inputSchema)) {
    throw new ConfigurationError(
      `The input of tool ${name} must be one object ("type": "object"). Put an array or a union in a field of it.`,
    );
  }
  return {
    name,
    description,
    input,
    inputSchema,
    readOnly,
    resumable,
    needsApproval,
    timeoutMs,
    run: run as (input: HandlerInput<S, Input>, context: unknown) => Result,
  };
}

function checkFieldType(toolName: string, field: string, value: unknown, expectedTypes: string[]): void {
  if (expectedTypes.includes(typeof value)) return;
  const expected = expectedTypes.join(" or a ");
  throw new ConfigurationError(`${field} of tool ${toolName} must be a ${expected}, received ${typeof value}`);
}

/** Creates the result of a submit tool: `value` becomes the run's `submitted`, and the model receives `message`. */
export function accept<T>(value: T, message = "accepted"): Accepted<T> {
  return { content: [{ type: "text", text: message }], _submitted: value };
}
