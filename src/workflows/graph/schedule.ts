import { findLoops, type Vertex } from "./loops.ts";
import { getPredecessors, getSuccessors, type Node } from "./topology.ts";

/** A vertex of the acyclic wait-for graph. While it is due or blocked, it blocks its `dependents`. */
type Barrier = { node?: Node; dependents: Barrier[] };

export type Barriers = ReadonlyMap<Vertex, Barrier>;

const getBarrier = (barriers: Barriers, vertex: Vertex) => barriers.get(vertex) as Barrier;

/** A node blocks its successors, and a loop blocks the joins downstream of it. */
export function buildBarriers(nodes: readonly Node[]): Barriers {
  const barriers = new Map<Vertex, Barrier>(nodes.map((node) => [node, { node, dependents: [] }]));
  // For each node, a barrier that blocks only the first joins at or after it. Other nodes run on every iteration.
  const joinBarriers = new Map<Vertex, Barrier>();
  for (const node of nodes.toSorted((a, b) => b.depth - a.depth)) {
    const barrier = getBarrier(barriers, node);
    const successors = getSuccessors(node);
    barrier.dependents = successors.map((successor) => getBarrier(barriers, successor));
    const isJoin = new Set(getPredecessors(node)).size > 1;
    joinBarriers.set(
      node,
      isJoin ? barrier : { dependents: successors.map((successor) => getBarrier(joinBarriers, successor)) },
    );
  }
  for (const loop of findLoops(nodes)) {
    const loopBarrier = { dependents: loop.exits.map((node) => getBarrier(joinBarriers, node)) };
    barriers.set(loop, loopBarrier);
    for (const member of loop.members) getBarrier(barriers, member).dependents.push(loopBarrier);
  }
  return barriers;
}

/**
 * Selects the next wave. A node is due once an edge to it has been taken, and runs when no other due node blocks it,
 * directly or transitively. Barriers are reference-counted, so a step visits only those whose count changes.
 */
export class Scheduler {
  readonly #barriers: Barriers;
  readonly #dueBarriers = new Set<Barrier>();
  /** Per barrier: one if it is due, plus one for each blocker whose own count is above zero. */
  readonly #referenceCounts = new Map<Barrier, number>();

  constructor(barriers: Barriers) {
    this.#barriers = barriers;
  }

  /** Records that `finishedNodes` made `targets` due, and returns the next wave in insertion order. */
  getNextWave(finishedNodes: readonly Node[], targets: readonly Node[]): Node[] {
    const finishedBarriers = finishedNodes.map((node) => getBarrier(this.#barriers, node));
    for (const barrier of finishedBarriers) this.#dueBarriers.delete(barrier);
    const targetBarriers = new Set(targets.map((node) => getBarrier(this.#barriers, node)));
    const addedBarriers = [...targetBarriers].filter((barrier) => !this.#dueBarriers.has(barrier));
    for (const barrier of addedBarriers) this.#dueBarriers.add(barrier);
    // Incrementing first keeps the downstream counts above zero, so those barriers are not visited.
    const changedBarriers = new Set([
      ...this.#updateCounts(addedBarriers, 1),
      ...this.#updateCounts(finishedBarriers, -1),
    ]);
    return [...changedBarriers]
      .filter((barrier) => this.#dueBarriers.has(barrier) && this.#referenceCounts.get(barrier) === 1)
      .map((barrier) => barrier.node as Node)
      .sort((a, b) => a.index - b.index);
  }

  /** Adds `delta` to each count, propagates it from each that leaves or reaches zero, and returns all that changed. */
  #updateCounts(barriers: readonly Barrier[], delta: 1 | -1): Barrier[] {
    const changedBarriers = [...barriers];
    for (const barrier of changedBarriers) {
      const count = this.#referenceCounts.get(barrier) ?? 0;
      this.#referenceCounts.set(barrier, count + delta);
      if (count === 0 || count + delta === 0)
        for (const dependent of barrier.dependents) changedBarriers.push(dependent);
    }
    return changedBarriers;
  }
}
