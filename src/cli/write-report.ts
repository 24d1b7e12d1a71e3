import { existsSync, statSync } from "node:fs";
import { mkdir, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { isBatch } from "../batch/output-directory/location.ts";
import { ConfigurationError } from "../core/errors.ts";
import { escapeControlCharacters } from "../core/text.ts";
import { renderReport } from "../report/index.ts";
import { openStore } from "./store.ts";
import { printStdout } from "./terminal.ts";

const getStats = (path: string) => (existsSync(path) ? statSync(path) : undefined);

export async function writeReport(
  path: string,
  flags: { output?: string; store?: string },
  signal: AbortSignal,
): Promise<void> {
  const store = await openStore(flags.store);
  const sourceStats = getStats(path);
  if (!sourceStats && !store)
    throw new ConfigurationError(`${path} does not exist. Give a checkpoint file, or the --out directory of a batch.`);
  const runReportPath = `${(store ? basename(path) : path).replace(/\.jsonl$/, "")}.report.html`;
  const file = flags.output ?? ((await isBatch(path, store)) ? join(path, "report.html") : runReportPath);

  const outputStats = getStats(file);
  if (outputStats?.isDirectory() || /(^|\/)$/.test(file)) {
    throw new ConfigurationError(`-o takes the name of a file, such as ${join(file, "report.html")}`);
  }
  if (
    outputStats &&
    (/\.jsonl?$/i.test(file) || (outputStats.ino === sourceStats?.ino && outputStats.dev === sourceStats.dev))
  ) {
    throw new ConfigurationError(`The page would overwrite ${file}. Give -o a name that ends in .html.`);
  }

  const page = await renderReport(path, { store, signal });
  if (file === "-") return printStdout(page.trimEnd());
  await mkdir(dirname(file), { recursive: true });
  // Owner-only, because the report contains the checkpoints' content.
  await writeFile(file, page, { mode: 0o600 });
  printStdout(escapeControlCharacters(file));
}
