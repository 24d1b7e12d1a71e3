import { startModelServer } from "anyharness/testing";
import { onTestFinished } from "vitest";

/** Starts a model server that is closed when the test finishes. */
export async function startTestServer(...args: Parameters<typeof startModelServer>) {
  const server = await startModelServer(...args);
  onTestFinished(server.close);
  return server;
}

export async function postJson(url: string, body: unknown, headers = {}) {
  const response = await fetch(url, { method: "POST", body: JSON.stringify(body), headers });
  return { status: response.status, body: await response.json() };
}
