import { once } from "node:events";
import { cpSync, rmSync, truncateSync } from "node:fs";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { createFileStore } from "anyharness";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { createTempDirectory } from "../../support/files.ts";
import { postJson } from "../../testing/serve.ts";
import { createItems, echoPrompt, getPrompt, readResults } from "../support.ts";
import { getTurn, MODELS, setUpRounds } from "./support.ts";

vi.mock("../../../src/batch/rounds/timing.ts", () => import("./short-timing.ts"));

const [OPENAI_MODEL, ANTHROPIC_MODEL] = MODELS;
const items = createItems("a", "b");
const isCreateCall = ({ method, url }) => method === "POST" && !url.endsWith("/files");

/**
 * Forwards calls to the model server, and returns the environment that uses it. `intercept(request, phase)` runs before
 * and after each call. It may return "reset" to destroy the connection, or a status to respond with.
 */
async function startProxy(server, intercept) {
  const proxy = createServer(async (request, response) => {
    const applyAction = (action) =>
      action === "reset" ? response.destroy() : response.writeHead(action).end('{"error":{"message":"Injected."}}');
    const body = await buffer(request).catch(() => undefined);
    const earlyAction = body ? intercept(request, "before") : "reset";
    if (earlyAction) return applyAction(earlyAction);
    const { method, headers } = request;
    const upstream = await fetch(server.url + request.url, {
      method,
      headers,
      body: method === "GET" ? undefined : body,
    });
    const text = await upstream.text();
    const lateAction = intercept(request, "after");
    if (lateAction) applyAction(lateAction);
    else response.writeHead(upstream.status).end(text);
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void proxy.close().closeAllConnections());
  const proxyUrl = `http://127.0.0.1:${proxy.address().port}`;
  return JSON.parse(JSON.stringify(server.env).replaceAll(server.url, proxyUrl));
}

function expectEachRequestOnce(server, out) {
  expect(readResults(out).map(({ submitted, turns }) => [submitted?.echo, turns])).toEqual([
    ["About a", 2],
    ["About b", 2],
  ]);
  const requestNames = server.requests.map((request) => `${getPrompt(request)} ${getTurn(request)}`);
  expect(requestNames.sort()).toEqual(["About a 1", "About a 2", "About b 1", "About b 2"]);
  expect(server.batches.flatMap(({ requests }) => requests)).toHaveLength(4);
}

/** Starts a pass, and aborts it once it has had the response to a create call. */
async function abortAfterCreate({ server, run }, model) {
  const abortController = new AbortController();
  const env = await startProxy(
    server,
    ({ method }) => void (method === "GET" && server.batches[0] && abortController.abort()),
  );
  await expect(
    run(items, { signal: abortController.signal, taskOptions: { env: { ...env, MODEL: model } } }),
  ).rejects.toThrow();
}

/** A kill leaves the files as they are at that instant, so the next pass runs on a copy that is made then. */
async function killAndResume(model, killIndex) {
  const { server, run, out } = await setUpRounds({ model });
  const snapshotPath = `${out}-snapshot`;
  const abortController = new AbortController();
  let pointIndex = 0;
  function killIfDue() {
    if (pointIndex++ === killIndex) {
      cpSync(out, snapshotPath, { recursive: true, filter: (path) => !path.includes(".lock") });
      abortController.abort();
    }
    return abortController.signal.aborted ? "reset" : undefined;
  }
  const env = { ...(await startProxy(server, killIfDue)), MODEL: model };
  const onEvent = model === OPENAI_MODEL ? ({ type }) => void (type.endsWith("_delta") || killIfDue()) : undefined;
  await run(items, { signal: abortController.signal, taskOptions: { env, onEvent } }).catch((error) => {
    if (!abortController.signal.aborted) throw error;
  });
  if (!abortController.signal.aborted) return "finished";
  const costs = [];
  const recordCost = ({ type, result }) =>
    void (type === "finished" && costs.push([result.costUsd > 0, result.costEstimated]));
  await run(items, {
    out: snapshotPath,
    taskOptions: { prices: { [model]: { input: 1, output: 1 } }, onEvent: recordCost },
  });
  expect(costs).toEqual(Array(2).fill([true, undefined]));
  expectEachRequestOnce(server, snapshotPath);
  return "resumed";
}

describe.each(MODELS)("on %s", (model) => {
  test("a kill before or after any call, or at any event, submits no request twice", async () => {
    const outcomes = [];
    while (!outcomes.includes("finished")) {
      const killIndexes = Array.from({ length: 8 }, (_, offset) => outcomes.length + offset);
      outcomes.push(...(await Promise.all(killIndexes.map((killIndex) => killAndResume(model, killIndex)))));
    }
    expect(outcomes.indexOf("finished")).toBeGreaterThanOrEqual(8);
  }, 180_000);

  test.each([
    ["after", "reset"],
    ["after", 502],
    ["before", "reset"],
    ["before", 502],
    ["before", 429],
  ])(
    "a create call that fails %s it reaches the vendor (%s) submits no request twice",
    async (failingPhase, action) => {
      const { server, run, out } = await setUpRounds({ model });
      const actions = [action];
      const env = await startProxy(server, (request, phase) =>
        isCreateCall(request) && phase === failingPhase ? actions.shift() : undefined,
      );
      await run(items, { taskOptions: { env: { ...env, MODEL: model } } });
      expectEachRequestOnce(server, out);
    },
  );

  test("finds a job whose create response was lost", async () => {
    const { server, run, out } = await setUpRounds({ model, onBatch: () => ({ loseResponse: true }) });
    await run(items);
    expectEachRequestOnce(server, out);
  });

  test("repeats a failed poll or download", async () => {
    const { server, run, out } = await setUpRounds({ model });
    const failedUrls = new Set();
    const env = await startProxy(server, ({ method, url }) => {
      if (method !== "GET" || failedUrls.has(url)) return undefined;
      return failedUrls.add(url).size % 2 ? "reset" : 500;
    });
    await run(items, { taskOptions: { env: { ...env, MODEL: model } } });
    expectEachRequestOnce(server, out);
  });

  test("a later pass collects a job that ended while no process was running", async () => {
    const actions = [{ hold: true }];
    const setup = await setUpRounds({ model, onBatch: () => actions.shift() });
    await abortAfterCreate(setup, model);
    await setup.server.batches[0].complete();
    await setup.run(items);
    expectEachRequestOnce(setup.server, setup.out);
    expect(setup.listJobFiles()).toEqual([]);
  });
});

test("waits for a job that the vendor lists late", async () => {
  const { server, run, out } = await setUpRounds({ onBatch: () => ({ loseResponse: server.batches.length === 0 }) });
  // The server lists the jobs in this array, so removing one hides it.
  const timer = setInterval(() => {
    const hiddenJob = server.batches.pop();
    if (!hiddenJob) return;
    clearInterval(timer);
    setTimeout(() => server.batches.push(hiddenJob), 50);
  });
  await run(items);
  expectEachRequestOnce(server, out);
});

test("does not adopt a foreign job of the same size on Anthropic", async () => {
  const params = { model: "m", max_tokens: 9, messages: [{ role: "user", content: "Foreign" }] };
  const foreignRequests = ["x-0", "x-1"].map((custom_id) => ({ custom_id, params }));
  let hasFailed = false;
  async function onBatch({ requests }) {
    if (hasFailed || requests[0].id === "x-0") return undefined;
    hasFailed = true;
    await postJson(`${server.url}/v1/messages/batches`, { requests: foreignRequests });
    return { fault: "connection" };
  }
  const { server, run, out, getJobSizes } = await setUpRounds({ model: ANTHROPIC_MODEL, script: echoPrompt, onBatch });
  await run(items);
  expect([readResults(out).map(({ submitted }) => submitted.echo), getJobSizes()]).toEqual([
    ["About a", "About b"],
    [2, 2],
  ]);
});

test("downloads a truncated result file again", async () => {
  const { server, run, out, listJobFiles } = await setUpRounds();
  const abortController = new AbortController();
  const onEvent = ({ type }) => void (type === "run_resumed" && abortController.abort());
  await expect(run(items, { signal: abortController.signal, taskOptions: { onEvent } })).rejects.toThrow();
  truncateSync(
    listJobFiles().find((path) => path.endsWith(".results")),
    100,
  );
  await run(items);
  expectEachRequestOnce(server, out);
});

test("refuses to submit again when the account has no such job, or the tier or shard count has changed", async () => {
  const setup = await setUpRounds({ onBatch: () => ({ hold: true }) });
  await abortAfterCreate(setup, OPENAI_MODEL);
  const otherAccount = await setUpRounds();
  await expect(otherAccount.run(items, { out: setup.out })).rejects.toThrow(/Use the API key that submitted it/);
  await expect(setup.run(items, { shard: { index: 0, count: 2 } })).rejects.toThrow(
    /shard.count must be 1, received 2/,
  );
  await expect(setup.run(items, { tier: undefined })).rejects.toThrow(/tier must be "batch"/);
  expect([setup.getJobSizes(), otherAccount.getJobSizes()]).toEqual([[2], []]);
});

test("stops when the endpoint has never accepted a connection", async () => {
  const { server, run } = await setUpRounds();
  await server.close();
  await expect(run(items)).rejects.toMatchObject({ kind: "connection", unreachable: true });
});

test("splits a job that a gateway rejects as too large", async () => {
  const { server, run, out, getJobSizes } = await setUpRounds({ model: ANTHROPIC_MODEL });
  const statuses = [413];
  const env = await startProxy(server, (request) => (isCreateCall(request) ? statuses.shift() : undefined));
  await run(items, { taskOptions: { env: { ...env, MODEL: ANTHROPIC_MODEL } } });
  expectEachRequestOnce(server, out);
  expect(getJobSizes().slice(0, 2)).toEqual([1, 1]);
});

test("with a store, a machine without the local files collects the job", async () => {
  const { server, run, out } = await setUpRounds();
  const store = createFileStore(createTempDirectory());
  const abortController = new AbortController();
  const onEvent = ({ type }) => void (type === "run_resumed" && abortController.abort());
  await expect(run(items, { store, signal: abortController.signal, taskOptions: { onEvent } })).rejects.toThrow();
  rmSync(out, { recursive: true });
  await run(items, { store });
  expectEachRequestOnce(server, out);
});
