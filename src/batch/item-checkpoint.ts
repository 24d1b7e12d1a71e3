import type { Prices } from "../agent/cost/prices.ts";
import { AgentApprovalError } from "../agent/errors.ts";
import { toErrorRecord } from "../core/error-record.ts";
import { redactSecrets } from "../core/redact.ts";
import { truncateText } from "../core/text.ts";
import { computeDigest } from "../journal/fingerprint.ts";
import { RunState, replayRecords } from "../journal/run-state.ts";
import type { JournalRecord, JournalStore, JournalWriter, StoredJournal } from "../journal/store.ts";
import type { AgentConfig } from "../run/candidate.ts";
import { inspectRun } from "../run/inspect-run.ts";
import type { AnyRunOptions, RunResult } from "../run/options.ts";
import type { Job } from "./engine.ts";
import { listVersion1Digests } from "./identity.ts";
import { summarizeItemCost } from "./item-cost.ts";
import { type ItemReads, mergeReads, type ReadTracker } from "./item-reads.ts";
import { bindStoredCopy } from "./item-workspace.ts";
import { getArchivePrefix, getCheckpointKey } from "./output-directory/layout.ts";
import type { ItemResult } from "./result.ts";

const ITEM_READ = "item_read";

/** `answer` is absent if the outdated run was unfinished. */
export type ItemInspection =
  | { status: "runnable" }
  | { status: "finished"; result: RunResult; state: RunState }
  | { status: "outdated"; reason: string; answer?: ItemResult & { status: "ok" } };

type ArchivedRun = { key: string; journal: StoredJournal; inspection: ItemInspection };

/** One item's checkpoint and its archived predecessors. The journal also records which fields the run has read. */
export class ItemCheckpoint {
  readonly #job: Job<unknown>;
  readonly #store: JournalStore;
  readonly #key: string;
  #tracker: ReadTracker<unknown> | undefined;
  /** The current journal as `hasJournal()` read it, until `inspectCheckpoint()` uses it. */
  #prefetchedJournal: StoredJournal | undefined;
  /** The current journal as `inspectCheckpoint()` last saw it. */
  #journal: StoredJournal | undefined;

  constructor(job: Job<unknown>) {
    this.#job = job;
    this.#store = job.location.store;
    this.#key = getCheckpointKey(job.id);
  }

  /** The reads of this pass and of the stored run. */
  get reads(): ItemReads {
    const trackedReads = this.#tracker ? [this.#tracker.reads] : [];
    return mergeReads([...trackedReads, ...extractReads(this.#journal)]);
  }

  /** The current journal as `inspectCheckpoint()` last saw it. */
  get journal(): StoredJournal | undefined {
    return this.#journal;
  }

  trackReads(tracker: ReadTracker<unknown>): void {
    this.#tracker = tracker;
  }

  async hasJournal(): Promise<boolean> {
    this.#prefetchedJournal = await this.#store.readJournal(this.#key);
    return this.#prefetchedJournal !== undefined;
  }

  async inspectCheckpoint(options: AnyRunOptions): Promise<ItemInspection> {
    this.#journal = this.#prefetchedJournal ?? (await this.#store.readJournal(this.#key));
    this.#prefetchedJournal = undefined;
    return this.#journal ? this.#inspectJournal(this.#journal, options) : { status: "runnable" };
  }

  async archiveCheckpoint(): Promise<void> {
    await this.#store.renameKey(this.#key, `${getArchivePrefix(this.#job.id)}${Date.now()}.jsonl`);
    this.#journal = undefined;
  }

  /** Makes the result of `findArchivedRun()` the current run. */
  async restoreArchivedRun(options: AnyRunOptions, requiresAnswer: boolean): Promise<ItemInspection | undefined> {
    const archivedRun = await this.findArchivedRun(options, requiresAnswer);
    if (!archivedRun) return undefined;
    await this.archiveCheckpoint();
    await this.#store.renameKey(archivedRun.key, this.#key);
    this.#journal = archivedRun.journal;
    return archivedRun.inspection;
  }

  /** Finds the newest archived run that is valid again, as after an undone edit. */
  async findArchivedRun(options: AnyRunOptions, requiresAnswer: boolean): Promise<ArchivedRun | undefined> {
    const keys: string[] = [];
    for await (const key of this.#store.listKeys(getArchivePrefix(this.#job.id))) keys.push(key);
    for (const key of keys.sort().reverse()) {
      // A corrupt archived checkpoint must not fail the item.
      const journal = await this.#store.readJournal(key).catch(() => undefined);
      const inspection = journal && (await this.#inspectJournal(journal, options));
      if (!inspection || inspection.status === "outdated") continue;
      if (!requiresAnswer || inspection.status === "finished") return { key, journal, inspection };
    }
    return undefined;
  }

  /** Returns `options` with this checkpoint. Call `inspectCheckpoint()` first. */
  bindOptions(options: AnyRunOptions): AnyRunOptions {
    const store: JournalStore = {
      ...this.#store,
      openWriter: async (key, writerOptions) => this.#addReadRecords(await this.#store.openWriter(key, writerOptions)),
    };
    return { ...options, version: this.#resolveVersion(this.#journal, options), checkpoint: { store, key: this.#key } };
  }

  async readState(): Promise<RunState> {
    return replayRecords((await this.#store.readJournal(this.#key))?.records ?? []);
  }

  /** Takes the run's progress from its journal, since not every error carries it. */
  async readRejection(error: unknown, hasRun = true, prices?: Prices): Promise<ItemResult> {
    const state = hasRun ? await this.readState().catch(() => new RunState()) : new RunState();
    const effectiveConfig = (state.config as AgentConfig | undefined) ?? null;
    const { id } = this.#job;
    const cost = await summarizeItemCost(state, prices);
    const fields = { error: redactSecrets(toErrorRecord(error)), effectiveConfig, ...state.getProgress(), ...cost };
    if (error instanceof AgentApprovalError)
      return { id, status: "awaiting_approval", pending: error.pending, ...fields };
    return { id, status: "failed", ...fields };
  }

  async #inspectJournal(journal: StoredJournal, options: AnyRunOptions): Promise<ItemInspection> {
    const changedReads = (await this.#tracker?.listChanges(mergeReads(extractReads(journal)))) ?? [];
    if (changedReads.length > 0)
      return this.#describeOutdated(journal, options, `${changedReads.join(" and ")} changed`);

    const runOptions = bindStoredCopy(this.#job, options, journal);
    if (!runOptions) return { status: "outdated", reason: "its copy of cwd is missing" };

    const store = { ...this.#store, readJournal: async () => journal };
    const version = this.#resolveVersion(journal, options);
    const inspection = await inspectRun({ ...runOptions, version, checkpoint: { store, key: this.#key } });
    switch (inspection.status) {
      case "finished":
        return { status: "finished", result: inspection.result, state: inspection.state };
      case "changed": {
        const isVersion1 = extractReads(journal).length === 0;
        const parts = (inspection.error.differences ?? []).map((part) =>
          isVersion1 && part === "version" ? "item or version" : part,
        );
        return this.#describeOutdated(journal, options, `${parts.join(" and ")} changed`);
      }
      case "stale": {
        const paths = truncateText(inspection.error.differences?.join(", ") ?? "", 200);
        return this.#describeOutdated(journal, options, paths ? `${paths} changed` : "the check rejects the answer");
      }
      default:
        return { status: "runnable" };
    }
  }

  async #describeOutdated(journal: StoredJournal, { prices }: AnyRunOptions, reason: string): Promise<ItemInspection> {
    const state = replayRecords(journal.records);
    const { accepted, config, turnCount: turns, usage } = state;
    if (!accepted) return { status: "outdated", reason };
    const effectiveConfig = config as AgentConfig;
    const answer = {
      id: this.#job.id,
      status: "ok",
      submitted: accepted.value,
      ...(state.workspace && {
        patch: (await import("../run/stored-workspace.ts")).findPatch(state.workspace, this.#store.directory),
      }),
      ...(accepted.quotes && { quotes: accepted.quotes }),
      effectiveConfig,
      turns,
      usage,
      ...(await summarizeItemCost(state, prices)),
    } as const;
    return { status: "outdated", reason, answer };
  }

  /** Layout version 1 combined the digest of the whole item with the task's `version`. */
  #resolveVersion(journal: StoredJournal | undefined, { version }: AnyRunOptions): AnyRunOptions["version"] {
    const versionText = String(version ?? "");
    const storedDigest = journal?.task.version;
    // An object is passed on, so that the run rejects it.
    if (!storedDigest || storedDigest === computeDigest(versionText) || typeof version === "object") return version;
    for (const content of listVersion1Digests(
      this.#tracker?.snapshot.item,
      Object.keys(this.#tracker?.reads.fields ?? {}),
    )) {
      const combinedVersion = JSON.stringify([content, versionText]);
      if (computeDigest(combinedVersion) === storedDigest) return combinedVersion;
    }
    return version;
  }

  /** Writes new reads before each record, so that no stored result depends on a read that is not stored. */
  #addReadRecords(writer: JournalWriter): JournalWriter {
    let hasRunRecords = writer.journal.records.length > 0;
    const appendRecord = (record: JournalRecord) => {
      // `run_started` stays the first record.
      const reads = hasRunRecords ? this.#tracker?.takeUpdate() : undefined;
      if (reads) writer.appendRecord({ type: ITEM_READ, ...reads });
      writer.appendRecord(record);
      hasRunRecords = true;
    };
    return { journal: writer.journal, appendRecord, flush: () => writer.flush(), close: () => writer.close() };
  }
}

function extractReads(journal: StoredJournal | undefined): ItemReads[] {
  return (journal?.records ?? []).filter((record): record is JournalRecord & ItemReads => record.type === ITEM_READ);
}
