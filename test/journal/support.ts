import { configureLogging } from "anyharness";
import { createStubTool, getToolResults } from "../agent/support.ts";

configureLogging({ level: "silent" });

export const submitTool = createStubTool("submit", () => "accepted");

export const getResultContents = (result) => getToolResults(result).map(({ content }) => content);

/** Creates an in-memory checkpoint whose journal is a copy of `storedJournal`. */
export function createMemoryCheckpoint(storedJournal = undefined) {
  const checkpoint = { key: "run", storedJournal: structuredClone(storedJournal) };
  checkpoint.store = {
    readJournal: async () => structuredClone(checkpoint.storedJournal),
    async openWriter(_key, { task }) {
      checkpoint.storedJournal ??= { task, records: [] };
      return {
        journal: structuredClone(checkpoint.storedJournal),
        appendRecord: (record) => void checkpoint.storedJournal.records.push(JSON.parse(JSON.stringify(record))),
        flush: async () => {},
        close: async () => {},
      };
    },
  };
  return checkpoint;
}

/** Returns the checkpoint that a kill after `recordCount` records would leave. */
export const truncateCheckpoint = ({ storedJournal }, recordCount) =>
  createMemoryCheckpoint({ ...storedJournal, records: storedJournal.records.slice(0, recordCount) });
