import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { getProcessTree } from "../../../src/tools/mcp/processes.ts";
import { watchForLeaks } from "../../conformance/leaks.ts";
import { isRunning, runPs } from "../../conformance/processes.ts";
import { createTempDirectory } from "../../support/files.ts";
import { getCloudEnvs } from "../cloud-fixture.ts";
import { SUBMIT_REPLY } from "../fixture.ts";
import { createRunner, setUpFixture, startRawServer } from "./fixture.ts";

async function findClaudeCodePid() {
  for (const pid of await getProcessTree(process.pid)) {
    if (runPs(pid, "-o", "args=").includes("claude-agent-sdk")) return pid;
  }
}

test("Claude Code's environment has no other vendor's key, and none of the user's own settings for it", async () => {
  let environment;
  const { run, server } = await setUpFixture(async () => {
    environment = runPs(await findClaudeCodePid(), "eww");
    return SUBMIT_REPLY;
  });
  await run({
    env: { AWS_SECRET_ACCESS_KEY: "ambient", OTEL_EXPORTER_OTLP_ENDPOINT: "ambient", NODE_OPTIONS: "ambient" },
  });
  expect(environment.match(/dummy-key\S+/g)).toEqual([server.env.ANTHROPIC_API_KEY]);
  expect(environment).not.toContain("ambient");
});

test("the relay returns 404 without its path prefix", async () => {
  let status;
  const { run, requests } = await setUpFixture(async () => {
    const [, origin] = /ANTHROPIC_BASE_URL=(http:\/\/[^/]+)/.exec(runPs(await findClaudeCodePid(), "eww"));
    ({ status } = await fetch(`${origin}/v1/messages`, { method: "POST", body: JSON.stringify(requests[0].body) }));
    return SUBMIT_REPLY;
  });
  expect(await run()).toMatchObject({ turns: 1 });
  expect(status).toBe(404);
});

test("the run rejects and leaks nothing when Claude Code is killed during a retry delay", async () => {
  const { run } = await setUpFixture([{ fault: "rate_limit", retryAfterMs: 3_600_000 }]);
  const expectNoLeaks = watchForLeaks();
  const onEvent = ({ type }) => type === "waiting" && findClaudeCodePid().then((pid) => process.kill(pid, "SIGKILL"));
  await expect(run({ onEvent })).rejects.toThrow(/^Claude Code stopped: .*SIGKILL/);
  await expectNoLeaks();
});

test("the socket that Claude Code creates in /tmp for a long TMPDIR is removed", async () => {
  vi.stubEnv("TMPDIR", join(createTempDirectory({ [`${"long".repeat(30)}/file`]: "" }), "long".repeat(30)));
  onTestFinished(() => void vi.unstubAllEnvs());
  let socketPath;
  const { run } = await setUpFixture(async () => {
    socketPath = `/tmp/cc-socks-${process.getuid()}/${await findClaudeCodePid()}.sock`;
    await vi.waitUntil(() => existsSync(socketPath), 20_000);
    return SUBMIT_REPLY;
  });
  await run();
  expect(existsSync(socketPath)).toBe(false);
});

test("an accepted answer is returned despite an abort before Claude Code reports its result", async () => {
  const abortController = new AbortController();
  const { run } = await setUpFixture([SUBMIT_REPLY]);
  const onEvent = ({ accepted }) => accepted && abortController.abort();
  expect(await run({ signal: abortController.signal, onEvent })).toMatchObject({ submitted: {} });
});

test("an abort on a cloud leaks nothing", async () => {
  const abortController = new AbortController();
  const { url } = await startRawServer(() => abortController.abort(new Error("Aborted by the test")));
  const expectNoLeaks = watchForLeaks();
  await expect(createRunner(getCloudEnvs(url).vertex).run({ signal: abortController.signal })).rejects.toThrow(
    "Aborted by the test",
  );
  await expectNoLeaks();
});

test("killing the host process terminates Claude Code and removes its files", async () => {
  const { url, requests } = await startRawServer(() => {});
  const TMPDIR = createTempDirectory();
  const env = { ...getCloudEnvs(url).vertex, PATH: process.env.PATH, HOME: createTempDirectory(), TMPDIR };
  const hostProcess = spawn(process.execPath, ["test/conformance/host-process.mjs", "claude", "sonnet"], { env });
  await expect.poll(() => requests, { timeout: 30_000 }).toHaveLength(1);
  const [, ...childPids] = await getProcessTree(hostProcess.pid);
  const countRunningProcesses = () => childPids.filter(isRunning).length;
  const countsBeforeKill = { processCount: countRunningProcesses(), fileCount: readdirSync(TMPDIR).length };
  hostProcess.kill("SIGKILL");
  await once(hostProcess, "exit");
  expect(countsBeforeKill).toEqual({ processCount: 2, fileCount: 1 });
  await expect.poll(countRunningProcesses, { timeout: 20_000 }).toBe(0);
  expect([TMPDIR, env.HOME].flatMap((path) => readdirSync(path))).toEqual([]);
});
