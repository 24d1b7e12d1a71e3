import { deleteStoredRun, listStoredRuns } from "../batch/output-directory/stored-runs.ts";
import { escapeControlCharacters } from "../core/text.ts";
import { createPostgresStore } from "../journal/postgres/index.ts";
import { printStderr, printStdout } from "./terminal.ts";

export async function printStoredRuns(connectionString: string): Promise<void> {
  await using store = createPostgresStore({ connectionString });
  for await (const { type, name } of listStoredRuns(store)) printStdout(`${type}\t${escapeControlCharacters(name)}`);
}

export async function deleteStoredRuns(connectionString: string, names: readonly string[]): Promise<void> {
  await using store = createPostgresStore({ connectionString });
  for (const name of names) {
    await deleteStoredRun(store, name);
    printStderr(`Deleted ${name}`);
  }
}
