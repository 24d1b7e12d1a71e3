// An agent whose vendor fails halfway. Its progress is saved to a session file, and a later run continues from it.
// Run: npx jiti examples/agent.ts
import assert from "node:assert/strict";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Agent, loadSession, ProviderError, saveSession, tool } from "anyharness";
import { ScriptedLLM } from "anyharness/testing";
import { z } from "zod";

// For a real model: createLLM("openai/gpt-5")
const llm = new ScriptedLLM([
  { toolCalls: [{ name: "reserve", arguments: { room: "Library" } }] },
  { fault: "overloaded" },
  "The Library is yours.",
]);

const reservations: string[] = [];
const reserveRoom = tool({
  name: "reserve",
  description: "Reserve a meeting room.",
  input: z.object({ room: z.enum(["Library", "Attic"]) }),
  run: ({ room }) => `Reservation ${reservations.push(room)} is confirmed.`,
});
const agent = new Agent(llm, { system: "You book rooms.", tools: [reserveRoom] });

const directory = await mkdtemp(join(tmpdir(), "session-"));
const sessionPath = join(directory, "chat.json");

const run = agent.run("Book me a quiet room.");
try {
  await run;
} catch (error) {
  if (!(error instanceof ProviderError)) throw error;
  console.log(`Stopped by the vendor (${error.kind}).`);
} finally {
  await saveSession(sessionPath, run.soFar());
}

// Later, and perhaps in another process. An empty prompt continues without a new message.
for await (const event of agent.streamEvents([], { from: await loadSession(sessionPath) })) {
  if (event.type === "text_delta") process.stdout.write(event.text);
  if (event.type === "finished") console.log(`\nEnded with: ${event.result.stopReason}`);
}
await rm(directory, { recursive: true });

assert.deepEqual(reservations, ["Library"]);
assert.equal(llm.requests.at(-1)?.messages.at(-1)?.content, "Reservation 1 is confirmed.");
