export { CheckpointError, type CheckpointErrorReason } from "./errors.ts";
export type { ApprovalDecision, PendingApproval, RunEvent } from "./events.ts";
export { createFileStore } from "./file-store/index.ts";
export type {
  CheckpointLocation,
  JournalRecord,
  JournalStore,
  JournalWriter,
  OpenWriterOptions,
  StoredJournal,
  TaskFingerprint,
} from "./store.ts";
