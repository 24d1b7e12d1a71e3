// A loop is the strongly connected component (SCC) of a loop edge's target, among the nodes at least as deep as that
// target. A search from each target would be quadratic for nested loops. This is the offline incremental SCC algorithm:
// it adds nodes from the deepest up, and finds by bisection the depth at which each edge joins a cycle.
import { type Edge, findReachableVertices, type Node } from "./topology.ts";

export type GraphLoop = {
  /** The nodes and inner loops directly inside this loop. */
  members: Vertex[];
  /** Targets of the forward edges that leave this loop but not the enclosing one. */
  exits: Node[];
};

/** A node, or a loop that has been contracted to one vertex. */
export type Vertex = Node | GraphLoop;

/** Returns the loops of two or more nodes, inner loops first, in O(edges × log(loops)) time. */
export function findLoops(nodes: readonly Node[]): GraphLoop[] {
  const edges = nodes.flatMap((node) => node.outgoing).filter(({ from, to }) => from !== to);
  const headDepths = [...new Set(edges.filter((edge) => edge.loop).map((edge) => edge.to.depth))].sort((a, b) => b - a);
  const enclosingLoops = new Map<Vertex, GraphLoop>();
  const loops: GraphLoop[] = [];

  /** Union-find with path compression. */
  function findOutermostVertex(node: Node): Vertex {
    const path: Vertex[] = [];
    let vertex: Vertex = node;
    for (let loop = enclosingLoops.get(vertex); loop; loop = enclosingLoops.get(vertex)) {
      path.push(vertex);
      vertex = loop;
    }
    for (const innerVertex of path) enclosingLoops.set(innerVertex, vertex as GraphLoop);
    return vertex;
  }

  function findContractedComponents(edgeSubset: readonly Edge[]): Map<Vertex, Set<Vertex>> {
    return findComponents(edgeSubset.map(({ from, to }) => [findOutermostVertex(from), findOutermostVertex(to)]));
  }

  /** Each edge of `edgeSubset` joins a cycle at an index of `headDepths` from `lowIndex` to `highIndex`. The index `headDepths.length` means never. */
  function bisectEdges(edgeSubset: readonly Edge[], lowIndex: number, highIndex: number): void {
    if (edgeSubset.length === 0) return;
    if (lowIndex === highIndex) {
      recordExits(edgeSubset);
      if (lowIndex < headDepths.length) contractLoops(edgeSubset);
      return;
    }
    const middleIndex = (lowIndex + highIndex) >> 1;
    const minDepth = headDepths[middleIndex] as number;
    const activeEdges = edgeSubset.filter(({ from, to }) => Math.min(from.depth, to.depth) >= minDepth);
    const components = findContractedComponents(activeEdges);
    const cyclicEdges = new Set(
      activeEdges.filter(({ from, to }) => components.get(findOutermostVertex(from))?.has(findOutermostVertex(to))),
    );
    const remainingEdges = edgeSubset.filter((edge) => !cyclicEdges.has(edge));
    bisectEdges([...cyclicEdges], lowIndex, middleIndex);
    bisectEdges(remainingEdges, middleIndex + 1, highIndex);
  }

  function recordExits(edgeSubset: readonly Edge[]): void {
    for (const edge of edgeSubset) {
      const source = findOutermostVertex(edge.from);
      if (!edge.loop && "exits" in source) source.exits.push(edge.to);
    }
  }

  function contractLoops(cyclicEdges: readonly Edge[]): void {
    for (const component of new Set(findContractedComponents(cyclicEdges).values())) {
      const loop = { members: [...component], exits: [] };
      for (const member of component) enclosingLoops.set(member, loop);
      loops.push(loop);
    }
  }

  bisectEdges(edges, 0, headDepths.length);
  return loops;
}

/** Kosaraju's algorithm. Maps each vertex to its SCC. */
function findComponents(arcs: readonly [from: Vertex, to: Vertex][]): Map<Vertex, Set<Vertex>> {
  const successors = new Map<Vertex, Vertex[]>();
  const predecessors = new Map<Vertex, Vertex[]>();
  for (const [from, to] of arcs) {
    successors.get(from)?.push(to) ?? successors.set(from, [to]);
    predecessors.get(to)?.push(from) ?? predecessors.set(to, [from]);
  }
  const components = new Map<Vertex, Set<Vertex>>();
  const getUnassignedPredecessors = (vertex: Vertex) =>
    (predecessors.get(vertex) ?? []).filter((predecessor) => !components.has(predecessor));
  for (const root of listPostorder(successors).reverse()) {
    if (components.has(root)) continue;
    const component = findReachableVertices([root], getUnassignedPredecessors);
    for (const vertex of component) components.set(vertex, component);
  }
  return components;
}

/** Depth-first search without recursion, so that a long chain cannot overflow the stack. Empties the lists. */
function listPostorder(successors: Map<Vertex, Vertex[]>): Vertex[] {
  const postorder: Vertex[] = [];
  const visitedVertices = new Set<Vertex>();
  for (const root of successors.keys()) {
    const stack = visitedVertices.has(root) ? [] : [root];
    for (let vertex = stack.at(-1); vertex; vertex = stack.at(-1)) {
      visitedVertices.add(vertex);
      const successor = successors.get(vertex)?.pop();
      if (!successor) postorder.push(stack.pop() as Vertex);
      else if (!visitedVertices.has(successor)) stack.push(successor);
    }
  }
  return postorder;
}
