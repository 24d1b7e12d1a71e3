import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { Approvals } from "../agent/approvals.ts";
import type { ContextPolicy } from "../agent/context.ts";
import type { Prices } from "../agent/cost/prices.ts";
import type { ParentContext } from "../agent/run-context.ts";
import type { CostFields } from "../agent/session.ts";
import type { TracingOptions } from "../agent/tracer.ts";
import type { Block, ThinkingBlock } from "../core/blocks.ts";
import type { TokenUsage } from "../core/usage.ts";
import type { Quote } from "../documents/find-quote.ts";
import type { RunEvent } from "../journal/events.ts";
import type { CheckpointLocation } from "../journal/store.ts";
import type { RequestTier } from "../providers/flex.ts";
import type { LLM } from "../providers/llm.ts";
import type { Builtin, WriteOptions } from "../tools/builtin/builtin-tools.ts";
import type { InferDeps, InferState, RequiredOption } from "../tools/registry.ts";
import type { Schema } from "../tools/schema.ts";
import type { AnyTool, Submitted, ToolContext } from "../tools/tool.ts";
import type { AgentConfig } from "./candidate.ts";
import type { BackendOptions } from "./config.ts";
import type { Limits } from "./limits.ts";

export type RunResult<Value = unknown, State = Record<string, unknown>> = CostFields & {
  /** The value that the submit tool passed to `accept`, else its validated arguments. */
  submitted: Value;
  /** Where each `x-quote` field of the answer was found. Absent if the schema has none. */
  quotes?: Quote[];
  /** The harness and model that finished the task. */
  effectiveConfig: AgentConfig;
  turns: number;
  usage: TokenUsage;
  /** False when some request's usage is unknown. */
  usageComplete: boolean;
  /** The model's last reply text. */
  text: string;
  state: State;
  /** Present if `redo: "none"` kept a run whose task or evidence has changed. */
  stale?: true;
  /** What the run changed in `cwd`, for `git apply`. Present if it wrote with a checkpoint. */
  patch?: string;
};

/** A file's path, its `file:` URL, or a content block. */
export type Attachment = string | URL | Exclude<Block, ThinkingBlock>;

/** A string or `false` rejects the answer, as does a thrown error. The model receives the message. */
// biome-ignore lint/suspicious/noConfusingVoidType: a check may have no `return`
export type CheckVerdict = string | boolean | null | undefined | void;

/** An internal option: the directory of which a batch item's `cwd` is a copy. */
export const SOURCE_DIRECTORY = Symbol("sourceDirectory");

export const REDO_MODES = ["changed", "none", "all"] as const;
export type RedoMode = (typeof REDO_MODES)[number];

interface Settings<Value, State> extends BackendOptions, TracingOptions, WriteOptions {
  prompt: string;
  system?: string;
  /** Files that follow the prompt in the first request. Their content is part of the task. */
  attachments?: readonly Attachment[];
  /** The directory that the model may read. Without it, the model sees no files. */
  cwd?: string;
  /** Default: `read`, `glob` and `grep` when `cwd` is given. */
  allowedBuiltin?: readonly Builtin[];
  /** Globs of credential files that the built-in tools may read. */
  allowPaths?: readonly string[];
  /** Globs of further files that the built-in tools must not read. */
  denyPaths?: readonly string[];
  /** The time limit of a `check` command. Default: 10 minutes. */
  checkTimeoutMs?: number;
  /** Any LLM, wrappers included, on the native harness. */
  llm?: LLM;
  reasoningEffort?: "low" | "medium" | "high" | (string & Record<never, never>);
  temperature?: number;
  maxOutputTokens?: number;
  /** `flex` costs half on OpenAI and Gemini, and is slower. Default: the parent's tier, else `standard`. */
  tier?: RequestTier;
  context?: ContextPolicy;
  /** The maximum number of model calls, over all restarts. Default: 30. */
  maxTurns?: number;
  maxTotalTokens?: number;
  /** No request starts once the run and its sub-agents have cost this many US dollars, over all restarts. */
  maxCostUsd?: number;
  /** A longer tool result is truncated in the middle. Default: 64,000. */
  maxResultChars?: number;
  limits?: Partial<Limits>;
  /** Overrides the list prices. */
  prices?: Prices;
  /** Where the journal is stored. Call again with the same value to continue. */
  checkpoint?: CheckpointLocation;
  /** A version of the task's data. A checkpoint that was written under another version is refused. */
  version?: string | number;
  /** For a checkpoint that is stale or of another task: `changed` starts again, `none` keeps it. `all` always starts again. */
  redo?: RedoMode;
  /** Decisions for the calls that an `AgentApprovalError` listed. */
  approvals?: Approvals;
  /** The `ctx` of the tool call or graph node that starts this run. */
  parent?: ParentContext;
  /** Returns text that is appended to the briefing of every fresh session. */
  briefing?: (state: State) => string | Promise<string>;
  /** Names the run in logs, traces and reports. */
  label?: string;
  signal?: AbortSignal;
  onEvent?: (event: RunEvent<RunResult<Value, State>>) => void;
}

/** One of `Tools`, or its name. */
export type SubmitTool<Tools extends readonly AnyTool[]> = Tools[number] | Tools[number]["name"];

export type InferSubmitResult<Tools extends readonly AnyTool[], Submit> = Submit extends string
  ? [Extract<Tools[number], { name: Submit }>] extends [never]
    ? unknown
    : Submitted<Extract<Tools[number], { name: Submit }>>
  : Submitted<Submit>;

export type RunOptions<Tools extends readonly AnyTool[], Submit extends SubmitTool<Tools>> = {
  tools: Tools;
  /** The tool whose first accepted call ends the run. */
  submitTool: Submit;
  /** A command that runs in the sandbox at each submit, and must succeed. */
  check?: string;
} & NoInfer<
  Settings<InferSubmitResult<Tools, Submit>, InferState<Tools>> &
    RequiredOption<"state", InferState<Tools>> &
    RequiredOption<"deps", InferDeps<Tools>>
>;

/** The type that `output` validates an answer to. */
export type OutputValue<Output> = Output extends StandardSchemaV1 ? StandardSchemaV1.InferOutput<Output> : unknown;

export type OutputRunOptions<Tools extends readonly AnyTool[], Output extends Schema> = {
  /** The schema of the answer. It creates the submit tool, `submit_answer`. */
  output: Output;
  tools?: Tools;
  submitTool?: undefined;
} & NoInfer<
  {
    /**
     * A function runs on each answer that fits `output`, and again on a stored one, so it must have no side effects. A
     * string is a command that runs in the sandbox, and must succeed.
     */
    check?:
      | string
      | ((
          answer: OutputValue<Output>,
          context: ToolContext<InferState<Tools>, InferDeps<Tools>>,
        ) => CheckVerdict | Promise<CheckVerdict>);
  } & Settings<OutputValue<Output>, InferState<Tools>> &
    RequiredOption<"state", InferState<Tools>> &
    RequiredOption<"deps", InferDeps<Tools>>
>;

/** The options of any run, whatever its tools. */
export type AnyRunOptions = Omit<Settings<never, never>, "briefing" | "onEvent"> & {
  /** Either `tools` and `submitTool` are required, or `output`. */
  tools?: readonly AnyTool[];
  submitTool?: AnyTool | string;
  output?: Schema;
  check?: string | ((answer: never, context: never) => CheckVerdict | Promise<CheckVerdict>);
  [SOURCE_DIRECTORY]?: string;
  state?: object;
  deps?: unknown;
  briefing?: (state: never) => string | Promise<string>;
  onEvent?: (event: RunEvent<never>) => void;
};
