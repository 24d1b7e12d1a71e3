import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { createPostgresStore } from "anyharness/postgres";
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { createDeferred } from "../../src/core/async.ts";
import { createItems, createNumberedItems, echoPrompt, listFiles, readResults, setUpBatch } from "../batch/support.ts";
import { runCli, startCli } from "../cli/cli.ts";
import { createRefundProject, PROJECT_FILES } from "../cli/refunds.ts";
import { createTempDirectory } from "../support/files.ts";
import { startPostgres } from "./postgres-server.mjs";
import { startTemporal } from "./temporal-server.ts";

vi.setConfig({ testTimeout: 240_000 });

const BATCH = ["batch", "task.mjs", "items.csv", "--out", "out"];

const listNames = (out) =>
  listFiles(out, ".")
    .map((path) => basename(path))
    .sort();

let postgres;
beforeAll(async () => {
  postgres = await startPostgres();
});
afterAll(() => postgres?.close());

async function createStore() {
  const url = await postgres.createDatabase();
  const store = createPostgresStore({ connectionString: url });
  onTestFinished(() => store.close());
  return { url, store };
}

/** Each machine has its own directory, and shares only the database with the others. */
function createMachine(url, env = {}) {
  const cwd = createTempDirectory(PROJECT_FILES);
  return { cwd, out: join(cwd, "out"), run: (...args) => runCli([...args, "--store", url], { cwd, env }) };
}

test("shards on separate machines give one result file, which a third machine approves and continues", async () => {
  const { url } = await createStore();
  const { env, server } = await createRefundProject();
  const [firstMachine, secondMachine, thirdMachine] = [0, 1, 2].map(() => createMachine(url, env));
  await Promise.all(
    [firstMachine, secondMachine].map((machine, index) => machine.run(...BATCH, "--shard", `${index}/2`)),
  );
  expect(Math.max(readResults(firstMachine.out).length, readResults(secondMachine.out).length)).toBe(3);
  expect(listNames(firstMachine.out)).toEqual(["batch.json", "results.jsonl"]);

  expect(await thirdMachine.run("approve", "./out/", "--all", "--yes")).toMatchObject({ code: 0 });
  expect(existsSync(thirdMachine.out)).toBe(false);
  expect(await thirdMachine.run(...BATCH)).toMatchObject({ code: 0 });
  expect(await firstMachine.run(...BATCH)).toMatchObject({
    code: 0,
    stderr: expect.stringContaining("(3 from before)"),
  });
  expect(readResults(firstMachine.out)).toMatchObject(
    ["a", "b", "c"].map((id) => ({ id, submitted: { answer: "Refunded 50" } })),
  );
  expect(server.requests).toHaveLength(6);

  const readerMachine = createMachine(url);
  const commands = [
    ["status", "out"],
    ["report", "out", "-o", "report.html"],
    ["export", "out", "-o", "rows.csv"],
  ];
  expect(await Promise.all(commands.map((args) => readerMachine.run(...args)))).toMatchObject(
    Array(3).fill({ code: 0 }),
  );
  expect(readFileSync(join(readerMachine.cwd, "rows.csv"), "utf8")).toMatch(/Bea.*Refunded 50/);
  expect(readFileSync(join(readerMachine.cwd, "report.html"), "utf8")).toContain("Refunded 50");
});

test("a run in the store is approved, listed and deleted, and so is a batch", async () => {
  const { url } = await createStore();
  const { env } = await createRefundProject();
  const { run } = createMachine(url, env);
  const runArguments = ["run", "Refund", "--tools", "tools.mjs", "--checkpoint", "order/7"];
  expect(await Promise.all([run(...runArguments), run(...BATCH)])).toMatchObject([{ code: 3 }, { code: 3 }]);
  await run("approve", "order/7", "--yes");
  expect(await run(...runArguments)).toMatchObject({ code: 0, stdout: expect.stringContaining("Refunded 50") });
  expect((await run("runs", "list")).stdout).toBe("batch\tout\nrun\torder/7\n");
  expect(await run("runs", "delete", "out", "order/7", "typo")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('no run or batch named "typo"'),
  });
  expect(await postgres.query(url, "SELECT key FROM anyharness_journals")).toEqual([]);
});

test("stale answers, removals and the cost cap work on a log of several pages", async () => {
  const { store } = await createStore();
  let shouldFail = false;
  const { run, out, server } = await setUpBatch((request) =>
    shouldFail ? { fault: "invalid_request" } : echoPrompt(request),
  );
  const { costUsd } = await run(createNumberedItems(120), { store });
  shouldFail = true;
  const items = createNumberedItems(119);
  const options = { store, taskOptions: ({ id }) => ({ version: id === 118 ? 2 : undefined }) };
  expect((await run(items, { ...options, maxCostUsd: costUsd / 2 })).costCap.spentUsd).toBeCloseTo(costUsd, 9);
  expect(await run(items, options)).toMatchObject({ skipped: 118, failed: 1, kept: 1, stale: 1 });
  expect(readResults(out)).toHaveLength(119);
  expect(server.requests).toHaveLength(121);
});

test("a missing store, an added store or another database is refused before anything is repaid", async () => {
  const [{ store }, { store: otherStore }] = [await createStore(), await createStore()];
  const { run, server } = await setUpBatch();
  const fileOut = createTempDirectory();
  await run(createItems("a"), { store });
  await run(createItems("a"), { out: fileOut });
  await expect(run(createItems("a"))).rejects.toThrow("has its checkpoints in a store");
  await expect(run(createItems("a"), { store: otherStore })).rejects.toThrow("which this store does not have");
  await expect(run(createItems("a"), { store, out: fileOut })).rejects.toThrow("has its checkpoints in files");
  await expect(run(createItems("a"), { store: "postgres://user:secret@127.0.0.1/db" })).rejects.toThrow(
    /received string$/,
  );
  expect(server.requests).toHaveLength(2);
});

test("another project with the same out is refused, and leaves the stored batch unchanged", async () => {
  const { url } = await createStore();
  const { env, server } = await createRefundProject();
  const ownerMachine = createMachine(url, env);
  await ownerMachine.run(...BATCH);
  const listKeys = () => postgres.query(url, "SELECT key FROM anyharness_journals ORDER BY key");
  const [storedKeys, requestCount] = [await listKeys(), server.requests.length];
  for (const [file, editText, difference] of [
    ["items.csv", (text) => text.replace(/^([abc]),/gm, "other-$1,"), "other items"],
    ["task.mjs", (text) => text.replace("prompt:", 'system: "Other", prompt:'), "another task"],
  ]) {
    const { cwd, out, run } = createMachine(url, env);
    writeFileSync(join(cwd, file), editText(PROJECT_FILES[file]));
    const stderr = expect.stringContaining(`already has a batch named "out", with ${difference}`);
    for (let pass = 0; pass < 2; pass++) expect(await run(...BATCH)).toMatchObject({ code: 2, stderr });
    expect(listNames(out)).toEqual(["batch.json"]);
  }
  expect([await listKeys(), server.requests.length]).toEqual([storedKeys, requestCount]);
});

test("a new directory joins a stored batch with the same iterable, or with redo", async () => {
  const { store } = await createStore();
  const { run, out } = await setUpBatch();
  const runInNewDirectory = (ids, redo) => {
    rmSync(out, { recursive: true, force: true });
    return run(createItems(...ids).values(), { store, redo });
  };
  await runInNewDirectory("ab");
  expect(await runInNewDirectory("abc")).toMatchObject({ done: 3, skipped: 2 });
  await expect(runInNewDirectory("xy")).rejects.toThrow("with other items");
  expect(await runInNewDirectory("xa", "changed")).toMatchObject({ done: 2, skipped: 1 });
});

test("a running batch is neither started again nor deleted, and survives a restart of the database", async () => {
  const { url, store } = await createStore();
  const responseAllowed = createDeferred();
  const { run, out, server } = await setUpBatch((request) => responseAllowed.promise.then(() => echoPrompt(request)));
  const batchPromise = run(createItems("a", "b"), { store, concurrency: 1 });
  await vi.waitUntil(() => server.requests.length === 1, 50_000);
  await expect(run(createItems("a"), { store })).rejects.toThrow("is being run by");
  expect(await runCli(["runs", "delete", out, "--store", url])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("in use"),
  });
  await postgres.crash();
  responseAllowed.resolve();
  await postgres.start();
  expect(await batchPromise).toMatchObject({ done: 2 });
  expect(server.requests).toHaveLength(2);
});

test("a Temporal worker shares only the store, and its items await approval", async () => {
  const temporal = await startTemporal();
  onTestFinished(() => temporal.stop());
  const { url } = await createStore();
  const { env, cwd, server } = await createRefundProject();
  const worker = startCli(["worker", "task.mjs", "--temporal", temporal.address, "--store", url], { cwd, env });
  onTestFinished(() => Promise.all([worker.child.kill("SIGKILL"), worker.ended]));
  const { run, out } = createMachine(url);
  expect(await run(...BATCH, "--temporal", temporal.address)).toMatchObject({ code: 3 });
  expect(readResults(out)[0]).toMatchObject({
    status: "awaiting_approval",
    pending: [{ name: "refund" }],
    costUsd: expect.any(Number),
  });
  await run("approve", "out", "--all", "--yes");
  expect(await run(...BATCH, "--temporal", temporal.address)).toMatchObject({ code: 0 });
  expect(server.requests).toHaveLength(6);
  expect([existsSync(join(cwd, "out")), listNames(out)]).toEqual([false, ["batch.json", "results.jsonl"]]);
});
