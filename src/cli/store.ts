import type { JournalStore } from "../journal/store.ts";

/** The store for the value of `--store`. It connects on first use, and its connections end with the process. */
export async function openStore(connectionString: string | undefined): Promise<JournalStore | undefined> {
  if (connectionString === undefined) return undefined;
  const { createPostgresStore } = await import("../journal/postgres/index.ts");
  return createPostgresStore({ connectionString });
}
