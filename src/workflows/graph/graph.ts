import type { ParentContext } from "../../agent/run-context.ts";
import { ConfigurationError } from "../../core/errors.ts";
import { isRecord, toJson } from "../../core/json.ts";
import { checkFunction, checkKeys, checkNumber } from "../../core/options.ts";
import { runWorkflow, WORKFLOW_OPTIONS } from "../workflow-journal.ts";
import { quoteName } from "./errors.ts";
import { toMermaid } from "./mermaid.ts";
import { type CompiledGraph, GraphRun, type GraphRunOptions } from "./run.ts";
import { buildBarriers } from "./schedule.ts";
import { type EdgeSpec, linkNodes, type NodeSpec } from "./topology.ts";
import type { Reducer, Reducers } from "./updates.ts";

// biome-ignore lint/suspicious/noConfusingVoidType: a function with no `return` is a node that changes nothing
type NodeResult<State> = Partial<State> | undefined | void;

/**
 * Takes the state and returns the fields that it changes. `context` can be the `parent` of an agent's run. Its `signal`
 * aborts with the run, and when a sibling fails.
 */
export type GraphNode<State> = (
  state: Readonly<State>,
  context: ParentContext,
) => NodeResult<State> | Promise<NodeResult<State>>;

export type GraphOptions<State> = {
  /** Per field, the function that merges a write into the current value. Only such a field may have several writers in a wave. */
  reducers?: {
    [Field in keyof State]?: (
      current: Required<State>[Field],
      update: Required<State>[Field],
    ) => State[Field] | Promise<State[Field]>;
  };
};

export type EdgeOptions<State> = {
  /** Whether to take the edge, given the state after the wave of its source. */
  when?: (state: Readonly<State>) => boolean;
  /** Marks a back edge, which closes an intended cycle. */
  loop?: boolean;
};

/** A built graph has no per-run state, so runs may be concurrent. */
export interface BuiltGraph<State> {
  run(initialState: State, options?: GraphRunOptions): Promise<State>;
  /** Returns the graph as Mermaid source. */
  diagram(): string;
}

/**
 * Builds a workflow. `Name` accumulates the names along a chain of `add` calls, so that the compiler checks `connect`.
 * When names are generated, write `new Graph<State, string>()`; `build` checks them.
 */
export class Graph<State extends object, Name extends string = never> {
  readonly #reducers: Reducers;
  readonly #nodes = new Map<string, NodeSpec>();
  readonly #edges: EdgeSpec[] = [];

  constructor(options: GraphOptions<State> = {}) {
    checkKeys("Graph", options, ["reducers"]);
    const reducers = Object.entries(options.reducers ?? {}).filter(([, reducer]) => reducer !== undefined);
    for (const [field, reducer] of reducers) checkFunction(`The reducer of ${quoteName(field)}`, reducer);
    this.#reducers = new Map(reducers as [string, Reducer][]);
  }

  add<NodeName extends string>(
    name: NodeName,
    node: GraphNode<State>,
    options: { start?: boolean } = {},
  ): Graph<State, Name | NodeName> {
    checkKeys("add()", options, ["start"]);
    if (typeof name !== "string" || name === "")
      throw new ConfigurationError(`A node name must be a non-empty string, received ${JSON.stringify(name)}`);
    if (this.#nodes.has(name)) throw new ConfigurationError(`The graph already has a node named ${quoteName(name)}`);
    checkFunction(`Node ${quoteName(name)}`, node);
    this.#nodes.set(name, { name, start: options.start ?? false, run: node as NodeSpec["run"] });
    return this;
  }

  connect(from: Name, to: Name, options: EdgeOptions<State> = {}): this {
    checkKeys("connect()", options, ["when", "loop"]);
    const { when, loop = false } = options;
    if (when !== undefined) checkFunction(`The condition from ${quoteName(from)} to ${quoteName(to)}`, when);
    this.#edges.push({ from, to, loop, when: when as EdgeSpec["when"] });
    return this;
  }

  /** Throws `ConfigurationError` for a missing start, an unknown or unreachable node, and a cycle without `loop`. */
  build(): BuiltGraph<State> {
    const nodes = linkNodes(this.#nodes.values(), this.#edges);
    const graph = { nodes, barriers: buildBarriers(nodes), reducers: this.#reducers };
    return {
      async run(initialState, options = {}) {
        checkKeys("run()", options, ["maxSteps", ...WORKFLOW_OPTIONS]);
        checkNumber("maxSteps", options.maxSteps, { min: 1, integer: true });
        if (!isRecord(initialState)) {
          throw new ConfigurationError(
            `initial must be an object, received ${Array.isArray(initialState) ? "an array" : String(initialState)}`,
          );
        }
        const getIdentity = () => ({ graph: describeGraph(graph), state: toJson(initialState, "state") });
        const finalState = await runWorkflow({ description: "Graph", getIdentity }, options, (journal) =>
          new GraphRun(graph, initialState, journal, options.maxSteps).execute(),
        );
        return finalState as State;
      },
      diagram: () => toMermaid(nodes),
    };
  }
}

/** The structure that a checkpoint belongs to. Stored data contains its digest. `version` stands for the code of the nodes. */
function describeGraph({ nodes, reducers }: CompiledGraph): unknown {
  const nodeDescriptions = nodes.map(({ name, start, outgoing }) => {
    return { name, start, edges: outgoing.map(({ to, loop }) => [to.index, loop]) };
  });
  return { nodes: nodeDescriptions, reducers: [...reducers.keys()].sort() };
}
