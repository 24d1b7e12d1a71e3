// A support service with one page. Any number of instances can share one store. docs/serving.md describes it.
// Run: npx jiti examples/service/server.ts
// PORT (3000), DATABASE_URL (default: files under .tickets), MODEL (default: a scripted model).
import { readFile } from "node:fs/promises";
import { createServer, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import { dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { fileURLToPath } from "node:url";
import { createFileStore, createLLM, streamAgent, toEventStreamResponse } from "anyharness";
import { createPostgresStore } from "anyharness/postgres";
import { ScriptedLLM } from "anyharness/testing";
import { z } from "zod";
import { getScriptedReply } from "./scripted-model.ts";
import { createSupportTask } from "./support-agent.ts";

const { PORT = "3000", DATABASE_URL, MODEL } = process.env;
const MAX_BODY_BYTES = 10_000;
const PAGE_PATH = join(dirname(fileURLToPath(import.meta.url)), "index.html");

const store = DATABASE_URL ? createPostgresStore({ connectionString: DATABASE_URL }) : createFileStore(".tickets");
const task = createSupportTask(
  MODEL ? createLLM(MODEL, { maxRetries: 0 }) : new ScriptedLLM(getScriptedReply, { record: false }),
);

// The journal refuses a message that differs from the ticket's first one.
const TicketRequest = z.object({
  ticketId: z.uuid(),
  message: z.string().trim().min(1),
  approvals: z.record(z.string(), z.boolean()).optional(),
});

/** Starts the ticket's run, continues it with decisions, or reconnects to it. */
async function streamTicket(request: IncomingMessage): Promise<Response> {
  if (request.headers["content-type"] !== "application/json") return new Response(null, { status: 415 });
  if (!(Number(request.headers["content-length"]) <= MAX_BODY_BYTES)) return new Response(null, { status: 413 });
  const body = await text(request)
    .then((json) => TicketRequest.parse(JSON.parse(json)))
    .catch(() => undefined);
  if (!body) return new Response("The body must be JSON with ticketId and message", { status: 400 });

  // A real service checks here that the user owns the ticket, and accepts approvals only from its staff.
  const stream = streamAgent({
    ...task,
    prompt: body.message,
    checkpoint: { store, key: `tickets/${body.ticketId}.jsonl` },
    approvals: body.approvals,
    lastEventId: request.headers["last-event-id"]?.toString(),
  });
  return toEventStreamResponse(stream);
}

async function routeRequest(request: IncomingMessage): Promise<Response> {
  if (request.method === "POST" && request.url === "/tickets") return streamTicket(request);
  if (request.method !== "GET" || request.url !== "/") return new Response(null, { status: 404 });
  return new Response(await readFile(PAGE_PATH), { headers: { "content-type": "text/html; charset=utf-8" } });
}

const server = createServer(async (request, response) => {
  try {
    const { status, headers, body } = await routeRequest(request);
    response.writeHead(status, Object.fromEntries(headers));
    await pipeline(body ?? [], response);
  } catch (error) {
    // A client that disconnects is not an error, and its run continues.
    if ((error as NodeJS.ErrnoException).code !== "ERR_STREAM_PREMATURE_CLOSE") console.error(error);
    response.destroy();
  }
});

server.listen(Number(PORT), "127.0.0.1", () => {
  console.log(`Listening on http://127.0.0.1:${(server.address() as AddressInfo).port}`);
});
