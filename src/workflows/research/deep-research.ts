import { Channel } from "../../agent/channel.ts";
import { checkKeys, checkNumber } from "../../core/options.ts";
import type { LLM } from "../../providers/llm.ts";
import type { InferDeps, InferState, RequiredOption } from "../../tools/registry.ts";
import type { AnyTool } from "../../tools/tool.ts";
import type { WorkflowOptions } from "../workflow-journal.ts";
import { createResearchAgents } from "./agents.ts";
import { ResearchRun, type ResearchSettings, type UntypedResearchOptions } from "./research-run.ts";
import type { PreviousResearch, ResearchEvent, ResearchProgress, ResearchResult } from "./results.ts";

export type DeepResearchOptions<Tools extends readonly AnyTool[]> = {
  /** The researchers' tools. */
  tools?: Tools;
  /** Maximum number of sub-questions. Default 5. */
  maxSubQuestions?: number;
  /** Maximum number of concurrent researchers. Default: all. */
  concurrency?: number;
  /** Maximum model calls for each researcher. Default 20. */
  maxTurns?: number;
};

/** Each researcher gets `deps`, and its own copy of `state`. */
export type ResearchRunOptions<State, Deps> = RequiredOption<"deps", Deps> &
  RequiredOption<"state", State> &
  WorkflowOptions & {
    /** An earlier run of this query. Its plan and its successful findings are reused. */
    from?: PreviousResearch;
  };

type ResearchArguments<
  Tools extends readonly AnyTool[],
  Options = ResearchRunOptions<InferState<Tools>, InferDeps<Tools>>,
> = Record<never, never> extends Options ? [query: string, options?: Options] : [query: string, options: Options];

/** After an abort or a failure, `soFar()` returns the value to pass as `from`. */
type ProgressAccessor = { soFar(): ResearchProgress };

/** Plans sub-questions, runs one agent for each, and writes a report from their findings. */
export class DeepResearch<const Tools extends readonly AnyTool[] = []> {
  readonly #settings: ResearchSettings;

  constructor(llm: LLM, options: DeepResearchOptions<Tools> = {}) {
    checkKeys("DeepResearch", options, ["tools", "maxSubQuestions", "concurrency", "maxTurns"]);
    const { tools = [], maxSubQuestions = 5, concurrency = Infinity, maxTurns = 20 } = options;
    checkNumber("maxSubQuestions", maxSubQuestions, { min: 1, integer: true });
    checkNumber("maxTurns", maxTurns, { min: 1, integer: true });
    checkNumber("concurrency", concurrency, { min: 1, integer: true });
    this.#settings = {
      ...createResearchAgents(llm, { tools, maxSubQuestions, maxTurns }),
      maxSubQuestions,
      concurrency,
      toolNames: tools.map(({ name }) => name),
    };
  }

  run(...args: ResearchArguments<Tools>): Promise<ResearchResult> & ProgressAccessor {
    return this.#startRun(args, (researchRun, signal) => researchRun.execute({ signal }));
  }

  /** Ending the iteration aborts the research. */
  streamEvents(...args: ResearchArguments<Tools>): AsyncIterableIterator<ResearchEvent> & ProgressAccessor {
    return this.#startRun(args, (researchRun, signal) => {
      const produceEvents = (channel: Channel<ResearchEvent>) =>
        researchRun.execute({ signal: channel.signal, emitEvent: (event) => channel.push(event) });
      return new Channel(produceEvents, signal);
    });
  }

  #startRun<Handle extends object>(
    [query, options = {}]: [string, unknown?],
    createHandle: (researchRun: ResearchRun, signal: AbortSignal | undefined) => Handle,
  ) {
    const researchRun = new ResearchRun(this.#settings, query, options as UntypedResearchOptions);
    return Object.assign(createHandle(researchRun, (options as UntypedResearchOptions).signal), {
      soFar: () => researchRun.getProgress(),
    });
  }
}
