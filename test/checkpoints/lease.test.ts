import { existsSync, readFileSync, statSync, symlinkSync, utimesSync, writeFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { startModelServer } from "anyharness/testing";
import { expect, onTestFinished, test, vi } from "vitest";
import { createKeepReply } from "../conformance/suite.ts";
import { useFakeTimers } from "../support/fake-timers.ts";
import { createCheckpointPath, createSumScript, runSumProcess, startSumProcess } from "./support.ts";
import { createTask, SUBMIT_REPLY } from "./task.ts";

function createRemoteLock(checkpoint, ageSeconds) {
  const renewLock = (lockAgeSeconds) =>
    utimesSync(`${checkpoint}.lock`, new Date(), Date.now() / 1000 - lockAgeSeconds);
  writeFileSync(`${checkpoint}.lock`, JSON.stringify({ host: "another-host", pid: 1, token: "remote-token" }));
  renewLock(ageSeconds);
  return renewLock;
}

/** Starts a process that holds the lease of a checkpoint while it waits for its second reply. */
async function startLockOwner() {
  const createReply = createSumScript(3);
  const server = await startModelServer((request) =>
    server.requests.length === 2 ? { fault: "stall" } : createReply(request),
  );
  const settings = { valueCount: 3, checkpoint: createCheckpointPath(), model: "groq/any" };
  const holder = startSumProcess(settings, server.env);
  onTestFinished(() => {
    holder.child.kill("SIGKILL");
    return server.close();
  });
  await expect.poll(() => server.requests.length, { timeout: 30_000 }).toBe(2);
  return { ...holder, server, settings };
}

test("a second process is rejected while the lease holder is alive, including through a link", async () => {
  const { server, settings, child } = await startLockOwner();
  const bytes = readFileSync(settings.checkpoint);
  const symlinkPath = createCheckpointPath();
  symlinkSync(settings.checkpoint, symlinkPath);
  for (const checkpoint of [settings.checkpoint, symlinkPath]) {
    const error = await runSumProcess({ ...settings, checkpoint }, server.env);
    expect(error).toMatchObject({ reason: "in_use", message: expect.stringContaining(`process ${child.pid}`) });
  }
  expect(readFileSync(settings.checkpoint)).toEqual(bytes);
});

test("exactly one of several processes acquires the lease of a killed process", async () => {
  const { server, settings, child, exitPromise } = await startLockOwner();
  child.kill("SIGKILL");
  await exitPromise;
  const outcomes = await Promise.all([1, 2, 3, 4].map(() => runSumProcess(settings, server.env)));
  expect(outcomes.map(({ submitted, reason }) => submitted ?? reason)).toContain(14);
  for (const { submitted, reason } of outcomes) expect(submitted ?? reason).toBeOneOf([14, "in_use"]);
  expect(server.requests).toHaveLength(5);
  expect(existsSync(`${settings.checkpoint}.lock`)).toBe(false);
});

test("two runs in one process do not share a checkpoint", async () => {
  const { runTask } = createTask(() => setTimeout(50, SUBMIT_REPLY), { checkpoint: createCheckpointPath() });
  const [firstOutcome, secondOutcome] = await Promise.allSettled([runTask(), runTask()]);
  expect([firstOutcome.status, secondOutcome.reason.reason]).toEqual(["fulfilled", "in_use"]);
});

test.each([61, 59.5])("another host's lease expires after 60 s (age: %d s)", async (ageSeconds) => {
  const checkpoint = createCheckpointPath();
  const expiresAtMs = Date.now() + (60 - ageSeconds) * 1000;
  createRemoteLock(checkpoint, ageSeconds);
  const { runTask } = createTask(
    () => ({ ...SUBMIT_REPLY, text: Date.now() >= expiresAtMs - 1 ? "expired" : "too early" }),
    {
      checkpoint,
    },
  );
  expect((await runTask()).text).toBe("expired");
});

test("another host's lease cannot be acquired while it is renewed", async () => {
  const checkpoint = createCheckpointPath();
  const renewLock = createRemoteLock(checkpoint, 3);
  const timer = setInterval(renewLock, 50, 0);
  onTestFinished(() => clearInterval(timer));
  await expect(createTask([], { checkpoint }).runTask()).rejects.toMatchObject({
    reason: "in_use",
    message: expect.stringMatching(/another-host/),
  });
  expect(existsSync(checkpoint)).toBe(false);
});

test("a holder that loses its lease stops writing", async () => {
  const checkpoint = createCheckpointPath();
  let bytes;
  const { runTask, handlerCalls } = createTask(async () => {
    createRemoteLock(checkpoint, 0);
    bytes = readFileSync(checkpoint);
    // Equals the delay before a new holder reads the journal.
    await setTimeout(100);
    return createKeepReply("a");
  });
  await expect(runTask({ checkpoint })).rejects.toMatchObject({ reason: "lease_lost" });
  expect(handlerCalls).toEqual([]);
  expect(readFileSync(checkpoint)).toEqual(bytes);
  expect(readFileSync(`${checkpoint}.lock`, "utf8")).toContain("remote-token");
});

test("a busy holder whose lease is considered expired stops before the new holder writes", async () => {
  const checkpoint = createCheckpointPath();
  // While the clock is frozen, the holder relies on its last check of the lock.
  const dateSpy = vi.spyOn(Date, "now").mockReturnValue(Date.now());
  onTestFinished(() => dateSpy.mockRestore());
  let pieceCount = 0;
  const holder = createTask(() => setTimeout(1, createKeepReply(`piece ${pieceCount++}`)), {
    checkpoint,
    maxTurns: 100_000,
  });
  const errorPromise = holder.runTask().catch((error) => error);
  await expect.poll(() => holder.handlerCalls.length, { timeout: 30_000 }).toBeGreaterThan(2);

  // Simulates the lock as read by a host whose clock is one minute ahead.
  createRemoteLock(checkpoint, 61);
  const newOwner = createTask(() => setTimeout(20, SUBMIT_REPLY), { checkpoint, maxTurns: 100_000 });
  const [result] = await Promise.all([newOwner.runTask(), setTimeout(50).then(() => dateSpy.mockRestore())]);
  expect(await errorPromise).toMatchObject({ reason: "lease_lost" });
  expect(await newOwner.runTask()).toEqual(result);
  expect(newOwner.llm.requests).toHaveLength(1);
  const allCalls = [...holder.handlerCalls, ...newOwner.handlerCalls];
  expect(new Set(allCalls).size).toBe(allCalls.length);
});

test("a live holder on this host keeps its lease regardless of the time since renewal", async () => {
  const { server, settings, child } = await startLockOwner();
  child.kill("SIGSTOP");
  utimesSync(`${settings.checkpoint}.lock`, 0, 0);
  expect(await runSumProcess(settings, server.env)).toMatchObject({ reason: "in_use" });
});

test("an idle holder renews its lease, and stops after losing it", async () => {
  useFakeTimers("setInterval", "clearInterval");
  const checkpoint = createCheckpointPath();
  const { runTask, llm } = createTask([{ fault: "stall" }], { checkpoint });
  const errorPromise = runTask().catch((error) => error);
  await expect.poll(() => llm.requests.length, { timeout: 30_000 }).toBe(1);

  utimesSync(`${checkpoint}.lock`, 0, 0);
  vi.advanceTimersByTime(5000);
  expect(statSync(`${checkpoint}.lock`).mtimeMs).toBeGreaterThan(0);
  createRemoteLock(checkpoint, 0);
  vi.advanceTimersByTime(5000);
  expect(await errorPromise).toMatchObject({ reason: "lease_lost" });
});
