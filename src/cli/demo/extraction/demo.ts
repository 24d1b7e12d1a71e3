import { mkdirSync, mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createPromptTask } from "../../../batch/prompt-task.ts";
import type { ItemResult } from "../../../batch/result.ts";
import { runBatch } from "../../../batch/run-batch.ts";
import { exportResults } from "../../../batch/tables/index.ts";
import { extractText } from "../../../core/blocks.ts";
import { escapeControlCharacters, formatCount, truncateText } from "../../../core/text.ts";
import type { RunEvent } from "../../../journal/events.ts";
import { configureLogging } from "../../../run/logging.ts";
import { startModelServer } from "../../../testing/server.ts";
import { formatCommand } from "../../format-command.ts";
import { printTable } from "../../results/table.ts";
import { printField, styleStderr, writeLine } from "../event-printer.ts";
import { replyToInvoice } from "./model.ts";
import { createSampleFiles, PROMPT, SCHEMA } from "./samples.ts";

/** This vendor receives PDFs as text, which the script can read. */
const SCRIPTED_MODEL = "vllm/scripted";
const NEXT_COMMANDS = [
  "batch invoices/ --prompt-file extract.md --schema invoice.json --model VENDOR/ID --out real",
  "export real -o real.xlsx",
];

type Invoice = { number: string; supplier: string; total: number };

/** Runs a batch over generated invoices, in a temporary directory that is retained for inspection. */
export async function runExtractionDemo(flags: { model?: string }, signal: AbortSignal): Promise<void> {
  const directory = writeSamples();
  const out = join(directory, "out");
  const server = flags.model === undefined ? await startModelServer(replyToInvoice) : undefined;
  const results: ItemResult[] = [];
  configureLogging({ level: "silent" });
  printIntroduction(directory, flags.model);
  try {
    // Only the server's variables, so that none of the user's keys or endpoints can be used.
    const backend = { model: flags.model ?? SCRIPTED_MODEL, env: server?.env };
    await runBatch({
      items: join(directory, "invoices"),
      task: createPromptTask({
        ...backend,
        prompt: PROMPT,
        output: SCHEMA,
        attachments: ["{{path}}"],
        onEvent: printRejection,
      }),
      out,
      concurrency: 1,
      signal,
      onResult(result) {
        results.push(result);
        printResult(result);
      },
    });
  } finally {
    await server?.close();
  }

  const tablePath = join(directory, "invoices.xlsx");
  const { rowCount } = await exportResults(out, { path: tablePath });
  printTable(["File", "Status", "Number", "Supplier", "Quote at", "Total"], results.map(toTableRow), 5);
  writeLine(`\nExported ${formatCount(rowCount, "row")} to ${escapeControlCharacters(tablePath)}`);
  writeLine("\nThe same job in that directory, on a real model:");
  for (const line of NEXT_COMMANDS) writeLine(`  ${formatCommand(line.split(" "))}`);
}

function writeSamples(): string {
  const directory = mkdtempSync(join(tmpdir(), "anyharness-demo-"));
  mkdirSync(join(directory, "invoices"));
  for (const [name, content] of Object.entries(createSampleFiles())) {
    writeFileSync(join(directory, "invoices", name), content);
  }
  writeFileSync(join(directory, "extract.md"), `${PROMPT}\n`);
  writeFileSync(join(directory, "invoice.json"), `${JSON.stringify(SCHEMA, null, 2)}\n`);
  return directory;
}

function printIntroduction(directory: string, model: string | undefined): void {
  printField("Task", PROMPT);
  printField("Documents", `${join(directory, "invoices")} (generated; one is corrupt)`);
  printField("Model", model ?? "a script on this machine, not an AI. One misreading is staged.");
  writeLine();
}

function printRejection(event: RunEvent<unknown>): void {
  if (event.type !== "tool_finished" || !event.failure) return;
  const reason = extractText(event.result.content).split("\n").slice(0, 2).join(" ");
  writeLine(`  ${styleStderr("yellow", `↻ rejected: ${truncateText(reason, 120)}`)}`);
}

function printResult(result: ItemResult): void {
  const isOk = result.status === "ok";
  const outcome = isOk ? formatCount(result.turns, "request") : result.error.message;
  writeLine(
    `  ${styleStderr(isOk ? "green" : "red", `${isOk ? "✓" : "✗"} ${String(result.id).padEnd(14)} ${outcome}`)}`,
  );
}

function toTableRow(result: ItemResult): string[] {
  if (result.status !== "ok") return [String(result.id), result.status];
  const { number, supplier, total } = result.submitted as Invoice;
  const { page, line } = result.quotes?.[0] ?? {};
  return [String(result.id), result.status, number, supplier, page ? `page ${page}` : `line ${line}`, total.toFixed(2)];
}
