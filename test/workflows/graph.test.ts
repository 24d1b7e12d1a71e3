import { inspect } from "node:util";
import { ConfigurationError } from "anyharness";
import { ConcurrentUpdateError, Graph, GraphError } from "anyharness/workflows";
import { describe, expect, test } from "vitest";
import { waitForever } from "../support/async.ts";

const concatLists = (a, b) => [...a, ...b];
const noop = () => {};
const countRuns = (state, name) => state.log.filter((entry) => entry === name).length;

/** A graph of nodes that log their names, from edges such as "a>b". "b<a" loops from b to a. The first node starts. */
function buildGraph(edges, conditions = {}, nodes = {}) {
  const graph = new Graph({ reducers: { log: concatLists } });
  [...new Set(edges.split(/[ <>]/))].forEach((name, index) => {
    graph.add(name, nodes[name] ?? (() => ({ log: [name] })), { start: index === 0 });
  });
  for (const edge of edges.split(" ")) {
    graph.connect(...edge.split(/[<>]/), { loop: edge.includes("<"), when: conditions[edge] });
  }
  return graph.build();
}
const getRunOrder = async (...args) => (await buildGraph(...args).run({ log: [] })).log.join(" ");

describe("scheduling", () => {
  test("the nodes of a wave run concurrently, on the same state", async () => {
    const observedLogs = [];
    let onBothStarted = noop;
    const startBarrier = new Promise((resolve) => {
      onBothStarted = resolve;
    });
    const waitForSibling = async (state) => {
      if (observedLogs.push(state.log) === 2) onBothStarted();
      await startBarrier;
      return { log: ["met"] };
    };
    expect(await getRunOrder("s>a s>b", {}, { a: waitForSibling, b: waitForSibling })).toBe("s met met");
    expect(observedLogs).toEqual([["s"], ["s"]]);
  });

  test("a join waits for its longest branch, and runs once", async () => {
    expect(await getRunOrder("s>join s>a a>b b>c c>join join>end")).toBe("s a b c join end");
  });

  test("a join does not wait for a branch that was not taken, at any distance", async () => {
    expect(await getRunOrder("s>a a>b b>join s>c c>join", { "s>a": () => false })).toBe("s c join");
    expect(await getRunOrder("s>a a>b b>join s>c c>join", { "b>join": () => false })).toBe("s a c b join");
  });

  test("a join with no taken edge is skipped, and so are its successors", async () => {
    expect(await getRunOrder("s>a s>b a>join b>join join>end", { "s>a": () => false, "s>b": () => false })).toBe("s");
  });

  test("a join inside a loop waits again on each iteration", async () => {
    const conditions = { "m<p": (state) => countRuns(state, "p") < 2 };
    expect(await getRunOrder("p>a p>b b>c a>m c>m m<p", conditions)).toBe("p a b c m p a b c m");
  });

  test("a successor of the last node of a loop runs once, and one of an earlier node on each iteration", async () => {
    const conditions = { "check<draft": (state) => countRuns(state, "draft") < 2 };
    expect(await getRunOrder("draft>check draft>note check<draft check>publish", conditions)).toBe(
      "draft check note draft check note publish",
    );
  });

  test("a join waits for a branch that leaves a loop at its head, inside another loop too", async () => {
    const isDone = (state) => countRuns(state, "think") % 2 === 0;
    const conditions = {
      "think>act": (state) => !isDone(state),
      "think>answer": isDone,
      "join<s": (state) => countRuns(state, "s") < 2,
    };
    const iteration = "s think quick act think answer join";
    const edges = "s>think s>quick think>act act<think think>answer answer>join quick>join join<s";
    expect(await getRunOrder(edges, conditions)).toBe(`${iteration} ${iteration}`);
  });

  test.each(["chain", "fan"])("a %s of 10,000 nodes runs under the default limit", async (shape) => {
    const graph = new Graph({ reducers: { count: (a, b) => a + b } });
    graph.add("0", noop, { start: true }).add("end", ({ count }) => ({ joinCount: count }));
    for (let index = 1; index <= 10_000; index++) {
      graph.add(`${index}`, () => ({ count: 1 })).connect(shape === "chain" ? `${index - 1}` : "0", `${index}`);
      graph.connect(`${index}`, "end");
    }
    expect(await graph.build().run({ count: 0 })).toEqual({ count: 10_000, joinCount: 10_000 });
  });

  test("maxSteps counts waves", async () => {
    const graph = buildGraph("s>a s>b a>end");
    expect((await graph.run({ log: [] }, { maxSteps: 3 })).log).toHaveLength(4);
    await expect(graph.run({ log: [] }, { maxSteps: 2 })).rejects.toMatchObject({
      message: expect.stringContaining("maxSteps (2)"),
      node: "end",
      state: { log: ["s", "a", "b"] },
    });
  });

  test("an infinite loop stops after 100 iterations, unless maxSteps allows more", async () => {
    const graph = buildGraph("a<a", { "a<a": (state) => state.log.length < 101 });
    await expect(graph.run({ log: [] })).rejects.toThrow('"a" has run 100 times');
    expect((await graph.run({ log: [] }, { maxSteps: Infinity })).log).toHaveLength(101);
  });
});

describe("state", () => {
  test("writes are reduced in the order of add(), not of completion", async () => {
    const finishLate = () => new Promise((resolve) => setImmediate(resolve, { log: ["slow"] }));
    expect(await getRunOrder("s>a s>b", {}, { a: finishLate })).toBe("s slow b");
  });

  test("a reducer starts from the first write when the field is absent, and skips undefined", async () => {
    expect(await buildGraph("s>a a>b", {}, { a: () => ({ log: undefined }) }).run({})).toEqual({ log: ["s", "b"] });
  });

  test("an async reducer is awaited, and its rejection fails the run", async () => {
    const runWith = (log) =>
      new Graph({ reducers: { log } })
        .add("a", () => ({ log: [2] }), { start: true })
        .build()
        .run({ log: [1] });
    expect(await runWith(async (a, b) => concatLists(a, b))).toEqual({ log: [1, 2] });
    await expect(runWith(() => Promise.reject(new Error("offline")))).rejects.toThrow(/reducer of "log".*offline/);
  });

  test("two writers of a plain field in one wave are an error, even with equal values", async () => {
    const writeTitle = () => ({ title: "same" });
    const run = buildGraph("s>a s>b", {}, { a: writeTitle, b: writeTitle }).run({ log: [] });
    await expect(run).rejects.toBeInstanceOf(ConcurrentUpdateError);
    await expect(run).rejects.toMatchObject({ field: "title", nodes: ["a", "b"] });
    expect((await buildGraph("a>b", {}, { a: writeTitle, b: writeTitle }).run({})).title).toBe("same");
  });

  test("the initial state is unchanged by nodes and reducers that mutate values, and instances are shared", async () => {
    const client = new URL("https://example.com");
    const createInput = () => ({
      log: [],
      deep: [{ n: 1 }],
      map: new Map([["k", [1]]]),
      set: new Set([1]),
      client,
      noop,
    });
    const input = createInput();
    input.deep.push(input.deep);
    const mutateState = (state) => {
      state.deep[0].n++;
      state.map.get("k").push(2);
      state.set.add(2);
      return { log: ["edited"] };
    };
    const appendInPlace = (current, update) => {
      current.push(...update);
      return current;
    };
    const finalState = await new Graph({ reducers: { log: appendInPlace } })
      .add("edit", mutateState, { start: true })
      .build()
      .run(input);
    expect({ ...input, deep: [input.deep[0]] }).toEqual(createInput());
    expect(finalState.log).toEqual(["edited"]);
    expect(finalState.client).toBe(client);
  });

  test("assigning to the state fails, since siblings share it", async () => {
    await expect(getRunOrder("s>a", {}, { a: (state) => Object.assign(state, { log: [] }) })).rejects.toThrow(
      'Node "a"',
    );
  });

  test("inspect shows the value of a field with a reducer", async () => {
    const nodes = { a: (state) => ({ text: inspect(state) }) };
    expect((await buildGraph("s>a", {}, nodes).run({})).text).toBe("{ log: [ 's' ] }");
  });

  test("fields named __proto__ and constructor are own properties", async () => {
    const update = JSON.parse('{ "__proto__": { "x": 1 }, "constructor": 2 }');
    const finalState = await buildGraph("a>b", {}, { a: () => update, b: noop }).run({});
    expect(Object.entries(finalState)).toEqual(Object.entries(update));
  });

  test("concurrent runs of one graph are isolated", async () => {
    const graph = buildGraph("s>a s>join a>join", { "s>a": (state) => state.long });
    const finalStates = await Promise.all([true, false].map((long) => graph.run({ long })));
    expect(finalStates.map(({ log }) => log.join(" "))).toEqual(["s a join", "s join"]);
  });
});

describe("a node that returns its whole state", () => {
  const runNode = (node, initialState, reducers) =>
    new Graph({ reducers }).add("a", node, { start: true }).build().run(initialState);
  const addNumbers = (a, b) => a + b;

  test("changes only the fields that differ, also beside a sibling", async () => {
    const nodes = {
      a: (state) => ({ ...state, x: 1 }),
      b: (state) => ({ ...state, y: 2, log: ["b"] }),
      c: (state) => state,
    };
    const finalState = await buildGraph("s>a s>b b>c", {}, nodes).run({ log: [], title: "t" });
    expect(finalState).toStrictEqual({ log: ["s", "b"], title: "t", x: 1, y: 2 });
  });

  test.each([
    ["a list that it extends", (state) => ({ ...state, field: [...state.field, "b"] }), ["a"], concatLists],
    ["a sum", (state) => ({ ...state, status: "done" }), 2, addNumbers],
  ])("fails with the name of the field for %s", async (_, node, field, reducer) => {
    await expect(runNode(node, { field }, { field: reducer })).rejects.toThrow(
      'whole state, so the reducer of "field"',
    );
  });

  test("is accepted by idempotent reducers", async () => {
    const reducers = { best: Math.max, tags: (a, b) => [...new Set([...a, ...b])] };
    const node = (state) => ({ ...state, tags: [...state.tags, "b"] });
    expect(await runNode(node, { best: 3, tags: ["a"] }, reducers)).toEqual({ best: 3, tags: ["a", "b"] });
  });

  describe.each([
    ["structuredClone", (state) => structuredClone(state)],
    ["structuredClone of a spread", (state) => structuredClone({ ...state })],
    ["a JSON round trip", (state) => JSON.parse(JSON.stringify(state))],
  ])("copied by %s", (_name, copyState) => {
    const createEditingNode = (editState) => (state) => {
      const stateCopy = copyState(state);
      editState(stateCopy);
      return stateCopy;
    };

    test.each([
      ["strings", ["a"], concatLists],
      ["objects", [{ id: 1, at: new Date(0), note: undefined }], concatLists],
      ["counters", { hits: 2 }, (a, b) => ({ hits: a.hits + b.hits })],
    ])("does not apply unchanged %s again", async (_kind, field, reducer) => {
      const node = createEditingNode((state) => Object.assign(state, { status: "done" }));
      const finalState = await runNode(node, { field, status: "new", draft: undefined }, { field: reducer });
      expect(finalState).toEqual({ field, status: "done" });
    });

    test("fails with the name of the field if the node deletes another field from its copy", async () => {
      const node = createEditingNode((state) => delete state.draft);
      const initialState = { field: ["a"], status: "new", draft: "text" };
      await expect(runNode(node, initialState, { field: concatLists })).rejects.toThrow('the reducer of "field"');
    });

    test("does not conflict with a sibling that copies the same fields", async () => {
      const nodes = {
        a: createEditingNode((state) => state.options.tags.push("a")),
        b: createEditingNode((state) => Object.assign(state, { log: ["b"] })),
      };
      const finalState = await buildGraph("s>a s>b", {}, nodes).run({ title: "t", options: { tags: [] } });
      expect(finalState).toStrictEqual({ log: ["s", "b"], title: "t", options: { tags: ["a"] } });
    });

    test.each([
      ["an extended list", [{ id: 1 }], concatLists, (state) => state.field.push({ id: 2 })],
      ["an edited list", [{ id: 1 }, { id: 2 }], concatLists, (state) => state.field[0].id++],
      ["an extended string", "a", addNumbers, (state) => Object.assign(state, { field: "ab" })],
      ["a sum", 2, addNumbers, (state) => Object.assign(state, { status: "done" })],
      ["the only field", ["a"], concatLists, noop],
    ])("fails with the name of the field for %s", async (_kind, field, reducer, editState) => {
      await expect(runNode(createEditingNode(editState), { field }, { field: reducer })).rejects.toThrow(
        'whole state, so the reducer of "field"',
      );
    });
  });

  test("fails when a looping node reads every field and repeats an addition that equals the whole list", async () => {
    const addAttempt = (state) => ({ attemptCount: state.attemptCount + 1, errors: state.errors && ["timeout"] });
    const graph = new Graph({ reducers: { errors: concatLists } })
      .add("attempt", addAttempt, { start: true })
      .connect("attempt", "attempt", { loop: true, when: (state) => state.attemptCount < 3 })
      .build();
    await expect(graph.run({ attemptCount: 0, errors: [] })).rejects.toThrow('whole state, so the reducer of "errors"');
  });

  test("is recognized in a state with many fields", async () => {
    const initialState = Object.fromEntries(Array.from({ length: 1000 }, (_, index) => [`field${index}`, index]));
    const nodes = { b: (state) => structuredClone({ ...state }) };
    expect(await buildGraph("a>b", {}, nodes).run(initialState)).toEqual({ ...initialState, log: ["a"] });
  });

  test("replaces a class instance with one that differs only in private fields", async () => {
    class Client {
      #id = Math.random();
      toString() {
        return `${this.#id}`;
      }
    }
    const client = new Client();
    expect((await runNode(() => ({ client }), { client: new Client() })).client).toBe(client);
  });

  test("is not confused with a write of every field that a sibling has read", async () => {
    const nodes = { a: (state) => void JSON.stringify(state), b: () => ({ log: ["s"], status: "ok" }) };
    expect((await buildGraph("s>a s>b", {}, nodes).run({ status: "ok" })).log).toEqual(["s", "s"]);
  });

  test("is not confused with a write that equals the current value", async () => {
    expect(await runNode(() => ({ count: 1 }), { count: 1 }, { count: addNumbers })).toEqual({ count: 2 });
    const update = { log: ["same"] };
    expect(await buildGraph("a>b", {}, { a: () => update, b: () => update }).run({})).toEqual({
      log: ["same", "same"],
    });
  });
});

describe("a state with many fields", () => {
  test("each node's snapshot is immutable and keeps its values", async () => {
    const initialState = Object.fromEntries(Array.from({ length: 1000 }, (_, index) => [`field${index}`, index]));
    const snapshots = [];
    const graph = new Graph();
    for (let index = 0; index < 4; index++) {
      const node = (state) => {
        snapshots.push(state);
        expect([state.field0, "added0" in state, state.missing]).toEqual([index, index > 0, undefined]);
        return { field0: index + 1, [`added${index}`]: true };
      };
      graph.add(`${index}`, node, { start: index === 0 });
      if (index > 0) graph.connect(`${index - 1}`, `${index}`);
    }
    await graph.build().run(initialState);
    expect(inspect(snapshots[3])).toContain("added2: true");
    expect({ ...snapshots[1] }).toEqual({ ...initialState, field0: 1, added0: true });
    expect([snapshots[2].field0, snapshots[2].added2, Object.isFrozen(snapshots[2])]).toEqual([2, undefined, true]);
    expect(() => Object.assign(snapshots[3], { field0: 9 })).toThrow(TypeError);
  });
});

describe("failure", () => {
  test("a failing node is named, and aborts its siblings without waiting for them", async () => {
    const cause = new Error("lookup error");
    let siblingSignal = null;
    const ignoreSignal = (_state, { signal }) => {
      siblingSignal = signal;
      return waitForever();
    };
    const run = getRunOrder("s>slow s>bad", {}, { slow: ignoreSignal, bad: () => Promise.reject(cause) });
    await expect(run).rejects.toBeInstanceOf(GraphError);
    const message = 'Node "bad" failed: lookup error';
    await expect(run).rejects.toMatchObject({ message, node: "bad", cause, state: { log: ["s"] } });
    expect(siblingSignal.aborted).toBe(true);
  });

  test("a timer aborts a loop that does no I/O", async () => {
    const run = buildGraph("a<a", {}, { a: noop }).run({}, { maxSteps: 1_000_000, signal: AbortSignal.timeout(5) });
    await expect(run).rejects.toMatchObject({ name: "TimeoutError" });
  });

  test("an abort reaches the nodes and rejects with its reason", async () => {
    const controller = new AbortController();
    let abortReason = null;
    const a = (_state, { signal }) => {
      setImmediate(() => controller.abort("stop"));
      return new Promise((_resolve, reject) => {
        signal.onabort = () => {
          abortReason = signal.reason;
          reject(new Error("interrupted"));
        };
      });
    };
    const graph = buildGraph("a>b", {}, { a });
    await expect(graph.run({}, { signal: controller.signal })).rejects.toBe("stop");
    expect(abortReason).toBe("stop");
    await expect(graph.run({}, { signal: AbortSignal.abort("early") })).rejects.toBe("early");
  });

  test.each([
    ['Node "b" failed: it must return an object', {}, { b: () => "text" }],
    ['The reducer of "log", given the write of "b"', {}, { b: () => ({ log: 7 }) }],
    ['The condition from "a" to "b" failed', { "a>b": (state) => state.missing.field }, {}],
    ["it returned a promise", { "a>b": async () => false }, {}],
    ["must return a boolean", { "a>b": () => Promise.reject(new Error("unhandled")) }, {}],
  ])("%s", (message, conditions, nodes) => expect(getRunOrder("a>b", conditions, nodes)).rejects.toThrow(message));
});

describe("building", () => {
  const createBuilder = () => new Graph().add("a", noop, { start: true });

  test.each([
    ["no start", () => new Graph().add("a", noop).build()],
    ['unreachable from the start: "b"', () => createBuilder().add("b", noop).build()],
    ['"typo", which is not a node', () => createBuilder().connect("a", "typo").build()],
    ['cycle: "b" -> "c" -> "d" -> "b"', () => buildGraph("a>b b>c c>d d>b d>e")],
    ['cycle: "c" -> "b" -> "c"', () => buildGraph("a>z a>b b>c c>b c>z")],
    ['cycle: "a" -> "a"', () => buildGraph("a>a")],
    ['already has a node named "a"', () => createBuilder().add("a", noop)],
    ['Node "b" must be a function', () => createBuilder().add("b")],
    ['no option "if"', () => createBuilder().connect("a", "a", { if: noop })],
    ['reducer of "log" must be a function', () => new Graph({ reducers: { log: "concat" } })],
  ])("throws ConfigurationError: %s", (message, build) => {
    expect(build).toThrow(ConfigurationError);
    expect(build).toThrow(message);
  });

  test("5,000 nested loops build and run", async () => {
    const graph = new Graph({ reducers: { count: (a, b) => a + b } });
    for (let index = 0; index < 5000; index++) {
      graph.add(`${index}`, () => ({ count: 1 }), { start: index === 0 });
      if (index > 0)
        graph
          .connect(`${index - 1}`, `${index}`)
          .connect(`${index}`, `${index - 1}`, { loop: true, when: () => false });
    }
    expect(await graph.build().run({})).toEqual({ count: 5000 });
  });

  test("a built graph ignores later changes to its builder", async () => {
    const builder = createBuilder();
    const graph = builder.build();
    builder.add("b", () => ({ late: true })).connect("a", "b");
    expect(await graph.run({})).toEqual({});
  });
});

describe("diagram", () => {
  test("shows starts, conditions and loops", () => {
    expect(buildGraph("plan>end end<plan", { "end<plan": () => false }).diagram()).toBe(
      ["flowchart TD", '  n0(["plan"])', '  n1["end"]', "  n0 --> n1", "  n1 -.->|loop| n0"].join("\n"),
    );
  });

  test.each([
    ["fetch_résumé 2", "fetch_résumé 2"],
    ['a"]\nb', "a#34;#93;#10;b"],
    ["<b>&#35;", "#60;b#62;#38;#35;35#59;"],
    ["`_a_` %%", "#96;#95;a#95;#96;#32;#37;#37;"],
    ["direction LR", "direction#32;LR"],
  ])("the name %j is escaped", (name, label) => {
    expect(new Graph().add(name, noop, { start: true }).build().diagram()).toBe(`flowchart TD\n  n0(["${label}"])`);
  });
});
