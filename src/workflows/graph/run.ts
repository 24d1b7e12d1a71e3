import { setImmediate } from "node:timers/promises";
import { findEnforcedError } from "../../agent/budget.ts";
import { getMonotonicMs, raceWithAbort } from "../../core/async.ts";
import type { Json } from "../../core/json.ts";
import { computeJsonDigest } from "../../journal/fingerprint.ts";
import type { WorkflowJournal, WorkflowOptions } from "../workflow-journal.ts";
import { GraphError, quoteName, wrapCallbackError } from "./errors.ts";
import { extractUpdate } from "./extract-update.ts";
import { type Barriers, Scheduler } from "./schedule.ts";
import { type State, StateStore } from "./state.ts";
import { copyData, freezeData } from "./state-data.ts";
import type { Edge, Node } from "./topology.ts";
import { decodeUpdate, encodeUpdate, mergeUpdates, type Reducers, type Update } from "./updates.ts";

export type CompiledGraph = { nodes: readonly Node[]; barriers: Barriers; reducers: Reducers };

export type GraphRunOptions = WorkflowOptions & {
  /** Maximum number of waves. Without it a graph may be of any length, but no node runs more than 100 times. */
  maxSteps?: number;
};

const SUSPENDED_OUTCOME = Symbol("suspended");
const MAX_RUNS_PER_NODE = 100;
/** Nodes that do no I/O never yield to the event loop, where the timer or handler that aborts the signal runs. */
const YIELD_INTERVAL_MS = 10;

/** One run of a graph. A resumed run schedules from the start again, and takes finished nodes from the journal. */
export class GraphRun {
  readonly #graph: CompiledGraph;
  readonly #store: StateStore;
  readonly #journal: WorkflowJournal;
  readonly #maxSteps: number | undefined;
  readonly #runCounts = new Map<Node, number>();
  #stepCount = 0;
  readonly #previousUpdates = new Map<Node, Update | undefined>();
  /** A digest of the waves so far. If a condition selects another path on resume, no later stored update matches. */
  #pathDigest = "";

  constructor(graph: CompiledGraph, initialState: State, journal: WorkflowJournal, maxSteps: number | undefined) {
    this.#graph = graph;
    this.#journal = journal;
    this.#maxSteps = maxSteps;
    const state = copyData({ ...initialState });
    if (journal.isStored) freezeData(state);
    this.#store = new StateStore(state, { hasReducers: graph.reducers.size > 0 });
  }

  async execute(): Promise<State> {
    const { nodes, barriers, reducers } = this.#graph;
    const { signal, isStored } = this.#journal;
    const scheduler = new Scheduler(barriers);
    const startNodes = nodes.filter((node) => node.start);
    let lastYieldMs = getMonotonicMs();
    let wave = scheduler.getNextWave([], startNodes);
    while (wave.length > 0) {
      if (signal && getMonotonicMs() - lastYieldMs > YIELD_INTERVAL_MS) {
        await setImmediate();
        lastYieldMs = getMonotonicMs();
      }
      signal?.throwIfAborted();
      this.#countStep(wave);
      if (isStored)
        this.#pathDigest = computeJsonDigest([this.#pathDigest, wave.map(({ index }) => index)]).slice(0, 8);
      const updates = await this.#runWave(wave);
      for (const [index, node] of wave.entries()) this.#previousUpdates.set(node, updates[index]);
      const writes = await raceWithAbort(mergeUpdates(wave, updates, this.#store, reducers), signal);
      // The journal cannot see an edit in place, so such an edit must throw, or a resumed run would lose it.
      if (isStored) for (const value of writes.values()) freezeData(value);
      this.#store.commit(writes);
      const takenEdges = wave.flatMap((node) => node.outgoing).filter((edge) => this.#isEdgeTaken(edge));
      const targets = takenEdges.map((edge) => edge.to);
      wave = scheduler.getNextWave(wave, targets);
    }
    return isStored ? copyData(this.#store.toObject()) : this.#store.toObject();
  }

  /**
   * A failure or an abort aborts the other nodes, and does not wait for one that ignores its signal. A node that needs
   * an approval lets the others finish.
   */
  async #runWave(wave: readonly Node[]): Promise<Update[]> {
    // One signal per node, since Node.js warns when many listeners share one.
    const activeControllers = new Set<AbortController>();
    const pendingOutcomes = wave.map((node) => {
      const controller = new AbortController();
      activeControllers.add(controller);
      return this.#runNode(node, controller.signal).finally(() => activeControllers.delete(controller));
    });
    try {
      const outcomes = await raceWithAbort(Promise.all(pendingOutcomes), this.#journal.signal);
      if (outcomes.every((outcome) => outcome !== SUSPENDED_OUTCOME)) return outcomes;
      throw this.#journal.suspend();
    } catch (error) {
      for (const controller of activeControllers) controller.abort(error);
      throw error;
    }
  }

  /** Returns the stored update if this execution of `node` has finished before. */
  async #runNode(node: Node, signal: AbortSignal): Promise<Update | typeof SUSPENDED_OUTCOME> {
    const journal = this.#journal;
    const key = `${this.#stepCount}.${node.index}${this.#pathDigest && `.${this.#pathDigest}`}`;
    const storedUpdate = journal.state.nodeUpdates.get(key);
    if (storedUpdate) return decodeUpdate(storedUpdate);

    const { parentRun, context } = journal.openStep(key, signal);
    const { name, run } = node;
    const stepStart = journal.captureStepStart();
    // A node that caught the error of a suspended, stopped or aborted agent has not finished its work.
    async function isSuspended(): Promise<boolean> {
      const childrenStatus = await parentRun.close();
      if (childrenStatus === "over_budget") throw findEnforcedError(parentRun.context.budgets);
      return childrenStatus === "suspended";
    }
    let update: Update;
    let encodedUpdate: Json = null;
    try {
      const input = this.#store.createNodeInput();
      const nodeResult = await run(input.snapshot, context);
      update = await extractUpdate(
        nodeResult,
        input,
        this.#store,
        this.#graph.reducers,
        this.#previousUpdates.get(node),
      );
      if (journal.isStored) encodedUpdate = encodeUpdate(update);
    } catch (cause) {
      if (await isSuspended()) return SUSPENDED_OUTCOME;
      throw wrapCallbackError(`Node ${quoteName(name)}`, node, this.#store.toObject(), cause);
    }
    if (await isSuspended()) return SUSPENDED_OUTCOME;
    signal.throwIfAborted();
    // An agent may run for minutes, and its tools record their own changes. Any other change in that time is external.
    if (parentRun.hasChildren) await journal.finishStep(key, name, encodedUpdate);
    else if (journal.isStored) await journal.finishStep(key, name, encodedUpdate, stepStart);
    return encodedUpdate ? decodeUpdate(encodedUpdate) : update;
  }

  #isEdgeTaken({ from, to, when }: Edge): boolean {
    try {
      const result = when ? when(this.#store.getSharedSnapshot()) : true;
      if (typeof (result as PromiseLike<unknown> | undefined)?.then !== "function") return Boolean(result);
      // An unhandled rejection would end the process.
      Promise.resolve(result).catch(() => {});
      throw new TypeError("it returned a promise, but must return a boolean. Compute the value in a node.");
    } catch (cause) {
      const subject = `The condition from ${quoteName(from.name)} to ${quoteName(to.name)}`;
      throw wrapCallbackError(subject, from, this.#store.toObject(), cause);
    }
  }

  /** Throws if `wave` would exceed `maxSteps`, or without it `MAX_RUNS_PER_NODE`. */
  #countStep(wave: readonly Node[]): void {
    const maxSteps = this.#maxSteps;
    this.#stepCount++;
    for (const node of wave) {
      const runCount = this.#runCounts.get(node) ?? 0;
      this.#runCounts.set(node, runCount + 1);
      if (maxSteps === undefined ? runCount < MAX_RUNS_PER_NODE : this.#stepCount <= maxSteps) continue;
      const message =
        maxSteps === undefined
          ? `Node ${quoteName(node.name)} has run ${runCount} times, the maximum without maxSteps. Fix the condition of its loop, or set maxSteps.`
          : `The graph reached maxSteps (${maxSteps}) before node ${quoteName(node.name)}. Increase maxSteps.`;
      throw new GraphError(message, { node: node.name, state: this.#store.toObject() });
    }
  }
}
