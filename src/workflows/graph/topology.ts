import { ConfigurationError } from "../../core/errors.ts";
import { quoteName } from "./errors.ts";
import type { State } from "./state.ts";

export type NodeSpec = { name: string; start: boolean; run(state: State, context: object): unknown };
export type EdgeSpec = { from: string; to: string; loop: boolean; when: ((state: State) => unknown) | undefined };

export type Edge = Omit<EdgeSpec, "from" | "to"> & { from: Node; to: Node };

export type Node = NodeSpec & {
  /** Insertion index, assigned by `Graph.add()`. */
  index: number;
  /** Length of the longest path to this node, excluding loop edges. */
  depth: number;
  incoming: Edge[];
  outgoing: Edge[];
};

const MAX_LISTED_NAMES = 10;

/** The targets of the outgoing edges, excluding loop edges. */
export const getSuccessors = (node: Node) => node.outgoing.filter((edge) => !edge.loop).map((edge) => edge.to);
/** The sources of the incoming edges, excluding loop edges. */
export const getPredecessors = (node: Node) => node.incoming.filter((edge) => !edge.loop).map((edge) => edge.from);

/** Breadth-first search from `roots`, which the result includes. */
export function findReachableVertices<Vertex>(
  roots: Iterable<Vertex>,
  getNeighbors: (vertex: Vertex) => Vertex[],
): Set<Vertex> {
  const visitedVertices = new Set(roots);
  for (const vertex of visitedVertices) for (const neighbor of getNeighbors(vertex)) visitedVertices.add(neighbor);
  return visitedVertices;
}

/** Links nodes to their edges. Throws `ConfigurationError` for a graph that cannot run. */
export function linkNodes(nodeSpecs: Iterable<NodeSpec>, edgeSpecs: readonly EdgeSpec[]): Node[] {
  const nodes = Array.from(nodeSpecs, ({ name, start, run }, index): Node => {
    return { name, start, run, index, depth: 0, incoming: [], outgoing: [] };
  });
  const nodesByName = new Map(nodes.map((node) => [node.name, node]));
  function getNode(name: string): Node {
    const node = nodesByName.get(name);
    if (!node)
      throw new ConfigurationError(`connect() received ${quoteName(name)}, which is not a node. Add it with add().`);
    return node;
  }
  for (const { from, to, loop, when } of edgeSpecs) {
    const edge = { from: getNode(from), to: getNode(to), loop, when };
    edge.from.outgoing.push(edge);
    edge.to.incoming.push(edge);
  }

  const startNodes = nodes.filter((node) => node.start);
  if (startNodes.length === 0) throw new ConfigurationError("The graph has no start: add a node with { start: true }");
  const reachableNodes = findReachableVertices(startNodes, (node) => node.outgoing.map((edge) => edge.to));
  const unreachableNodes = nodes.filter((node) => !reachableNodes.has(node));
  if (unreachableNodes.length > 0) {
    throw new ConfigurationError(`These nodes are unreachable from the start: ${formatNames(unreachableNodes, ", ")}`);
  }
  assignDepths(nodes);
  return nodes;
}

/** Kahn's topological sort. A node that stays unsorted is on a cycle, or downstream of one. */
function assignDepths(nodes: readonly Node[]): void {
  const unsortedInDegrees = new Map(nodes.map((node) => [node, getPredecessors(node).length]));
  const sortedNodes = nodes.filter((node) => unsortedInDegrees.get(node) === 0);
  for (const node of sortedNodes) {
    unsortedInDegrees.delete(node);
    for (const successor of getSuccessors(node)) {
      successor.depth = Math.max(successor.depth, node.depth + 1);
      const inDegree = (unsortedInDegrees.get(successor) ?? 0) - 1;
      unsortedInDegrees.set(successor, inDegree);
      if (inDegree === 0) sortedNodes.push(successor);
    }
  }
  if (unsortedInDegrees.size === 0) return;
  const cycle = formatNames(findCycle(new Set(unsortedInDegrees.keys())), " -> ");
  throw new ConfigurationError(`The graph has a cycle: ${cycle}. Mark its back edge with { loop: true }.`);
}

/** Every unsorted node has an unsorted predecessor, so a walk along them must repeat a node. */
function findCycle(unsortedNodes: ReadonlySet<Node>): Node[] {
  const getUnsortedPredecessor = (node: Node) =>
    getPredecessors(node).find((predecessor) => unsortedNodes.has(predecessor)) as Node;
  const path = [...findReachableVertices([...unsortedNodes].slice(0, 1), (node) => [getUnsortedPredecessor(node)])];
  const repeatedNode = getUnsortedPredecessor(path.at(-1) as Node);
  return [repeatedNode, ...path.slice(path.indexOf(repeatedNode)).reverse()];
}

function formatNames(nodes: readonly Node[], separator: string): string {
  const names = nodes.slice(0, MAX_LISTED_NAMES).map((node) => quoteName(node.name));
  if (nodes.length > MAX_LISTED_NAMES) names.push(`${nodes.length - MAX_LISTED_NAMES} more`);
  return names.join(separator);
}
