// The scripted model of each how-to page, and the assertions on its requests and on the files that the page leaves.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { formatDocumentText, parseDocument, readDocument } from "anyharness";
import { createJiti } from "jiti";

const { getScriptedReply } = await createJiti(import.meta.url).import("../examples/service/scripted-model.ts");

const createCallReply = (name, input) => ({ toolCalls: [{ name, arguments: input }] });
const countReplies = (messages) => messages.filter(({ role }) => role === "assistant").length;
const readSheetText = async (path) => formatDocumentText(await readDocument(path));

async function extractPromptText(messages) {
  const { content } = messages.find(({ role }) => role === "user");
  if (typeof content === "string") return content;
  const extractBlockText = async ({ text, data, name }) =>
    text ?? formatDocumentText(await parseDocument(Buffer.from(data, "base64"), name));
  return (await Promise.all(content.map(extractBlockText))).join("\n");
}

/** The first answer for invoice 00124 omits the line on its second page, which check.mjs must reject. */
async function replyToInvoice({ messages }) {
  const text = await extractPromptText(messages);
  const [, number] = /Invoice (\d+)/.exec(text);
  const [, supplier] = /Supplier: (.+)/.exec(text);
  const lines = [...text.matchAll(/^ *(.+): EUR ([\d.]+)/gm)].map(([, description, amount]) => ({
    description,
    amount: Number(amount),
  }));
  const { amount: total } = lines.pop();
  if (number === "00124" && countReplies(messages) === 0) lines.pop();
  return createCallReply("submit_answer", { number, supplier, lines, total, evidence: /Total due.*/.exec(text)[0] });
}

const TOPIC_PATTERNS = {
  delivery: /parcel|courier|arrived/,
  quality: /broke|works|sturdy/i,
  price: /expensive|price|bargain/i,
  support: /helpline|answered|staff/,
};

async function replyToReview({ messages }) {
  const [, review] = /^Review: (.*)/m.exec(await extractPromptText(messages));
  const topic = Object.keys(TOPIC_PATTERNS).find((name) => TOPIC_PATTERNS[name].test(review));
  return createCallReply("submit_answer", { topic });
}

/** Submits too early and edits the protected test, both of which must fail, and then fixes the code. */
const FIX_REPLIES = [
  createCallReply("submit_answer", { answer: "Nothing to fix" }),
  createCallReply("Edit", { file_path: "test/median.test.js", old_string: "), 9)", new_string: "), 2)" }),
  createCallReply("Edit", {
    file_path: "median.js",
    old_string: "toSorted()",
    new_string: "toSorted((a, b) => a - b)",
  }),
  createCallReply("submit_answer", { answer: "The values are now sorted numerically" }),
];

/** By page name. `checkResults` gets the model server, the page's working directory and the output of its commands. */
export const HOW_TO_MODELS = {
  "how-to-extract.md": {
    script: replyToInvoice,
    async checkResults({ server, directory }) {
      assert.equal(server.requests.length, 5);
      assert.match(JSON.stringify(server.requests), /The lines add up to 1510\.25/);
      const sheetText = await readSheetText(join(directory, "invoices/invoices.xlsx"));
      assert.match(sheetText, /00127.*\b40\.4\b.*00124.*\b1598\.25\b.*00126.*\b49\b.*00123.*\b499\.5\b/s);
      assert.match(readFileSync(join(directory, "invoices/out/report.html"), "utf8"), /freight\.pdf/);
    },
  },
  "how-to-batch.md": {
    script: replyToReview,
    async checkResults({ server, directory, output }) {
      const tiers = server.requests.map(({ tier = "standard" }) => tier);
      assert.deepEqual(tiers, [...Array(16).fill("standard"), ...Array(12).fill("batch")]);
      assert.match(output, /Correct items +8 of 8 +8 of 8/);
      assert.match(await readSheetText(join(directory, "reviews/topics.xlsx")), /\b20\b.*Toaster.*rude.*support.*ok/);
    },
  },
  "how-to-serve.md": {
    script: getScriptedReply,
    checkResults({ server, output }) {
      assert.equal(server.requests.length, 5);
      assert.equal(output.match(/^Refunded /gm).length, 1);
      assert.ok(output.indexOf("Recorded 1 decision") < output.indexOf("Refunded "));
    },
  },
  "how-to-fix-code.md": {
    script: FIX_REPLIES,
    checkResults({ server, directory }) {
      const toolResults = server.requests.at(-1).messages.filter(({ role }) => role === "tool");
      assert.deepEqual(
        toolResults.map(({ isError = false }) => isError),
        [true, true, false],
      );
      assert.match(readFileSync(join(directory, "fix-code/median.js"), "utf8"), /toSorted\(\)/);
    },
  },
};
