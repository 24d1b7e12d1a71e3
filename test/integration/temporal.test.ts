import { spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, copyFileSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { startModelServer } from "anyharness/testing";
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { createBatchFixture, createModelReply } from "../../bench/batch/fixture.mjs";
import { createModelReply as createTriageReply } from "../../examples/batch/model.ts";
import { listFiles, readLines, readResults } from "../batch/support.ts";
import { runCli, startCli } from "../cli/cli.ts";
import { createTempDirectory } from "../support/files.ts";
import { findFreeAddress, startTemporal } from "./temporal-server.ts";

vi.setConfig({ testTimeout: 240_000 });
const waitUntil = (condition) => vi.waitUntil(condition, { timeout: 120_000, interval: 100 });

let temporal;
beforeAll(async () => {
  temporal = await startTemporal();
});
afterAll(() => temporal?.stop());

function startCommand(args, env, address = temporal.address) {
  const command = startCli([...args, "--temporal", address], { env });
  onTestFinished(async () => {
    command.child.kill("SIGKILL");
    await command.ended;
  });
  return command;
}

/** Each cluster has its own task file, and so its own queue. Only the workers receive keys. */
async function createCluster(script, size) {
  const root = createTempDirectory();
  const server = await startModelServer(script);
  onTestFinished(server.close);
  const [task, HANDLER_LOG] = [join(root, "task.mjs"), join(root, "handlers.log")];
  copyFileSync("bench/batch/task.mjs", task);
  appendFileSync(task, `// ${root}\n`);
  const { items, out, checkResults } = createBatchFixture(root, size);
  async function startWorker(env = {}) {
    const command = startCommand(["worker", task, "--concurrency", "2"], {
      ...server.env,
      MODEL: "openai/gpt-6-luna",
      HANDLER_LOG,
      ...env,
    });
    await waitUntil(() => command.output.stderr.includes("Serving"));
    return command;
  }
  const startBatch = (...flags) => startCommand(["batch", task, items, "--out", out, ...flags]);
  return {
    server,
    task,
    items,
    out,
    checkResults,
    startWorker,
    startBatch,
    readHandlerLog: () => readLines(HANDLER_LOG),
  };
}

test.each([
  ["SIGKILL", { signal: "SIGKILL" }],
  ["SIGTERM", { code: 143 }],
])("with two workers, %s to one in mid-run loses nothing", async (signal, expectedExit) => {
  const isFromKilledWorker = ({ headers }) => headers.authorization.endsWith("killed-worker-key");
  let [answerCount, stallCount] = [0, 0];
  let areBothBusy = false;
  const { startWorker, startBatch, checkResults, readHandlerLog, out } = await createCluster(
    async (request) => {
      if (!isFromKilledWorker(request)) await waitUntil(() => areBothBusy);
      else if (request.messages.length > 4 && ++stallCount) return { fault: "stall" };
      answerCount++;
      return createModelReply(request);
    },
    { count: 10, turns: 5 },
  );
  const [killedWorker, otherWorker] = await Promise.all([
    startWorker({ OPENAI_API_KEY: "killed-worker-key" }),
    startWorker(),
  ]);
  const { ended } = startBatch();
  await waitUntil(() => stallCount === 2);
  areBothBusy = true;
  killedWorker.child.kill(signal);
  expect(await killedWorker.ended).toMatchObject(expectedExit);

  checkResults(await ended);
  expect(answerCount).toBe(50);
  expect(readHandlerLog()).toHaveLength(40);
  const texts = listFiles(out, "runs").map((path) => readFileSync(path, "utf8"));
  expect(texts).toHaveLength(10);
  expect(texts.filter((text) => text.includes("run_resumed"))).toHaveLength(2);

  // Finished items need no worker.
  otherWorker.child.kill("SIGKILL");
  const secondPass = await startBatch().ended;
  checkResults(secondPass);
  expect(secondPass.stderr).toContain("(10 from before)");
});

test("SIGINT terminates the workflows; after SIGKILL they continue, and the same command joins them", async () => {
  let [phase, requestCount] = ["stall", 0];
  const { startWorker, startBatch, checkResults, server } = await createCluster(
    async (request) => {
      requestCount++;
      if (phase === "stall") return { fault: "stall" };
      await waitUntil(() => phase === "answer");
      return createModelReply(request);
    },
    { count: 2, turns: 2 },
  );
  const firstPass = startBatch();
  await waitUntil(() => firstPass.output.stderr.includes("No worker has this version of the task yet"));
  await startWorker();
  await waitUntil(() => requestCount === 2);
  firstPass.child.kill("SIGINT");
  expect(await firstPass.ended).toMatchObject({ code: 130 });
  await waitUntil(() => server.connections() === 0);

  phase = "hold";
  const secondPass = startBatch();
  await waitUntil(() => requestCount === 4);
  secondPass.child.kill("SIGKILL");
  await secondPass.ended;
  const thirdPass = startBatch();
  await waitUntil(() => thirdPass.output.stderr.includes("0/2 done"));
  phase = "answer";
  checkResults(await thirdPass.ended);
  expect(requestCount).toBe(6);
});

test("failures are results, a revoked key stops the batch, and large items are delivered", async () => {
  let isRevoked = true;
  const { startWorker, startBatch, checkResults, out, server } = await createCluster(
    (request) => (isRevoked ? { fault: "auth" } : createModelReply(request)),
    {
      count: 3,
      turns: 3,
      padding: "x".repeat(5_000_000),
    },
  );
  await startWorker();
  expect(await startBatch("--concurrency", "1").ended).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("anyharness: "),
  });
  expect(readResults(out)).toMatchObject([{ error: { kind: "auth" } }]);

  isRevoked = false;
  expect(await startBatch("--max-turns", "2").ended).toMatchObject({ code: 1 });
  expect(readResults(out)).toMatchObject(Array(3).fill({ error: { reason: "maxTurns" }, turns: 2 }));
  checkResults(await startBatch().ended);
  expect(server.requests).toHaveLength(10);
});

test("a batch waits out an outage of the Temporal server", async () => {
  let isDown = false;
  const sockets = new Set();
  const proxy = createServer((socket) => {
    if (isDown) return socket.destroy();
    sockets.add(socket);
    pipeline(socket, connect(temporal.address.split(":")[1], "127.0.0.1"), socket, () => {});
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void proxy.close());
  const { startWorker, task, items, out, checkResults, server } = await createCluster(createModelReply, {
    count: 2,
    turns: 1,
  });
  const address = `127.0.0.1:${proxy.address().port}`;
  const { output, ended } = startCommand(["batch", task, items, "--out", out, "--concurrency", "1"], {}, address);
  await waitUntil(() => output.stderr.includes("0/2 done"));
  isDown = true;
  for (const socket of sockets) socket.destroy();
  await Promise.all([startWorker(), waitUntil(() => output.stderr.includes("is unavailable"))]);
  isDown = false;
  checkResults(await ended);
  expect(server.requests).toHaveLength(2);
});

test("a changed item is run again", async () => {
  const { startWorker, startBatch, items, out } = await createCluster(createModelReply, { count: 1, turns: 1 });
  await startWorker();
  await startBatch().ended;
  writeFileSync(items, '{"id":"item-0","pieces":1}');
  await startBatch().ended;
  expect(readResults(out)).toMatchObject([{ submitted: { pieces: [0] } }]);
  expect(listFiles(out, "set-aside")).toHaveLength(1);
});

test("the answer of a worker that has an older import of the task is marked stale", async () => {
  const { startWorker, startBatch, task, out } = await createCluster(createModelReply, { count: 1, turns: 1 });
  const importPath = join(task, "../prompt.mjs");
  renameSync(task, importPath);
  writeFileSync(task, `export { default } from "./prompt.mjs"; // ${task}`);
  await startWorker();
  writeFileSync(importPath, readFileSync(importPath, "utf8").replace("Next piece: 0.", "Next piece: 0. Be brief."));
  await startBatch().ended;
  expect(readResults(out)).toMatchObject([{ status: "ok", stale: true }]);
});

test("an output directory that the workers cannot read stops the batch", async () => {
  const { startWorker, startBatch, out } = await createCluster(createModelReply, { count: 1, turns: 1 });
  const { ended, output } = startBatch();
  await waitUntil(() => output.stderr.includes("0/1 done"));
  renameSync(join(out, "shards/jobs"), join(out, "elsewhere"));
  await startWorker();
  expect(await ended).toMatchObject({ code: 2, stderr: expect.stringContaining("must be on shared storage") });
});

test.each([
  ["no server", async () => [await findFreeAddress(), {}]],
  ["an unknown namespace", async () => [temporal.address, { TEMPORAL_NAMESPACE: "nowhere", NODE_NO_WARNINGS: "1" }]],
])("%s exits with one error message", async (_, getTarget) => {
  const [address, env] = await getTarget();
  const task = "examples/batch/task.ts";
  const commands = [
    ["worker", task],
    ["batch", task, "examples/batch/tickets.csv", "--out", createTempDirectory()],
  ];
  for (const { code, stderr } of await Promise.all(
    commands.map((args) => runCli([...args, "--temporal", address], { env })),
  )) {
    expect([code, stderr]).toEqual([
      2,
      expect.stringMatching(`^anyharness: Temporal at ${address} cannot be used: .+\n$`),
    ]);
  }
});

test("the example workflow and worker run, and Temporal's history has no API key", async () => {
  const server = await startModelServer(createTriageReply);
  const args = ["node_modules/jiti/lib/jiti-cli.mjs", "examples/batch/worker.ts", temporal.address];
  const env = { ...server.env, MODEL: "openai/gpt-6-luna", JITI_FS_CACHE: "false" };
  const worker = spawn(process.execPath, args, { env, stdio: "ignore" });
  onTestFinished(() => Promise.all([once(worker, "close"), worker.kill("SIGKILL"), server.close()]));
  const tickets = ["I was charged twice", "Where is my parcel?", "A wrong invoice"].map((message, id) => ({
    id,
    message,
  }));
  const options = { taskQueue: "triage", workflowId: "count", args: [tickets, createTempDirectory()] };
  const handle = await temporal.client.workflow.start("countByTeam", options);
  expect(await handle.result()).toEqual({ billing: 2, shipping: 1 });

  const { events } = await handle.fetchHistory();
  const history = Buffer.concat(events.map((event) => event.constructor.encode(event).finish()));
  expect(history.includes("charged twice")).toBe(true);
  expect(history.includes(server.env.OPENAI_API_KEY)).toBe(false);
});
