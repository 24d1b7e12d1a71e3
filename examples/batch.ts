// Runs batch/task.ts over batch/tickets.csv offline, twice. The second pass sends no request.
// Run: npx jiti examples/batch.ts
import assert from "node:assert/strict";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { runBatch } from "anyharness";
import { startModelServer } from "anyharness/testing";
import { createModelReply } from "./batch/model.ts";
import triage, { type Ticket } from "./batch/task.ts";

const out = mkdtempSync(join(tmpdir(), "triage-"));
const server = await startModelServer(createModelReply);
try {
  const options = {
    items: fileURLToPath(new URL("batch/tickets.csv", import.meta.url)),
    task: async (ticket: Ticket) => ({ ...(await triage(ticket)), model: "openai/gpt-6-luna", env: server.env }),
    out,
  };
  await runBatch(options);
  const { skipped, results } = await runBatch(options);

  assert.equal(skipped, 4);
  assert.equal(server.requests.length, 4);
  for (const line of readFileSync(results, "utf8").trim().split("\n")) {
    const { id, submitted } = JSON.parse(line);
    console.log(`${id} goes to ${submitted.team}`);
  }
} finally {
  await server.close();
  rmSync(out, { recursive: true });
}
