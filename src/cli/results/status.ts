import { formatCostTotal } from "../../batch/tables/format.ts";
import { type BatchStatus, getBatchStatus } from "../../batch/tables/index.ts";
import { redactSecrets } from "../../core/redact.ts";
import { escapeControlCharacters, formatCount, truncateText } from "../../core/text.ts";
import { openStore } from "../store.ts";
import { printJson, printStderr, printStdout } from "../terminal.ts";
import { printTable } from "./table.ts";

const EXAMPLE_ID_COUNT = 3;

export async function printStatus(
  out: string,
  flags: { json?: boolean; store?: string },
  signal: AbortSignal,
): Promise<void> {
  const status = await getBatchStatus(out, { store: await openStore(flags.store), signal });
  if (flags.json) return printJson(status);

  const counts = Object.entries(status.counts)
    .filter(([name, count]) => count > 0 || name === "ok")
    .map(([name, count]) => `${count} ${name.replace("_", " ")}`);
  printStdout(`${formatCount(status.total, "item")}: ${counts.join(", ")}`);
  printStdout(`${status.tokens.toLocaleString("en")} tokens, cost ${formatCost(status)}`);
  const modelRows = status.models.map((total) => [
    total.model,
    ...[total.itemCount, total.answerCount, total.tokens].map((count) => count.toLocaleString("en")),
    formatCostTotal(total),
  ]);
  if (modelRows.length > 0) printTable(["Model", "Items", "Answers", "Tokens", "Cost"], modelRows);

  for (const { title, count, example, ids } of status.failures) {
    const exampleIds = ids.slice(0, EXAMPLE_ID_COUNT).map((id) => truncateText(redactSecrets(String(id)), 60));
    const idList = `${exampleIds.join(", ")}${count > EXAMPLE_ID_COUNT ? ", …" : ""}`;
    printStdout(`\n${escapeControlCharacters(`${count} failed: ${title} (${idList})`)}`);
    printStdout(`  ${escapeControlCharacters(example)}`);
  }
  if (status.unreadableCount > 0)
    printStderr(`${formatCount(status.unreadableCount, "checkpoint")} could not be read.`);
}

function formatCost(status: BatchStatus): string {
  const notes = [
    status.costEstimated && "partly estimated",
    status.unpricedCount > 0 && `no price for ${formatCount(status.unpricedCount, "item")}`,
  ].filter(Boolean);
  return `${formatCostTotal(status)}${notes.length > 0 ? ` (${notes.join("; ")})` : ""}`;
}
