import { Agent } from "anyharness";
import { callTool, ScriptedLLM } from "anyharness/testing";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { applyChanges, computeChanges } from "../../src/core/changes.ts";
import { createCallReply, createStubTool, deepFreeze } from "../agent/support.ts";

const cloneJson = (value) => JSON.parse(JSON.stringify(value));

// Few distinct keys and leaves, so that generated values overlap.
const keyArbitrary = fc.constantFrom(
  "a",
  "b",
  "c",
  "",
  "0",
  "7",
  "01",
  "1700000000",
  "4294967295",
  "__proto__",
  "constructor",
);
const longTextArbitrary = fc
  .array(fc.constantFrom("x".repeat(45), "y", "😀", "😁", "\ud83d"), { maxLength: 8 })
  .map((parts) => parts.join(""));
const { json } = fc.letrec((getArbitrary) => ({
  json: fc.oneof(
    { maxDepth: 4 },
    fc.oneof(fc.constantFrom(null, true, 0, 1, "a"), longTextArbitrary),
    fc.array(getArbitrary("json"), { maxLength: 5 }),
    fc.array(fc.tuple(keyArbitrary, getArbitrary("json")), { maxLength: 4 }).map(Object.fromEntries),
  ),
}));

test("applying serialized changes reproduces the same JSON text", () => {
  const property = fc.property(json, json, (firstValue, secondValue) => {
    const [oldState, newState] = [deepFreeze({ state: firstValue }), deepFreeze({ state: secondValue })];
    const replayedState = cloneJson(oldState);
    applyChanges(replayedState, cloneJson(computeChanges(oldState, newState)));
    expect(JSON.stringify(replayedState)).toBe(JSON.stringify(newState));
    expect(computeChanges(oldState, cloneJson(oldState))).toEqual([]);
  });
  fc.assert(property, { seed: 1, numRuns: 3000 });
});

const EDITS = {
  push: (state, value) => state.list.push(value),
  unshift: (state, value) => state.list.unshift(value),
  shift: (state) => state.list.shift(),
  splice: (state, value, _key, targetIndex) => state.list.splice(targetIndex, 1, value, targetIndex),
  reverse: (state) => state.list.reverse(),
  filter: (state, _value, _key, targetIndex) => (state.list = state.list.filter((_, index) => index !== targetIndex)),
  wrap: (state) => (state.list = state.list.map((item) => ({ item }))),
  assign: (state, value, key) => (state.map = { ...state.map, [key]: value }),
  prepend: (state, value, key) => (state.map = { [key]: value, ...state.map }),
  remove: (state, _value, key) => delete state.map[key],
  move: (state) => (state.map.moved = state.list.pop() ?? null),
  write: (state, value) => (state.text += JSON.stringify(value)),
};

test("edits of ctx.state give the same result as edits of a plain object", async () => {
  const edit = fc.tuple(fc.constantFrom(...Object.keys(EDITS)), json, keyArbitrary, fc.nat(4));
  const property = fc.asyncProperty(
    fc.array(fc.array(edit, { maxLength: 5 }), { maxLength: 5 }),
    async (editsByCall) => {
      let state = { list: [1, { a: [2] }, "three"], map: { a: { b: 1 } }, text: "" };
      const plainState = cloneJson(state);
      for (const edits of editsByCall) {
        const applyEdit = (target) => {
          for (const [name, value, ...editArguments] of edits) EDITS[name](target, cloneJson(value), ...editArguments);
        };
        applyEdit(plainState);
        const editTool = createStubTool("edit", (_, ctx) => applyEdit(ctx.state));
        ({ state } = await callTool(editTool, {}, { state: deepFreeze(state) }));
        expect(JSON.stringify(state)).toBe(JSON.stringify(plainState));
      }
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 400 });
});

describe("record size is independent of state size", () => {
  const ENTRY_COUNT = 300;
  const createEntries = (createEntry) => Array.from({ length: ENTRY_COUNT }, (_, index) => createEntry(index));
  const state = {
    list: createEntries((id) => ({ id, tags: ["seen"] })),
    map: Object.fromEntries(createEntries((id) => [`k${id}`, { id }])),
    byTime: Object.fromEntries(createEntries((id) => [1_700_000_000 + 2 * id, id])),
    text: "word ".repeat(ENTRY_COUNT),
  };

  test.each(
    Object.entries({
      push: (draft, item) => draft.list.push(item),
      "an array replaced by a spread": (draft, item) => (draft.list = [...draft.list, item]),
      "an array replaced by a deep copy": (draft, item) => (draft.list = [...cloneJson(draft.list), item]),
      "an insert": (draft, item, targetIndex) => draft.list.splice(targetIndex, 0, item),
      "a removal": (draft, _item, targetIndex) => (draft.list = draft.list.filter(({ id }) => id !== targetIndex)),
      "a queue": (draft, item) => draft.list.push(draft.list.shift().id, item),
      "a sliding window": (draft, item) => (draft.list = [...draft.list.slice(1), item]),
      "a nested array": (draft, item, targetIndex) => draft.list[targetIndex].tags.push(item),
      "a new key": (draft, item) => (draft.map.added = item),
      "an object replaced by a spread": (draft, item) => (draft.map = { ...draft.map, added: item }),
      "a deleted key": (draft, _item, targetIndex) => delete draft.map[`k${targetIndex}`],
      "a numeric key out of order": (draft, item, targetIndex) =>
        (draft.byTime[1_700_000_001 + 2 * targetIndex] = item),
      "appended text": (draft, item) => (draft.text += JSON.stringify(item)),
    }),
  )("%s", async (_, edit) => {
    const property = fc.asyncProperty(json, fc.nat(ENTRY_COUNT - 1), async (item, targetIndex) => {
      const tools = [createStubTool("edit", (_, ctx) => void edit(ctx.state, cloneJson(item), targetIndex))];
      let serializedChanges = "";
      const onEvent = (event) => (serializedChanges += event.changes ? JSON.stringify(event.changes) : "");
      const result = await new Agent(new ScriptedLLM([createCallReply("edit"), ""]), { tools }).run("Go.", {
        state,
        onEvent,
      });
      const expected = cloneJson(state);
      edit(expected, item, targetIndex);
      expect(JSON.stringify(result.state)).toBe(JSON.stringify(expected));
      expect(serializedChanges.length).toBeLessThan(200 + 2 * JSON.stringify(item).length);
    });
    await fc.assert(property, { seed: 1, numRuns: 10 });
  });
});

test("a tree that grows at each of 60 levels is compared in polynomial time", () => {
  const createTree = (depth, extraItems) => (depth === 0 ? [] : [createTree(depth - 1, extraItems), ...extraItems]);
  expect(computeChanges({ tree: createTree(60, []) }, { tree: createTree(60, [1]) })).toHaveLength(60);
});

test("a change read from a file cannot modify a prototype", () => {
  for (const path of [
    ["__proto__", "polluted"],
    ["constructor", "prototype", "polluted"],
  ]) {
    expect(() => applyChanges({}, [{ op: "set", path, value: true }])).toThrow(/does not exist/);
  }
  expect({}.polluted).toBeUndefined();
});
