import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { Progress } from "../core/errors.ts";
import { checkKeys, checkNumber, checkValue } from "../core/options.ts";
import { PARENT_RUN } from "../core/parent-run.ts";
import type { RunEvent } from "../journal/events.ts";
import { listModels } from "../providers/describe-model.ts";
import type { LLM } from "../providers/llm.ts";
import { createAnswerTool } from "../tools/answer-tool.ts";
import { createToolRegistry, type InferDeps, type InferState, type RequiredOption } from "../tools/registry.ts";
import type { InferInput, Schema } from "../tools/schema.ts";
import { type AnyTool, type Tool, type ToolContext, tool } from "../tools/tool.ts";
import { createToolState } from "../tools/tool-state.ts";
import type { AgentRun, AgentSettings, EventReader } from "./agent-run.ts";
import type { Approvals } from "./approvals.ts";
import { Channel } from "./channel.ts";
import { checkContextPolicy, checkPrices } from "./check-options.ts";
import type { ContextPolicy } from "./context.ts";
import type { Prices } from "./cost/prices.ts";
import type { Prompt } from "./initial-messages.ts";
import type { ParentContext, ParentRun } from "./run-context.ts";
import { createRunRequest, getInitialProgress, type RunRequest, type UntypedRunOptions } from "./run-request.ts";
import type { AgentProgress, AgentResult, Session } from "./session.ts";
import type { TracingOptions } from "./tracer.ts";

export type AgentOptions<Tools extends readonly AnyTool[], Output extends Schema | undefined> = TracingOptions & {
  system?: string;
  tools?: Tools;
  /** The answer is then a validated value, which the model submits through a tool. */
  output?: Output;
  /** Model calls in one run. Default: 20. */
  maxTurns?: number;
  maxTotalTokens?: number;
  /** No request starts once a run and its sub-agents have cost this many US dollars. */
  maxCostUsd?: number;
  /** Overrides the list prices. */
  prices?: Prices;
  /** A longer tool result is truncated in the middle. Default: 64,000. */
  maxResultChars?: number;
  context?: ContextPolicy;
  /** Names the agent in traces, and in the report of a run that it is part of. */
  label?: string;
};

type EarlierResult = Session<object> | Progress;

export type AgentRunOptions<Output, State, Deps> = RequiredOption<"deps", Deps> &
  (({ from?: EarlierResult } & RequiredOption<"state", State>) | { from: EarlierResult; state?: State }) & {
    /** The `ctx` of the tool call or graph node that starts this run. */
    parent?: ParentContext;
    /** Decisions for the calls that `from` is waiting on. */
    approvals?: Approvals;
    signal?: AbortSignal;
    onEvent?: (event: RunEvent<AgentResult<Output, State>>) => void;
  };

/** After an abort or a failure, `soFar()` returns the value for `from`. */
export type Resumable<State> = { soFar(): AgentProgress<State> };

type InferOutput<Output> = Output extends undefined
  ? string
  : Output extends StandardSchemaV1 | { type: "object" }
    ? InferInput<Output>
    : unknown;

/** The options may be omitted only when the tools need neither `state` nor `deps`. */
type PromptArguments<Options> =
  Record<never, never> extends Options ? [prompt: Prompt, options?: Options] : [prompt: Prompt, options: Options];

type RunArguments<Tools extends readonly AnyTool[], Output> = PromptArguments<
  AgentRunOptions<InferOutput<Output>, InferState<Tools>, InferDeps<Tools>>
>;

type InferResult<Tools extends readonly AnyTool[], Output> = AgentResult<InferOutput<Output>, InferState<Tools>>;

const OPTION_NAMES = [
  "system",
  "tools",
  "output",
  "maxTurns",
  "maxTotalTokens",
  "maxCostUsd",
  "prices",
  "maxResultChars",
  "context",
  "label",
  "tracer",
  "traceContent",
];

const TASK_INPUT_SCHEMA = {
  type: "object",
  properties: {
    task: {
      type: "string",
      minLength: 1,
      description: "The whole task. Nothing else of your conversation is passed on.",
    },
  },
  required: ["task"],
};

let engine: typeof import("./agent-run.ts") | undefined;

async function loadEngine() {
  engine ??= await import("./agent-run.ts");
  return engine;
}

/** Does not validate `context`, and does not load the engine. */
const findParentRun = (context: unknown) => (context as { [PARENT_RUN]?: ParentRun } | undefined)?.[PARENT_RUN];

type ExecuteRun = (reader?: EventReader) => Promise<AgentResult<unknown>>;

/** A model with tools. It holds no conversation, so one agent serves any number of concurrent runs. */
export class Agent<const Tools extends readonly AnyTool[] = [], const Output extends Schema | undefined = undefined> {
  readonly #settings: AgentSettings;

  constructor(llm: LLM, options: AgentOptions<Tools, Output> = {}) {
    checkValue("llm", llm, 'an LLM, such as createLLM("vendor/model")', typeof llm?.generate === "function");
    checkKeys("Agent", options, OPTION_NAMES);
    const {
      system,
      tools = [],
      output,
      maxTurns = 20,
      maxTotalTokens = Infinity,
      context,
      label,
      tracer,
      traceContent,
    } = options;
    checkNumber("maxTurns", maxTurns, { min: 1, integer: true });
    checkNumber("maxTotalTokens", maxTotalTokens, { min: 1 });
    const { maxCostUsd, prices } = options;
    checkNumber("maxCostUsd", maxCostUsd);
    checkPrices(prices);
    checkContextPolicy(context);
    checkValue("tools", tools, "an array", Array.isArray(tools));
    checkValue("system", system, "a string", system === undefined || typeof system === "string");
    checkValue("label", label, "a string", label === undefined || typeof label === "string");
    const submitTool = output && createAnswerTool(output, "output");
    const registry = createToolRegistry(
      submitTool ? [...tools, submitTool] : [...tools],
      submitTool?.name,
      options.maxResultChars,
    );

    this.#settings = {
      llm,
      system,
      registry,
      maxTurns,
      maxTotalTokens,
      maxCostUsd,
      prices,
      models: listModels(llm),
      context,
      label,
      tracer,
      traceContent,
    };
    // Preloaded, so that the first run need not wait. If an import fails, that run repeats it and reports the error.
    loadEngine()
      .then(({ preloadPrices }) => preloadPrices(this.#settings))
      .catch(() => {});
  }

  /** To continue `from` an earlier result without a new message, pass `[]` as the prompt. */
  run(...args: RunArguments<Tools, Output>): Promise<InferResult<Tools, Output>> & Resumable<InferState<Tools>> {
    return this.#startRun(args, (executeRun) => executeRun() as Promise<InferResult<Tools, Output>>);
  }

  /** The text of the model's replies, as it arrives. Throws `AgentIncompleteError` if the run ends without an answer. */
  stream(...args: RunArguments<Tools, Output>): AsyncIterableIterator<string> & Resumable<InferState<Tools>> {
    return this.#iterateRun(args, (event) => (event.type === "text_delta" ? event.text : undefined), true);
  }

  streamEvents(
    ...args: RunArguments<Tools, Output>
  ): AsyncIterableIterator<RunEvent<InferResult<Tools, Output>>> & Resumable<InferState<Tools>> {
    return this.#iterateRun(args, (event) => event as RunEvent<InferResult<Tools, Output>>);
  }

  /** This agent as a tool. Each call is a sub-agent of the calling run, with that run's `deps` and its own `state`. */
  asTool<const Name extends string>(
    options: { name: Name; description: string; readOnly?: boolean } & RequiredOption<"state", InferState<Tools>>,
  ): Tool<Name, { task: string }, Promise<string>, unknown, InferDeps<Tools>> {
    checkKeys("asTool()", options, ["name", "description", "readOnly", "state"]);
    const { name, description, readOnly } = options;
    const { state } = createToolState((options as UntypedRunOptions).state);
    return tool({
      name,
      description,
      readOnly,
      resumable: true,
      input: TASK_INPUT_SCHEMA,
      run: async ({ task }: { task: string }, context: ToolContext<unknown>) => {
        const parentRun = findParentRun(context);
        if (parentRun) parentRun.hasOwnEffects = false;
        const runOptions = { state, deps: context.deps, parent: context };
        const { stopReason, output } = await this.#startRun([task, runOptions], (executeRun) => executeRun());
        if (stopReason !== "answer") throw new Error(`${name} gave no answer (${stopReason})`);
        // As text, so that an answer with a field such as `isError` is not read as an error result.
        return typeof output === "string" ? output : (await loadEngine()).serializeResult(output);
      },
    });
  }

  /** The arguments are validated on first use, so that invalid ones throw where the result is awaited. */
  #startRun<Handle extends object>(
    [prompt, options = {}]: [Prompt, object?],
    createHandle: (executeRun: ExecuteRun) => Handle,
    requiresAnswer = false,
  ) {
    let request: RunRequest | undefined;
    let agentRun: AgentRun | undefined;
    const getRequest = () => {
      request ??= createRunRequest(prompt, options, this.#settings.maxTurns);
      return request;
    };
    const loadAndRun: ExecuteRun = async (reader) => {
      const runRequest = getRequest();
      const { AgentRun } = engine ?? (await loadEngine());
      agentRun = new AgentRun(this.#settings, runRequest);
      const result = await agentRun.run(reader);
      if (requiresAnswer && agentRun.incompleteError) throw agentRun.incompleteError;
      return result;
    };
    // The parent must know of its child at once, or its call could end while the engine is still loading.
    const executeRun: ExecuteRun = (reader) => {
      const result = loadAndRun(reader);
      return findParentRun((options as UntypedRunOptions | null)?.parent)?.trackChild(result) ?? result;
    };
    return Object.assign(createHandle(executeRun), {
      soFar: () => (agentRun?.getProgress() ?? getInitialProgress(getRequest())) as AgentProgress<InferState<Tools>>,
    });
  }

  #iterateRun<T>(args: [Prompt, object?], selectValue: (event: RunEvent) => T | undefined, requiresAnswer = false) {
    const { signal } = (args[1] ?? {}) as UntypedRunOptions;
    const createChannel = (executeRun: ExecuteRun) =>
      new Channel<T>((channel) => {
        const pushEvent = (event: RunEvent) => {
          const value = selectValue(event);
          if (value !== undefined) channel.push(value);
        };
        return executeRun({ signal: channel.signal, push: pushEvent, waitForReader: () => channel.waitForReader() });
      }, signal);
    return this.#startRun(args, createChannel, requiresAnswer);
  }
}
