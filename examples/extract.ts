// Reads a PDF invoice and an image of a receipt into one typed, validated value.
// Run: npx jiti examples/extract.ts
import assert from "node:assert/strict";
import { fileURLToPath } from "node:url";
import { Agent, Document, Image } from "anyharness";
import { type Reply, ScriptedLLM, type ScriptRequest } from "anyharness/testing";
import { z } from "zod";

const llm = new ScriptedLLM(createModelReply); // For a real model: createLLM("gemini/gemini-2.5-flash")

const cents = z.number().int().nonnegative();
const Account = z
  .object({
    invoice: z.string().describe("The invoice's number"),
    items: z.array(z.object({ name: z.string(), cents })),
    totalCents: cents,
    paidCents: cents.describe("From the receipt"),
  })
  // A model that fails this check is told why, and tries again.
  .refine(({ items, totalCents }) => items.reduce((sum, item) => sum + item.cents, 0) === totalCents, {
    message: "The items do not add up to the total",
  });

const getDataPath = (name: string) => fileURLToPath(new URL(`data/${name}`, import.meta.url));
const result = await new Agent(llm, { output: Account }).run([
  "Extract this invoice, and what the receipt says was paid.",
  await Document.fromPath(getDataPath("invoice.pdf")),
  await Image.fromPath(getDataPath("receipt.png")),
]);
if (result.stopReason !== "answer") throw new Error(`No answer (${result.stopReason})`);

const owedCents = result.output.totalCents - result.output.paidCents;
console.log(result.output);
console.log(`Still owed: EUR ${(owedCents / 100).toFixed(2)}`);

assert.equal(owedCents, 2550);
assert.equal(result.output.items.length, 2);

/** The scripted model. It asserts that both files were attached, and omits an item until it is corrected. */
function createModelReply({ messages }: ScriptRequest): Reply {
  assert.match(JSON.stringify(messages), /application\/pdf.*image\/png/);
  const items = [{ name: "Printer paper", cents: 2450 }];
  if (String(messages.at(-1)?.content).includes("do not add up")) items.push({ name: "Toner", cents: 6100 });
  const account = { invoice: "1042", items, totalCents: 8550, paidCents: 6000 };
  return { toolCalls: [{ name: "submit_answer", arguments: account }] };
}
