import type { DryRun } from "../../batch/dry-run.ts";
import { describeChanges } from "../../batch/redo-policy.ts";
import { formatUsd } from "../../batch/tables/format.ts";
import { type Block, toBlocks } from "../../core/blocks.ts";
import { redactSecrets } from "../../core/redact.ts";
import { escapeControlCharacters, formatCount, truncateText } from "../../core/text.ts";
import { escapeLines, printStdout } from "../terminal.ts";

const MAX_LISTED_FAILURES = 100;
const MAX_BLOCK_CHARS = 4_000;

export function printDryRun(plan: DryRun): void {
  const { total, pending, finished, redone, changed, failures, firstRequest } = plan;
  const printLine = (text = "") => printStdout(escapeControlCharacters(text));
  if (firstRequest) {
    printLine(`First prompt (${firstRequest.id}):`);
    for (const block of toBlocks(firstRequest.content)) {
      printStdout(escapeLines(redactSecrets(describeBlock(block))).replace(/^/gm, "  | "));
    }
    printLine();
  }
  if (failures.length > 0) {
    printLine("Cannot be read or run:");
    for (const { id, error } of failures.slice(0, MAX_LISTED_FAILURES)) printLine(`  ${id}: ${error.message}`);
    if (failures.length > MAX_LISTED_FAILURES) printLine(`  … and ${failures.length - MAX_LISTED_FAILURES} more`);
    printLine();
  }
  printLine(
    `${formatCount(total, "item")}: ${pending} to run (${redone} redone), ${finished} already done, ${failures.length} would fail.`,
  );
  if (changed.count > 0) printLine(`${describeChanges(changed)}.`);
  if (plan.exceedsRedoLimit) printLine("That many changes need --redo changed, or --redo none.");
  if (pending > 0) for (const line of describeEstimate(plan)) printLine(line);
  printLine("Nothing was sent.");
}

function describeEstimate({ inputTokens, outputTokens, costUsd, models, withTools }: DryRun): string[] {
  const tokens = `${inputTokens.toLocaleString("en-US")} input and ${outputTokens.toLocaleString("en-US")} output tokens`;
  const cost = costUsd === undefined ? "cost unknown (no list price)" : `cost about ${formatUsd(costUsd)}`;
  return [
    `Estimated on ${models.join(", ")}: ${tokens}, ${cost}.`,
    "That is one request for each item, without retries, reasoning or caching. --limit 20 measures the real cost.",
    ...(withTools > 0 ? [`${formatCount(withTools, "item")} will use tools, and cost more.`] : []),
  ];
}

function describeBlock(block: Block): string {
  if ("text" in block) return truncateText(block.text, MAX_BLOCK_CHARS);
  if (block.data === undefined) return `[image at ${block.url}]`;
  const name = block.type === "document" ? block.name : undefined;
  return `[${name ?? block.type}: ${block.mediaType}, ${Buffer.byteLength(block.data, "base64")} bytes]`;
}
