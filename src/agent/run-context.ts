import type { CompletionResponse } from "../core/completion.ts";
import type { ProviderError } from "../core/errors.ts";
import { checkValue } from "../core/options.ts";
import { PARENT_RUN } from "../core/parent-run.ts";
import type { EvidenceRoots } from "../journal/evidence.ts";
import { computeJsonDigest } from "../journal/fingerprint.ts";
import type { Journal } from "../journal/journal.ts";
import type { RunState } from "../journal/run-state.ts";
import type { LLM } from "../providers/llm.ts";
import { type Budget, findEnforcedError } from "./budget.ts";
import type { Prices } from "./cost/prices.ts";
import type { TracingOptions } from "./tracer.ts";
import type { Trace } from "./tracing.ts";
import type { WorkspaceTracker } from "./workspace-tracker.ts";

/** The `ctx` of a tool call or a graph node. */
export type ParentContext = { readonly signal: AbortSignal };

/** Decides when a request may be sent. The asynchronous methods reject with the error that ends the session. */
export interface RetryPolicy {
  acquireSlot(): Promise<void>;
  /** Reports the end of the request for which a slot was acquired. `undefined` means that it was abandoned. */
  releaseSlot(outcome: CompletionResponse | ProviderError | undefined): void;
  /** Resolves when the failed request may be sent again. */
  waitForRetry(error: ProviderError): Promise<void>;
}

/** The context that a run shares with the sub-agents that its tools start. */
export type RunContext = {
  journal: Journal;
  signal: AbortSignal | undefined;
  /** The run's own budget, and those of its ancestors. */
  budgets: readonly Budget[];
  /** Present if the journal has a store, in which case built-in calls record evidence. */
  evidenceRoots?: EvidenceRoots;
  /** Present if the root run has a checkpoint and a `cwd`, of which it then takes snapshots. */
  openTracker?: () => Promise<WorkspaceTracker>;
  /** This run or its nearest ancestor that has `write`. */
  nearestWriter?: RunState;
  prices?: Prices;
  trace?: Trace;
  tracing?: TracingOptions;
  /** Under `runAgent`: its recovery policy, for a child `Agent`. */
  createRetryPolicy?: (journal: Journal, llm: LLM, signal: AbortSignal | undefined) => RetryPolicy;
  /** Under `runAgent`: the settings that a child `runAgent` inherits. */
  runDefaults?: unknown;
};

/** `suspended` and `over_budget` mean that a child stopped early, and continues when the handler is entered again. */
export type ChildrenStatus = "ended" | "suspended" | "over_budget";

/** One tool call or graph node, as the parent of the runs that it starts. */
export class ParentRun {
  readonly context: RunContext;
  /** Identifies the call or node within its run. */
  readonly key: string;
  /** The call id under which the trace holds the parent span. */
  readonly callId: string | undefined;
  /** False if only its children's tools can change files, so that any other change during the call is not the run's. */
  hasOwnEffects = true;
  #childCounts: Map<string, number> | undefined;
  readonly #childStates: RunState[] = [];
  readonly #children: Promise<unknown>[] = [];
  #controller: AbortController | undefined;
  #isClosed = false;

  constructor(context: RunContext, key: string, callId?: string) {
    this.context = context;
    this.key = key;
    this.callId = callId;
  }

  /** Returns the parent behind the option `parent`. Undefined without one, and for the `ctx` of `callTool`. */
  static fromContext(parent: ParentContext | undefined): ParentRun | undefined {
    if (parent === undefined) return undefined;
    const isContext = typeof parent === "object" && parent !== null && PARENT_RUN in parent;
    checkValue("parent", parent, "the ctx of a tool call or a graph node", isContext);
    return parent[PARENT_RUN] as ParentRun | undefined;
  }

  /** Aborts once the handler has ended, since nothing could then use or resume a child's work. */
  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    if (this.#isClosed) this.#abortChildren();
    return this.#controller.signal;
  }

  /** Children are keyed by their task and not by their order, which can differ when the handler is entered again. */
  openChildJournal(task: unknown): Journal {
    const digest = computeJsonDigest(task).slice(0, 12);
    this.#childCounts ??= new Map();
    const duplicateCount = this.#childCounts.get(digest) ?? 0;
    this.#childCounts.set(digest, duplicateCount + 1);
    const journal = this.context.journal.openChild(this.key, `${digest}-${duplicateCount}`);
    this.#childStates.push(journal.state);
    return journal;
  }

  /** Registers a running child, and returns `run`. */
  trackChild<Run extends Promise<unknown>>(run: Run): Run {
    this.#children.push(run.catch(() => {}));
    return run;
  }

  /**
   * Called when the handler has ended. Resolves once no child is running. If the handler will be entered again, running
   * children may finish, so that none of their work is lost. Otherwise they are aborted.
   */
  async close(): Promise<ChildrenStatus> {
    const status = this.#getChildrenStatus();
    if (status !== "ended") for (const child of this.#children) await child;
    this.#isClosed = true;
    this.#abortChildren();
    for (const child of this.#children) await child;
    return status;
  }

  get hasChildren(): boolean {
    return this.#children.length > 0;
  }

  #getChildrenStatus(): ChildrenStatus {
    if (this.#childStates.some(({ status }) => status === "suspended")) return "suspended";
    return this.hasChildren && findEnforcedError(this.context.budgets) ? "over_budget" : "ended";
  }

  #abortChildren(): void {
    this.#controller?.abort(new Error("The tool call or graph node that is the parent of this run has ended"));
  }
}
