import { Graph } from "anyharness/workflows";
import fc from "fast-check";
import { expect, test } from "vitest";

// Nodes are numbers, and 0 starts. Each later node has an edge from an earlier one, so all are reachable. An edge
// to the same or a lower number is a loop edge. `modulus` selects a condition, and `maxIterations` ends each loop.
const extraEdgeArbitrary = fc.record({
  from: fc.nat(),
  to: fc.nat(),
  modulus: fc.nat(3),
  maxIterations: fc.integer({ min: 1, max: 3 }),
});
const graphArbitrary = fc
  .record({
    parents: fc.array(fc.record({ from: fc.nat(), modulus: fc.nat(3) }), { maxLength: 11 }),
    extraEdges: fc.array(extraEdgeArbitrary, { maxLength: 12 }),
    delays: fc.array(fc.nat(4), { minLength: 12, maxLength: 12 }),
  })
  .map(({ parents, extraEdges, delays }) => {
    const nodeCount = parents.length + 1;
    const edges = [
      ...parents.map(({ from, modulus }, index) => ({ from: from % (index + 1), to: index + 1, modulus })),
      ...extraEdges.map((edge) => ({ ...edge, from: edge.from % nodeCount, to: edge.to % nodeCount })),
    ].map((edge) => ({ ...edge, loop: edge.to <= edge.from }));
    return { nodes: Array.from({ length: nodeCount }, (_, node) => node), edges, delays };
  });

const computeUpdate = (node, state) => ({ log: [[node, state.sum]], sum: node + 1, [`last${node}`]: state.log.length });

function isEdgeTaken({ from, loop, modulus, maxIterations }, state) {
  if (loop && state.log.filter(([node]) => node === from).length > maxIterations) return false;
  return modulus < 2 || state.sum % (modulus + 1) !== 0;
}

function hasPath(edges, from, to, visitedNodes = new Set()) {
  if (visitedNodes.has(from)) return false;
  visitedNodes.add(from);
  return edges.some((edge) => edge.from === from && (edge.to === to || hasPath(edges, edge.to, to, visitedNodes)));
}

/** The documented rules, evaluated by a separate search for every pair of nodes. */
function evaluateReference({ nodes, edges }) {
  const forwardEdges = edges.filter((edge) => !edge.loop);
  const getPredecessors = (node) => [
    ...new Set(forwardEdges.filter((edge) => edge.to === node).map((edge) => edge.from)),
  ];
  const getDepth = (node) => Math.max(0, ...getPredecessors(node).map((input) => getDepth(input) + 1));
  const loops = edges
    .filter((edge) => edge.loop)
    .map(({ to: head }) => {
      const deeperEdges = edges.filter(({ from, to }) => Math.min(getDepth(from), getDepth(to)) >= getDepth(head));
      return nodes.filter((node) => hasPath(deeperEdges, head, node) && hasPath(deeperEdges, node, head));
    });
  const loopsToJoins = loops.flatMap((loop) =>
    nodes
      .filter(
        (to) =>
          getPredecessors(to).length > 1 && !loop.includes(to) && loop.some((node) => hasPath(forwardEdges, node, to)),
      )
      .flatMap((to) => loop.map((from) => ({ from, to }))),
  );
  const waitForEdges = [...forwardEdges, ...loopsToJoins];

  let state = { log: [], sum: 0 };
  let dueNodes = [0];
  let stepCount = 0;
  for (; dueNodes.length > 0; stepCount++) {
    const readyNodes = nodes.filter(
      (node) => dueNodes.includes(node) && !dueNodes.some((otherNode) => hasPath(waitForEdges, otherNode, node)),
    );
    expect(readyNodes).not.toEqual([]);
    for (const update of readyNodes.map((node) => computeUpdate(node, state))) {
      state = { ...state, ...update, log: [...state.log, ...update.log], sum: state.sum + update.sum };
    }
    const targets = edges
      .filter((edge) => readyNodes.includes(edge.from) && isEdgeTaken(edge, state))
      .map((edge) => edge.to);
    dueNodes = [...dueNodes.filter((node) => !readyNodes.includes(node)), ...targets];
  }
  return { state, stepCount };
}

function buildGraph({ nodes, edges, delays }) {
  const graph = new Graph({ reducers: { log: (a, b) => [...a, ...b], sum: (a, b) => a + b } });
  for (const node of nodes) {
    const runNode = async (state) => {
      for (let tick = 0; tick < delays[node]; tick++) await null;
      return computeUpdate(node, state);
    };
    graph.add(`${node}`, runNode, { start: node === 0 });
  }
  for (const edge of edges) {
    graph.connect(`${edge.from}`, `${edge.to}`, { loop: edge.loop, when: (state) => isEdgeTaken(edge, state) });
  }
  return graph.build();
}

test("generated graphs end in the state of the reference evaluation, in as many waves", async () => {
  const property = fc.asyncProperty(graphArbitrary, async (graphSpec) => {
    const { state, stepCount } = evaluateReference(graphSpec);
    expect(await buildGraph(graphSpec).run({ log: [], sum: 0 }, { maxSteps: stepCount })).toEqual(state);
  });
  await fc.assert(property, { seed: 7, numRuns: 1000 });
});

test("without loops, a node runs at most once, and after every input that runs", async () => {
  const property = fc.asyncProperty(graphArbitrary, async (graphSpec) => {
    const edges = graphSpec.edges.filter((edge) => !edge.loop);
    const finalState = await buildGraph({ ...graphSpec, edges }).run({ log: [], sum: 0 });
    const executedNodes = finalState.log.map(([node]) => node);
    expect(new Set(executedNodes).size).toBe(executedNodes.length);
    for (const { from, to, modulus } of edges.filter((edge) => executedNodes.includes(edge.from))) {
      if (modulus < 2 || executedNodes.includes(to))
        expect(finalState[`last${to}`]).toBeGreaterThan(finalState[`last${from}`]);
    }
  });
  await fc.assert(property, { seed: 7, numRuns: 300 });
});
