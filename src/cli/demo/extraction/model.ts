import { extractText } from "../../../core/blocks.ts";
import type { Reply, ScriptRequest } from "../../../testing/script.ts";

/** The first answer for this invoice has a wrong total, so that the demo shows the quote check. */
const MISREAD_NUMBER = "00124";

/** Derives the answer from the document text in the request. */
export function replyToInvoice({ messages }: ScriptRequest): Reply {
  const text = extractText(messages[0]?.content ?? "");
  const number = /Invoice (\d+)/.exec(text)?.[1];
  const supplier = /Supplier: (.+)/.exec(text)?.[1];
  const amount = /Total due: EUR ([\d.]+)/.exec(text)?.[1] ?? "";
  const reportedAmount = number === MISREAD_NUMBER && messages.length === 1 ? amount.slice(1) : amount;
  const answer = { number, supplier, total: Number(reportedAmount), evidence: `Total due: EUR ${reportedAmount}` };
  return { toolCalls: [{ name: "submit_answer", arguments: answer }] };
}
