export type { PostgresPool } from "./database.ts";
export { createPostgresStore, type PostgresStore, type PostgresStoreOptions } from "./store.ts";
