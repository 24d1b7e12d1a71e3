import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { bindHarness, createStubTool } from "../fixture.ts";

export const { createRunner, setUpFixture } = bindHarness({ harness: "claude" }, [createStubTool("step")]);

/** Starts an HTTP server for one test. `handleRequest` gets the response, the recorded request and its 1-based number. */
export async function startRawServer(handleRequest) {
  const requests = [];
  const server = createServer(async (request, response) => {
    const { method, url, headers } = request;
    const recordedRequest = { method, url, headers, body: await text(request) };
    requests.push(recordedRequest);
    handleRequest(response, recordedRequest, requests.length);
  });
  server.on("connect", ({ method, url }, socket) => {
    requests.push({ method, url });
    socket.destroy();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}`, requests };
}
