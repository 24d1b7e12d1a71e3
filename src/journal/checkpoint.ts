import { basename, dirname, resolve } from "node:path";
import { ConfigurationError } from "../core/errors.ts";
import { formatValue } from "../core/options.ts";
import { CheckpointError } from "./errors.ts";
import { createFileStore } from "./file-store/index.ts";
import type { CheckpointLocation, JournalStore } from "./store.ts";

export type ResolvedCheckpoint = {
  store: JournalStore;
  key: string;
  /** Names the checkpoint in errors. */
  name: string;
  /** The directory of a checkpoint that was given as a path. */
  directory?: string;
};

/** Makes a path absolute at once, since the process may change its working directory during the run. */
export function resolveCheckpoint(location: CheckpointLocation): ResolvedCheckpoint {
  if (typeof location === "string" && location !== "") {
    const path = resolve(location);
    const directory = dirname(path);
    return { store: createFileStore(directory), key: basename(path), name: path, directory };
  }
  const { store, key } = (location ?? {}) as Partial<ResolvedCheckpoint>;
  if (typeof store?.openWriter === "function" && typeof key === "string" && key !== "") {
    return { store, key, name: JSON.stringify(key), directory: store.directory };
  }
  throw new ConfigurationError(`checkpoint must be a file path or { store, key }, received ${formatValue(location)}`, {
    option: "checkpoint",
  });
}

export function createOtherTaskError({ name }: ResolvedCheckpoint, differences: readonly string[]): CheckpointError {
  const message = `The checkpoint ${name} belongs to another task, with a different ${differences.join(" and ")}. Use another checkpoint, or move this one away.`;
  return new CheckpointError("other_task", message, { differences });
}
