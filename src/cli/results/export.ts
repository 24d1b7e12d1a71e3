import { exportResults } from "../../batch/tables/index.ts";
import { escapeControlCharacters, formatCount } from "../../core/text.ts";
import { openStore } from "../store.ts";
import { printStderr, printStdout } from "../terminal.ts";

type Flags = { output: string; explode?: string; store?: string };

export async function runExport(out: string, flags: Flags, signal: AbortSignal): Promise<void> {
  const { output, explode } = flags;
  const options = { path: output, explode, store: await openStore(flags.store), signal };
  const { rowCount, incompleteCount, pendingCount, unverifiedCount } = await exportResults(out, options);
  printStderr(`Wrote ${formatCount(rowCount, "row")}.`);
  if (incompleteCount > 0) printStderr(`The status of ${formatCount(incompleteCount, "item")} is not ok.`);
  if (pendingCount > 0) printStderr(`Left out ${formatCount(pendingCount, "item")} that the batch has not started.`);
  if (unverifiedCount > 0) {
    printStderr(
      `The quotes of ${formatCount(unverifiedCount, "item")} come from a scan or an image, and are unverified. See the column quoteSources.`,
    );
  }
  printStdout(escapeControlCharacters(output));
}
