import { checkValue } from "../../core/options.ts";
import type { JournalStore } from "../store.ts";

let fileOperations: Promise<typeof import("./operations.ts")> | undefined;

function loadOperations() {
  fileOperations ??= import("./operations.ts");
  return fileOperations;
}

/** A store in which each key is the relative path of one JSON Lines file under `directory`. */
export function createFileStore(directory: string): JournalStore {
  checkValue("directory", directory, "a directory path", typeof directory === "string" && directory !== "");
  const { resolve, join, isAbsolute, sep } = process.getBuiltinModule("node:path");
  const root = resolve(directory);

  // A key may come from a request, and must not name a file outside the store.
  function getPath(key: string): string {
    const isRelative =
      typeof key === "string" && !isAbsolute(key) && !key.replaceAll(sep, "/").split("/").includes("..");
    checkValue("key", key, 'a relative path without ".."', isRelative);
    return join(root, key);
  }

  return {
    directory: root,
    readJournal: async (key) => (await loadOperations()).readJournal(getPath(key)),
    openWriter: async (key, options) => (await loadOperations()).openWriter(getPath(key), options),
    renameKey: async (fromKey, toKey) => (await loadOperations()).renameJournal(getPath(fromKey), getPath(toKey)),
    deleteKey: async (key) => (await loadOperations()).deleteJournal(getPath(key)),
    async *listKeys(prefix = "") {
      getPath(prefix);
      yield* (await loadOperations()).listJournals(root, prefix);
    },
  };
}
