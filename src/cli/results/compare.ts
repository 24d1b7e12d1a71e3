import { redactComparison } from "../../batch/tables/compare/redact-comparison.ts";
import {
  formatCostPerCorrectItem,
  formatCostTotal,
  formatFieldValue,
  formatInterval,
  formatRatio,
} from "../../batch/tables/format.ts";
import {
  type Accuracy,
  type BatchScore,
  type CompareOptions,
  type Comparison,
  compareBatches,
} from "../../batch/tables/index.ts";
import { checkValue } from "../../core/options.ts";
import { formatCount, truncateText } from "../../core/text.ts";
import { replaceFile } from "../../files/replace-file.ts";
import { renderComparisonReport } from "../../report/index.ts";
import { openStore } from "../store.ts";
import { printJson, printStderr, printStdout } from "../terminal.ts";
import { printTable } from "./table.ts";

const MAX_DIFFERENCE_ROWS = 20;
const MAX_VALUE_CHARS = 32;

type Flags = Omit<CompareOptions, "store"> & { store?: string; json?: boolean; output?: string };

export async function runComparison(directories: string[], flags: Flags, signal: AbortSignal): Promise<void> {
  const { json, output, ...options } = flags;
  checkValue("--output", output, "a file name that ends in .html", output === undefined || /\.html?$/i.test(output));
  const store = await openStore(flags.store);
  const fullComparison = await compareBatches(directories, { ...options, store, signal });
  const comparison = redactComparison(fullComparison);
  if (json) printJson(comparison);
  else {
    printScores(comparison);
    printDisagreements(comparison);
  }
  for (const warning of comparison.warnings) printStderr(warning);
  if (output === undefined) return;
  await replaceFile(output, await renderComparisonReport(fullComparison, { store, signal }));
  printStderr(`Wrote ${output}`);
}

const formatAccuracy = (accuracy: Accuracy | undefined) =>
  accuracy ? `${formatRatio(accuracy.ratio)} (${formatInterval(accuracy)})` : "";

function printScores({ itemCount, fields, batches, agreement }: Comparison): void {
  const createRow = (label: string, formatCell: (batch: BatchScore) => string) => [label, ...batches.map(formatCell)];
  const hasExpected = batches.some(({ accuracy }) => accuracy);
  const accuracyRows = [
    ...fields.map((field) => createRow(field, (batch) => formatAccuracy(batch.fields?.[field]))),
    createRow("All fields", ({ accuracy }) => formatAccuracy(accuracy)),
    createRow("Correct items", ({ accuracy }) => `${accuracy?.correct} of ${accuracy?.total}`),
    createRow("Cost per correct item", formatCostPerCorrectItem),
  ];
  const legend = hasExpected ? " Accuracy has a 95% Wilson interval; failed items count as wrong." : "";
  printStdout(`${formatCount(itemCount, "item")} compared.${legend}`);
  printTable(
    createRow("", ({ out }) => out),
    [
      ...(hasExpected ? accuracyRows : []),
      createRow("Cost", formatCostTotal),
      createRow("Failed items", ({ failedCount }) => String(failedCount)),
    ],
  );
  if (!agreement || hasExpected) return;
  const agreementRows = Object.entries(agreement).map(([field, ratio]) => [field, formatRatio(ratio)]);
  printTable(["Field", "Agreement"], agreementRows);
}

function printDisagreements({ batches, disagreements }: Comparison): void {
  const hasExpected = batches.some(({ accuracy }) => accuracy);
  const formatValue = (value: unknown) => truncateText(formatFieldValue(value), MAX_VALUE_CHARS) || "(no value)";
  const rows = disagreements.flatMap(({ id, runs, fields }) =>
    fields.map(({ field, expected, values }) => [
      formatValue(id),
      field,
      ...(hasExpected ? [formatValue(expected)] : []),
      ...runs.map(({ status }, index) => (status === "ok" ? formatValue(values[index]) : `(${status})`)),
    ]),
  );
  if (rows.length === 0) return;
  const header = ["Item", "Field", ...(hasExpected ? ["Expected"] : []), ...batches.map(({ out }) => out)];
  printTable(header, rows.slice(0, MAX_DIFFERENCE_ROWS), header.length);
  if (rows.length <= MAX_DIFFERENCE_ROWS) return;
  printStdout(`… and ${rows.length - MAX_DIFFERENCE_ROWS} more. See --json, or -o compare.html.`);
}
