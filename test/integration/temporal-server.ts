import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:net";
import { Client, Connection } from "@temporalio/client";
import { vi } from "vitest";

export async function findFreeAddress() {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = probe.address();
  await once(probe.close(), "close");
  return `127.0.0.1:${port}`;
}

/** A real server on loopback, from the `temporal` on the PATH. */
export async function startTemporal() {
  const address = await findFreeAddress();
  const flags = ["--headless", "--ip", "127.0.0.1", "--port", address.split(":")[1], "--log-level", "error"];
  const server = spawn("temporal", ["server", "start-dev", ...flags], { stdio: "ignore" });
  await once(server, "spawn").catch((cause) => {
    throw new Error("These tests need the temporal command on the PATH (conda-forge: temporalio-cli)", { cause });
  });
  const closed = once(server, "close");
  const connection = Connection.lazy({ address });
  async function stop() {
    await connection.close();
    server.kill("SIGKILL");
    await closed;
  }
  const describeNamespace = () => connection.workflowService.describeNamespace({ namespace: "default" });
  await vi.waitFor(describeNamespace, { timeout: 50_000, interval: 250 }).catch(async (error) => {
    await stop();
    throw error;
  });
  return { address, client: new Client({ connection }), stop };
}
