import { cpSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { inspect } from "node:util";
import { ConfigurationError, dryRunBatch, tool } from "anyharness";
import { describe, expect, test, vi } from "vitest";
import { createDeferred } from "../../src/core/async.ts";
import { createTempDirectory } from "../support/files.ts";
import { createItems, createNumberedItems, echoPrompt, readResults, setUpBatch, submit } from "./support.ts";
import "./disable-pacing.ts";

const createRows = (count, fields = {}) => Array.from({ length: count }, (_, n) => ({ text: `row ${n}`, ...fields }));
const addIds = (rows) => rows.map((row, id) => ({ id, ...row }));
const useTextPrompt = (item) => ({ prompt: item.text });

/** A submit tool that calls `readItem` only while the run executes. */
const createReadingTool = (readItem) => (item) => {
  const run = () => void readItem(item);
  return {
    submitTool: "submit",
    tools: [tool({ name: "submit", description: "Submit.", input: { type: "object" }, run })],
  };
};

describe.each([
  ["with ids", addIds],
  ["without ids", (rows) => rows],
])("items %s", (_, prepareRows) => {
  test.each([
    ["an array", (rows) => rows],
    ["an iterator", (rows) => rows.values()],
  ])("adding, editing and removing an unread field in %s sends no request", async (_, toSource) => {
    const { run, out, server } = await setUpBatch();
    for (const fields of [{}, { notes: "" }, { notes: "checked" }, {}]) {
      await run(toSource(prepareRows(createRows(3, fields))), { taskOptions: useTextPrompt });
      expect(readResults(out).map(({ index, submitted, stale }) => [index, submitted.echo, stale])).toEqual(
        [0, 1, 2].map((index) => [index, `row ${index}`, undefined]),
      );
    }
    expect(server.requests).toHaveLength(3);
  });

  test("an unread field is ignored across shards", async () => {
    const { run, out, server } = await setUpBatch();
    for (const fields of [{}, { notes: "" }]) {
      for (const index of [0, 1]) {
        await run(prepareRows(createRows(8, fields)), { taskOptions: useTextPrompt, shard: { index, count: 2 } });
      }
    }
    expect([readResults(out).length, server.requests.length]).toEqual([8, 8]);
  });

  test("a task that stringifies the item counts an added field as a change", async () => {
    const { run } = await setUpBatch();
    const taskOptions = (item) => ({ prompt: JSON.stringify(item) });
    await run(prepareRows(createRows(11)), { taskOptions });
    await expect(run(prepareRows(createRows(11, { notes: "" })), { taskOptions })).rejects.toThrow("11 finished items");
  });
});

test("items without an id that differ only in an unread field keep separate runs", async () => {
  const { run, server } = await setUpBatch();
  const createSamples = (count) => Array.from({ length: count }, (_, sample) => ({ text: "same", sample }));
  await run(createSamples(2), { taskOptions: useTextPrompt });
  expect(await run(createSamples(3), { taskOptions: useTextPrompt })).toMatchObject({ done: 3, skipped: 2 });
  expect(server.requests).toHaveLength(3);
});

test.each([
  ["a property read", (item) => item.gold, { gold: 2 }, 'field "gold" changed'],
  ["a nested read", (item) => item.meta.size, { meta: { size: 2 } }, 'field "meta" changed'],
  ["a read of a missing field", (item) => item.note ?? "", { note: "new" }, 'field "note" changed'],
  ["the in operator", (item) => "note" in item, { note: "new" }, 'field "note" changed'],
  ["a spread", (item) => ({ ...item }), { note: "new" }, "item content changed"],
  ["Object.values", (item) => Object.values(item), { note: "new" }, "item content changed"],
])("%s in a tool is part of the identity, even without the logs", async (_, readItem, change, reason) => {
  const { run, out, server } = await setUpBatch();
  const item = { id: "a", gold: 1, meta: { size: 1 } };
  const taskOptions = createReadingTool(readItem);
  await run([item], { taskOptions });
  rmSync(join(out, "shards"), { recursive: true });
  expect(await run([item], { taskOptions })).toMatchObject({ skipped: 1 });
  const { changed } = await run([{ ...item, ...change }], { taskOptions });
  expect(changed).toEqual({ count: 1, reasons: { [reason]: 1 } });
  expect(server.requests).toHaveLength(2);
});

test.each([
  ["Object.keys", (item) => Object.keys(item), 1],
  ["Reflect.ownKeys", (item) => Reflect.ownKeys(item), 1],
  ["Object.hasOwn", (item) => Object.hasOwn(item, "note"), 1],
  ["hasOwnProperty", (item) => Object.hasOwn(item, "note"), 1],
  ["a descriptor", (item) => Object.getOwnPropertyDescriptor(item, "note"), 1],
  ["the in operator", (item) => "note" in item, 1],
  ["structuredClone", (item) => structuredClone(item), 1],
  ["Object.hasOwn of another field", (item) => Object.hasOwn(item, "text"), 0],
])("adding or removing a field, where the task passes %s to its tools", async (_, readItem, count) => {
  const { run } = await setUpBatch();
  const taskOptions = (item) => ({ deps: { value: readItem(item) } });
  const createRow = (id, hasNote) => ({ id, text: "x", ...(hasNote && { note: "n" }) });
  await run([createRow("a", false), createRow("b", true)], { taskOptions });
  const { changed } = await run([createRow("a", true), createRow("b", false)], { taskOptions });
  expect(changed.count).toBe(count * 2);
});

describe("items without an id whose read field changed", () => {
  const editRows = (rows) => rows.map(({ text }) => ({ text: `${text}!` }));
  const listAnswers = (out) => readResults(out).map(({ submitted, stale }) => (stale ? "stale " : "") + submitted.echo);
  const listTexts = (rows, prefix = "") => rows.map(({ text }) => prefix + text);
  const ROWS = createRows(11);
  const taskOptions = useTextPrompt;

  test.each([
    ["an array", (rows) => rows],
    ["an iterator", (rows) => rows.values()],
  ])("count toward the redo limit in %s, and keep their answers until they are redone", async (_, toSource) => {
    const { run, out, server } = await setUpBatch();
    await run(ROWS, { taskOptions });
    const editedRows = editRows(ROWS);
    for (let pass = 0; pass < 2; pass++) {
      await expect(run(toSource(editedRows), { taskOptions })).rejects.toThrow("(item without an id changed: 11)");
      expect(listAnswers(out)).toEqual(listTexts(ROWS, "stale "));
    }
    expect(await run(toSource(editedRows), { taskOptions, redo: "none" })).toMatchObject({ skipped: 11, stale: 11 });
    expect(await run(toSource(ROWS), { taskOptions })).toMatchObject({ skipped: 11, stale: 0 });
    expect(server.requests).toHaveLength(11);
    expect(await run(toSource(editedRows), { taskOptions, redo: "changed" })).toMatchObject({ changed: { count: 11 } });
    expect(listAnswers(out)).toEqual(listTexts(editedRows));
  });

  test("are told apart from inserted and removed rows", async () => {
    const { run, out } = await setUpBatch();
    const toRows = (letters) => [...letters].map((text) => ({ text }));
    await run(toRows("abcde"), { taskOptions });
    expect(await run(toRows("xaBcey"), { taskOptions, redo: "none" })).toMatchObject({
      changed: { count: 1 },
      removed: 1,
    });
    expect(listAnswers(out)).toEqual(["x", "a", "stale b", "c", "e", "y"]);
  });

  test("keep their answers across shards", async () => {
    const { run, out, server } = await setUpBatch();
    await run(ROWS, { taskOptions });
    for (const index of [0, 1]) await run(editRows(ROWS), { taskOptions, redo: "none", shard: { index, count: 2 } });
    expect(listAnswers(out)).toEqual(listTexts(ROWS, "stale "));
    expect(server.requests).toHaveLength(11);
  });

  test("are reported by a dry run, unlike those with an added column or id", async () => {
    const { run, out, task, server } = await setUpBatch();
    await run(ROWS, { taskOptions });
    const planItems = (items) => dryRunBatch({ items, out, task: (item) => task(item, taskOptions) });
    expect(await planItems(editRows(ROWS))).toMatchObject({ redone: 11, exceedsRedoLimit: true });
    expect(await planItems(createRows(11, { notes: "" }))).toMatchObject({ finished: 11, pending: 0 });
    const idTask = (item) => task({ id: "any" }, useTextPrompt(item));
    const idOptions = { out: join(out, "with-ids"), task: idTask };
    await run(ROWS, idOptions);
    expect(await run(addIds(ROWS), idOptions)).toMatchObject({ skipped: 11, stale: 0 });
    expect(server.requests).toHaveLength(22);
  });
});

test("a task may clone its item, or modify it", async () => {
  const { run } = await setUpBatch();
  const cloneItem = (item) => ({ prompt: structuredClone(item).text });
  const appendText = (item) => ({ prompt: Object.assign(item, { text: `${item.text}!` }).text });
  const popTag = (item) => ({ prompt: item.tags.pop() });
  for (const [id, taskOptions] of [cloneItem, appendText, popTag].entries()) {
    const items = [{ id, text: "a", tags: ["x", "y"] }];
    expect(await run(items, { taskOptions })).toMatchObject({ done: 1, skipped: 0 });
    expect(await run(items, { taskOptions })).toMatchObject({ skipped: 1 });
  }
});

test("a task that writes files may modify its item", async () => {
  const { run, listPrompts } = await setUpBatch();
  const cwd = createTempDirectory();
  const taskOptions = (item) => ({ prompt: item.tags.pop(), cwd, write: true });
  await run(
    [0, 1].map((id) => ({ id, tags: ["x", "y"] })),
    { taskOptions, concurrency: 1 },
  );
  expect(listPrompts()).toEqual(["y", "y"]);
});

describe("the item that a task receives", () => {
  /** Sets up a batch in which the model calls a tool that runs `useItem`, and then submits. */
  async function setUpToolBatch(useItem) {
    const batch = await setUpBatch((request) =>
      request.messages.some(({ role }) => role === "tool")
        ? echoPrompt(request)
        : { toolCalls: [{ name: "use", arguments: {} }] },
    );
    const outputs = [];
    const taskOptions = (item) => {
      const run = () => String(outputs.push(useItem(item)));
      return { tools: [submit, tool({ name: "use", description: "Use the item.", input: { type: "object" }, run })] };
    };
    return { outputs, run: (items) => batch.run(items, { taskOptions }) };
  }

  test.each([
    ["plain", (item) => item],
    ["frozen", Object.freeze],
  ])("is the caller's own %s object, and a tool can clone it", async (_name, prepareItem) => {
    const items = [
      { id: "a", text: "x" },
      { id: "b", text: "y" },
    ].map(prepareItem);
    const { run, outputs } = await setUpToolBatch((item) => [
      items.indexOf(item),
      structuredClone(item),
      inspect(item),
    ]);
    await run(items);
    expect(outputs.sort()).toEqual([
      [0, items[0], "{ id: 'a', text: 'x' }"],
      [1, items[1], "{ id: 'b', text: 'y' }"],
    ]);
    expect(Object.getPrototypeOf(items[0])).toBe(Object.prototype);
    expect(Object.getOwnPropertyDescriptor(items[0], "text").value).toBe("x");
  });

  test("keeps what a tool assigns", async () => {
    const items = [{ id: "a", count: 1 }];
    await (await setUpToolBatch((item) => Object.assign(item, { count: 2, isSeen: true }))).run(items);
    expect(items).toStrictEqual([{ id: "a", count: 2, isSeen: true }]);
  });

  test.each([
    ["structuredClone", (item) => structuredClone(item), 1],
    ["a spread", (item) => ({ ...item }), 1],
    ["Object.entries", Object.entries, 1],
    ["JSON.stringify", (item) => JSON.stringify(item), 1],
    ["the missing field", (item) => item.notes, 1],
    ["another field", (item) => item.text, 0],
  ])("counts an added field as changed if a tool could have seen it: %s", async (_name, useItem, count) => {
    const { run } = await setUpToolBatch(useItem);
    await run([{ id: "a", text: "x" }]);
    expect(await run([{ id: "a", text: "x", notes: "n" }])).toMatchObject({ done: 1, changed: { count } });
  });

  test.each([
    ["spreads it", (item) => ({ deps: { ...item } }), 1],
    ["names every earlier field", (item) => ({ prompt: `${item.id} ${item.text}` }), 0],
  ])("with an added field, in a task that %s", async (_name, taskOptions, count) => {
    const { run } = await setUpBatch();
    await run([{ id: "a", text: "x" }], { taskOptions });
    expect(await run([{ id: "a", text: "x", notes: "n" }], { taskOptions })).toMatchObject({
      done: 1,
      changed: { count },
    });
  });

  test("may be in two concurrent batches", async () => {
    const items = [{ id: "a", text: "x" }];
    const batches = [await setUpToolBatch((item) => item.text), await setUpToolBatch((item) => item.text)];
    await Promise.all(batches.map(({ run }) => run(items)));
    expect(Object.getPrototypeOf(items[0])).toBe(Object.prototype);
    items[0].text = "y";
    for (const { run } of batches) expect(await run(items)).toMatchObject({ changed: { count: 1 } });
  });
});

test("a version 1 directory is not repaid when a field is added", async () => {
  const out = join(createTempDirectory(), "v1");
  cpSync("test/fixtures/batches/v1", out, { recursive: true });
  const { run, server } = await setUpBatch();
  const items = [{ id: "done", size: 1.5, tags: ["é"] }, { text: "no id" }];
  for (const fields of [{ notes: "" }, { notes: "", owner: "" }]) {
    const extendedItems = items.map((item) => ({ ...item, ...fields }));
    expect(await run(extendedItems, { out })).toMatchObject({ skipped: 2, stale: 0 });
  }
  expect(server.requests).toEqual([]);
  // Version 1 did not record reads, so any original field may have been used.
  expect(await run([{ ...items[0], size: 2 }], { out })).toMatchObject({ skipped: 0, changed: { count: 1 } });
});

describe("the redo limit", () => {
  const changeFirst = (count) => (item) => (item.id < count ? { prompt: `New ${item.id}` } : {});

  test.each([
    ["an array", (items) => items],
    ["an iterator", (items) => items.values()],
  ])("refuses 11 changed items of %s before any request, and redoes 10", async (_, toSource) => {
    const { run, out, server } = await setUpBatch();
    const items = createNumberedItems(12);
    await run(items);
    const error = await run(toSource(items), { taskOptions: changeFirst(11) }).catch((error) => error);
    expect(error).toBeInstanceOf(ConfigurationError);
    expect(error.message).toContain("11 finished items changed or went stale (prompt changed: 11)");
    expect(server.requests).toHaveLength(12);
    expect(readResults(out).filter(({ stale }) => stale)).toHaveLength(11);

    expect(await run(toSource(items), { taskOptions: changeFirst(10) })).toMatchObject({
      done: 12,
      skipped: 2,
      stale: 0,
    });
    expect(server.requests).toHaveLength(22);
  });

  test("is 5% of a large batch", async () => {
    const { run } = await setUpBatch();
    await run(createNumberedItems(12));
    const skipNewItems = (item) => (item.id < 12 ? { prompt: "New" } : { prompt: "" });
    await expect(run(createNumberedItems(239), { taskOptions: skipNewItems })).rejects.toThrow("limit of 11");
    expect(await run(createNumberedItems(240), { taskOptions: skipNewItems })).toMatchObject({ done: 12, skipped: 0 });
  });

  test('"none" keeps stale answers and runs new items, "changed" replaces them, and "all" redoes every item', async () => {
    const { run, out, server } = await setUpBatch();
    await run(createNumberedItems(12));
    const [items, taskOptions] = [createNumberedItems(13), changeFirst(11)];
    expect(await run(items, { taskOptions, redo: "none" })).toMatchObject({ done: 13, skipped: 12, stale: 11 });
    expect(readResults(out)[0]).toMatchObject({ status: "ok", stale: true, submitted: { echo: "About 0" } });
    expect(await run(items, { taskOptions, redo: "changed" })).toMatchObject({ skipped: 2, stale: 0 });
    expect(await run(items, { taskOptions, redo: "all" })).toMatchObject({ done: 13, skipped: 0 });
    expect(server.requests).toHaveLength(13 + 11 + 13);
  });

  test("an endless iterable gets its changed item redone", async () => {
    const { run, out } = await setUpBatch();
    await run(createItems("a"));
    const controller = new AbortController();
    const itemRead = createDeferred();
    async function* generateItems() {
      yield { id: "a" };
      itemRead.resolve();
      await new Promise(() => {});
    }
    const onResult = () => controller.abort(new Error("stop"));
    const batchPromise = run(generateItems(), { taskOptions: { prompt: "New" }, signal: controller.signal, onResult });
    await itemRead.promise;
    await vi.waitUntil(() => readResults(out)[0].stale, 20_000);
    const { hrtime } = process;
    const clock = vi.spyOn(process, "hrtime").mockImplementation(() => [hrtime()[0] + 10, 0]);
    await expect(batchPromise.finally(() => clock.mockRestore())).rejects.toThrow("stop");
    expect(readResults(out)).toMatchObject([{ submitted: { echo: "New" } }]);
  });
});

test("an earlier answer is retained, marked stale, while its replacement fails", async () => {
  let shouldFail = false;
  const { run, out } = await setUpBatch((request) => (shouldFail ? { fault: "invalid_request" } : echoPrompt(request)));
  await run(createItems("a"));
  const [answer] = readResults(out);
  shouldFail = true;
  for (let pass = 0; pass < 2; pass++) {
    expect(await run(createItems("a"), { taskOptions: { prompt: "New" } })).toMatchObject({
      failed: 1,
      kept: 1,
      stale: 1,
    });
    expect(readResults(out)).toEqual([{ ...answer, stale: true }]);
  }
  expect(await run(createItems("a"))).toMatchObject({ skipped: 1 });
  expect(readResults(out)).toEqual([answer]);
});

test("moving cwd redoes nothing, and editing a file that the run read redoes that item", async () => {
  const { run, server } = await setUpBatch((request) => {
    const id = request.messages[0].content.at(-1);
    const readCall = { name: "Read", arguments: { file_path: `${id}.txt` } };
    return request.messages.length === 1 ? { toolCalls: [readCall] } : echoPrompt(request);
  });
  const root = createTempDirectory({ "old/a.txt": "MIT", "old/b.txt": "MIT" });
  const cwd = join(root, "new");
  await run(createItems("a", "b"), { taskOptions: { cwd: join(root, "old") } });
  renameSync(join(root, "old"), cwd);
  expect(await run(createItems("a", "b"), { taskOptions: { cwd } })).toMatchObject({ skipped: 2 });
  writeFileSync(join(cwd, "b.txt"), "GPL");
  const { skipped, changed } = await run(createItems("a", "b"), { taskOptions: { cwd } });
  expect([skipped, Object.keys(changed.reasons)]).toEqual([1, [expect.stringContaining("b.txt")]]);
  expect(server.requests).toHaveLength(6);
});

test("a version that is an object fails the item, as it fails a run", async () => {
  const { run, out } = await setUpBatch();
  await run(createItems("a"), { taskOptions: { version: { data: 1 } } });
  expect(readResults(out)).toMatchObject([{ status: "failed", error: { message: expect.stringMatching(/^version/) } }]);
});

describe("a missing column", () => {
  const runOnFile = async (buildPrompt) => {
    const { run, out } = await setUpBatch();
    const directory = createTempDirectory({ "items.csv": "id,Message text\na,x is undefined\n" });
    await run(join(directory, "items.csv"), { taskOptions: (item) => ({ tools: [submit], ...buildPrompt(item) }) });
    return readResults(out)[0];
  };

  test.each([
    (item) => ({ prompt: `Route: ${item.message}` }),
    (item) => ({ prompt: item.message }),
    (item) => ({ system: `${item.note ?? ""} ${item.message}` }),
  ])("that would be interpolated fails the item with the column names: %#", async (buildPrompt) => {
    const { error } = await runOnFile(buildPrompt);
    expect(error.message).toContain('no column "message". Its columns are "id", "Message text"');
  });

  test.each([
    (item) => ({ prompt: `${item["message text"]} ${item.note ?? ""}` }),
    (item) => ({ prompt: item.note ?? item["Message text"] }),
    (item) => ({ prompt: `Find undefined names. ${item.tags?.join() ?? ""}` }),
  ])("that is optional is accepted: %#", async (buildPrompt) => {
    expect(await runOnFile(buildPrompt)).toMatchObject({ status: "ok" });
  });
});
