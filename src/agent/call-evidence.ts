import { normalizeContent, Text, toBlocks } from "../core/blocks.ts";
import { listChangedPaths, refreshEvidence, toStoredEvidence } from "../journal/evidence.ts";
import type { ToolOutcome } from "../tools/outcome.ts";
import type { Evidence } from "../workspace/evidence.ts";
import { formatChangedPaths } from "./host-messages.ts";
import type { RunContext } from "./run-context.ts";

type CallEvidence = {
  /** The digests of what the call read. */
  evidence: Evidence[];
  /** The start of a call with effects. Changes since then are the run's own. */
  effectsSinceMs: number | undefined;
  /** The `file_path` of a `Write` or `Edit`, and otherwise empty. */
  editedPath: string;
};

/** Adds a finished call's evidence to `outcome`, and to its result a notice of the files that changed during the call. */
export async function addEvidence(
  outcome: ToolOutcome,
  { evidence, effectsSinceMs, editedPath }: CallEvidence,
  { journal, evidenceRoots, signal }: RunContext,
): Promise<void> {
  if (!evidenceRoots || !signal) return;
  const { root } = journal.state;
  const mayHaveWritten = effectsSinceMs !== undefined && root.evidence.size > 0;
  const replacements = mayHaveWritten ? await refreshEvidence(root, evidenceRoots, effectsSinceMs, signal) : [];
  const entries = [...evidence.map((entry) => toStoredEvidence(entry, evidenceRoots)), ...replacements];
  if (entries.length > 0) outcome.evidence = entries;
  if (replacements.length === 0 || outcome.accepted) return;

  // The call and another program are indistinguishable as writers, so the model is told of every change but its own edit.
  const changedPaths = await listChangedPaths(root, replacements);
  const otherPaths = changedPaths.filter((path) => !`/${editedPath}`.endsWith(`/${path}`));
  if (otherPaths.length === 0) return;
  const notice = Text(formatChangedPaths(otherPaths));
  outcome.result.content = normalizeContent([...toBlocks(outcome.result.content), notice]);
}
