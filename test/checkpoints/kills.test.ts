import { setTimeout as sleep } from "node:timers/promises";
import { startModelServer } from "anyharness/testing";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { BACKENDS, createCall, createCallReply, getToolResults, getUserText } from "../conformance/suite.ts";
import { runSumTask } from "./sum-task.mjs";
import {
  createCheckpointPath,
  createSumScript,
  readLines,
  readRecords,
  runSumProcess,
  startSumProcess,
} from "./support.ts";

const configs = BACKENDS.map(({ harness, model }) => ({ harness, model })).filter(
  ({ harness }) => harness === (process.env.TEST_HARNESS ?? harness),
);

async function startServer(script) {
  const server = await startModelServer(script);
  onTestFinished(async () => {
    await server.close();
    expect(server.errors).toEqual([]);
  });
  return server;
}

const createSettings = (valueCount) => ({
  valueCount,
  checkpoint: createCheckpointPath(),
  handlerLogPath: createCheckpointPath(),
});

test.each([1, 2])("44 values survive kills and changes of harness (seed %i)", { timeout: 300_000 }, async (seed) => {
  const killPointArbitrary = fc.record({
    requestCount: fc.integer({ min: 1, max: 4 }),
    delayMs: fc.integer({ min: 0, max: 25 }),
  });
  const killPoints = fc.sample(fc.noBias(killPointArbitrary), { seed, numRuns: BACKENDS.length });
  const createReply = createSumScript(44);
  let onRequest;
  const server = await startServer((request) => {
    onRequest();
    return createReply(request);
  });
  const settings = createSettings(44);
  const getConfig = (index) => configs[(index + seed) % configs.length];

  for (const [index, { requestCount, delayMs }] of killPoints.entries()) {
    const { child, exitPromise } = startSumProcess({ ...settings, ...getConfig(index) }, server.env);
    let remainingRequests = requestCount;
    onRequest = () => --remainingRequests === 0 && sleep(delayMs).then(() => child.kill("SIGKILL"));
    await exitPromise;
    expect(child.signalCode).toBe("SIGKILL");
  }
  onRequest = () => {};
  const result = await runSumTask({ ...settings, ...getConfig(killPoints.length), env: server.env });

  expect(result).toMatchObject({ submitted: 29_370 });
  expect(result.state.values).toEqual(Array.from({ length: 44 }, (_, index) => (index + 1) ** 2));
  expect(server.requests.length).toBeLessThanOrEqual(45 + killPoints.length);

  // A value is stored again only after a kill in its handler, and then by a new call.
  const interruptedRecords = readRecords(settings.checkpoint).filter(({ failure }) => failure === "interrupted");
  const interruptedIds = new Set(interruptedRecords.map(({ callId }) => callId));
  const handlerStarts = readRecords(settings.handlerLogPath);
  expect(new Set(handlerStarts.map(({ callId }) => callId)).size).toBe(handlerStarts.length);
  expect(handlerStarts.filter(({ callId }) => !interruptedIds.has(callId))).toHaveLength(44);
  expect(readLines(settings.checkpoint).join()).not.toContain("dummy-key");
});

test.each(configs)(
  "after a kill, a readOnly call runs again and any other is reported as interrupted: $harness, $model",
  async (config) => {
    const createStoreCall = (index) => createCall("store_value", { index, value: index });
    const server = await startServer([
      createCallReply(createCall("read_status")),
      createCallReply(createStoreCall(1), createStoreCall(2)),
      createCallReply(createCall("submit_sum")),
    ]);
    const settings = { ...config, ...createSettings(1) };
    await runSumProcess({ ...settings, killToolName: "read_status" }, server.env);
    await runSumProcess({ ...settings, killToolName: "store_value" }, server.env);
    const result = await runSumTask({ ...settings, env: server.env });

    expect(result).toMatchObject({ turns: 3, usageComplete: true, state: { values: [2] } });
    const handlerStarts = readRecords(settings.handlerLogPath).map(({ name, index }) => index ?? name);
    expect(handlerStarts).toEqual(["read_status", "read_status", 1, 2]);
    expect(JSON.stringify(server.requests[1].messages)).toContain("status: ready");
    expect(JSON.stringify(server.requests[1].messages)).not.toContain("interrupted");
    const sentText = [getUserText(server.requests[2]), ...getToolResults(server.requests[2])].join("\n");
    expect(sentText).toMatch(/interrupted.*may.*have taken effect/s);
    expect(sentText).toContain("stored value 2");
  },
);

test("a failed disk write stops the run, and a later run resumes", async () => {
  const server = await startServer(createSumScript(44));
  const settings = { valueCount: 44, checkpoint: createCheckpointPath(), model: "groq/any" };
  // A file size limit causes a partial write, as a full disk does.
  const fileSizeLimitPrefix = ["sh", "-c", 'ulimit -f 16; exec "$@"', "sh"];
  const error = await runSumProcess(settings, server.env, fileSizeLimitPrefix);
  expect(error).toMatchObject({ name: "CheckpointError", reason: "io", message: expect.stringContaining("EFBIG") });
  expect(server.requests.length).toBeLessThan(30);

  expect(await runSumProcess(settings, server.env)).toMatchObject({ submitted: 29_370 });
  expect(server.requests.length).toBeLessThanOrEqual(46);
});
