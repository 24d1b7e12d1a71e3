// Extracts a typed value with a checked quote from one PDF, then prices and runs the same task for a glob.
// Run: npx jiti examples/documents.ts
import assert from "node:assert/strict";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { createPromptTask, dryRunBatch, runAgent, runBatch } from "anyharness";
import { startModelServer } from "anyharness/testing";
import { z } from "zod";

// The model server replaces the vendor. Without `env`, the calls use ANTHROPIC_API_KEY.
const server = await startModelServer(() => ({
  toolCalls: [{ name: "submit_answer", arguments: { number: "1042", totalCents: 8550 } }],
}));
const options = {
  prompt: "Extract the invoice's number and total.",
  output: z.object({ number: z.string().meta({ "x-quote": true }), totalCents: z.number().int() }),
  model: "anthropic/claude-sonnet-5",
  env: server.env,
};

const { submitted, quotes } = await runAgent({
  ...options,
  attachments: [new URL("data/invoice.pdf", import.meta.url)],
  check: ({ totalCents }) => totalCents > 0 || "The total must be positive",
});
console.log(`Invoice ${submitted.number}, from page ${quotes?.[0]?.page}`);
assert.equal(quotes?.[0]?.page, 1);

const batchOptions = {
  items: fileURLToPath(new URL("data/*.pdf", import.meta.url)),
  task: createPromptTask({ ...options, attachments: ["{{path}}"] }),
  out: mkdtempSync(join(tmpdir(), "invoices-")),
};
const { pending, costUsd } = await dryRunBatch(batchOptions);
console.log(`${pending} to run, for about $${costUsd?.toFixed(4)}`);
assert.equal((await runBatch(batchOptions)).done, pending);

await server.close();
rmSync(batchOptions.out, { recursive: true });
