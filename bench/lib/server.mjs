// The mock model server of one job. `startModelServer` validates more, but is too slow to saturate a fast client.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { createRandom } from "./data.mjs";
import { encodeChatResponse, streamEncoders } from "./protocols.mjs";
import { scripts } from "./scripts.mjs";

/** A stream of more events than this is written in random-sized chunks. */
const MAX_UNBATCHED_EVENTS = 1000;

export async function startServer(job) {
  const script = scripts[job.script](job);
  const chunkCache = new WeakMap();

  function encodeReply(reply) {
    if (!chunkCache.has(reply)) {
      const events = streamEncoders[job.wire](reply);
      chunkCache.set(
        reply,
        events.length > MAX_UNBATCHED_EVENTS && !job.eventIntervalMs ? splitIntoChunks(events, job.seed) : events,
      );
    }
    return chunkCache.get(reply);
  }

  const sockets = [];
  const countTransferredBytes = () => sockets.reduce((sum, socket) => sum + socket.bytesRead + socket.bytesWritten, 0);

  async function sendResponse(request, response) {
    if (request.url === "/traffic") return response.end(String(countTransferredBytes()));
    const body = await json(request);
    const reply = script(body);
    if (!body.stream && job.wire === "chat") {
      return response.setHeader("content-type", "application/json").end(encodeChatResponse(reply));
    }
    response.setHeader("content-type", "text/event-stream");
    for (const chunk of encodeReply(reply)) {
      if (!response.write(chunk)) await once(response, "drain");
      if (job.eventIntervalMs) await sleep(job.eventIntervalMs);
    }
    response.end();
  }

  const handleRequest = (request, response) =>
    sendResponse(request, response).catch((error) => {
      if (!response.headersSent) response.writeHead(400, { "content-type": "application/json" });
      response.end(JSON.stringify({ error: { message: error.message.slice(0, 500) } }));
    });
  const pem = job.certificate && readFileSync(job.certificate);
  const server = pem ? https.createServer({ key: pem, cert: pem }, handleRequest) : http.createServer(handleRequest);
  server.on("connection", (socket) => sockets.push(socket));
  server.keepAliveTimeout = 60_000;
  await once(server.listen({ host: "127.0.0.1", port: 0, backlog: 8192 }), "listening");
  return { url: `${pem ? "https" : "http"}://127.0.0.1:${server.address().port}` };
}

/** Returns chunks of 64 bytes to 16 KiB, whose boundaries may be inside events and multi-byte characters. */
function splitIntoChunks(events, seed) {
  const random = createRandom(seed);
  const bytes = Buffer.from(events.join(""));
  const chunks = [];
  for (let offset = 0; offset < bytes.length; offset += chunks.at(-1).length) {
    chunks.push(bytes.subarray(offset, offset + Math.round(64 * 256 ** random())));
  }
  return chunks;
}
