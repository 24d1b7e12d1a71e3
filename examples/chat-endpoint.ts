// A streaming chat endpoint. It falls back between vendors, gives tools the current customer through `deps`,
// and stops the model when the client disconnects.
// Run: npx jiti examples/chat-endpoint.ts
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { Agent, createLLM, Fallback, type ToolContext, tool } from "anyharness";
import { type Reply, type ServerRequest, startModelServer } from "anyharness/testing";
import { z } from "zod";

const modelServer = await startModelServer(createModelReply);
Object.assign(process.env, modelServer.env); // For real vendors: delete this line, and set their keys.

const llm = new Fallback(
  // With a second vendor available, a fallback is faster than a retry.
  [createLLM("anthropic/claude-sonnet-5", { maxRetries: 0 }), createLLM("openai/gpt-5")],
  { cooldownMs: 30_000, onFallback: ({ error }) => console.log(`Falling back after ${error}`) },
);

type Customer = { orders: string[] };
const customersByToken = new Map<string | undefined, Customer>([
  ["Bearer token-1", { orders: ["kettle"] }],
  ["Bearer token-2", { orders: ["lamp", "rug"] }],
]);

// The tool has no customer parameter, so no prompt can make it return another customer's orders.
const listOrders = tool({
  name: "list_orders",
  description: "List the customer's open orders.",
  input: z.object({}),
  readOnly: true,
  run: (_input, { deps }: ToolContext<unknown, Customer>) => deps.orders,
});

// One agent serves every request.
const agent = new Agent(llm, { system: "You answer questions about the customer's orders.", tools: [listOrders] });

async function handleChatRequest(request: IncomingMessage, response: ServerResponse): Promise<void> {
  const customer = customersByToken.get(request.headers.authorization);
  if (!customer) return void response.writeHead(401).end();
  if (!(Number(request.headers["content-length"]) <= 10_000)) return void response.writeHead(413).end();

  const abortController = new AbortController();
  response.once("close", () => abortController.abort());
  response.setHeader("content-type", "text/plain; charset=utf-8");
  try {
    const answerStream = agent.stream(await text(request), { deps: customer, signal: abortController.signal });
    for await (const chunk of answerStream) response.write(chunk);
    response.end();
  } catch (error) {
    if (abortController.signal.aborted) return console.log("The client left, and the model was stopped.");
    console.error(error);
    // Once the answer has begun, only a broken connection tells the client that it is incomplete.
    if (response.headersSent) response.destroy();
    else response.writeHead(502).end();
  }
}

const server = createServer(handleChatRequest).listen(0, "127.0.0.1");
await once(server, "listening");

// The rest of this file sends requests as clients would.
const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
const sendChatRequest = (token: string, body: string) =>
  fetch(url, { method: "POST", headers: { authorization: `Bearer ${token}` }, body });

const firstAnswer = await (await sendChatRequest("token-1", "What have I ordered?")).text();
const secondAnswer = await (await sendChatRequest("token-2", "What have I ordered?")).text();
console.log(`Customer 1: ${firstAnswer}\nCustomer 2: ${secondAnswer}`);
assert.match(firstAnswer, /kettle/i);
assert.match(secondAnswer, /lamp/i);
assert.doesNotMatch(secondAnswer, /kettle/i);

const longResponse = await sendChatRequest("token-1", "Tell me a long story.");
await longResponse.body?.cancel();
for (let elapsedMs = 0; modelServer.connections() > 0; elapsedMs += 10) {
  assert.ok(elapsedMs < 30_000, "The model's request outlived the client");
  await new Promise((resolve) => setTimeout(resolve, 10));
}

server.close().closeAllConnections();
await Promise.all([llm.close(), modelServer.close()]);

/** The scripted vendors. The first is overloaded, and the second never finishes a story. */
function createModelReply({ vendor, messages }: ServerRequest): Reply {
  const lastMessage = messages.at(-1);
  if (vendor === "anthropic") return { fault: "overloaded" };
  if (lastMessage?.role === "tool") return `You have ordered: ${JSON.parse(String(lastMessage.content)).join(", ")}.`;
  if (String(lastMessage?.content).includes("story")) return { text: "Once upon a time", fault: "stall" };
  return { toolCalls: [{ name: "list_orders" }] };
}
