// Tracks which revision of a file a session descends from. A run's result is a new object, but it shares its earlier
// message objects with the session that it continued, so revisions are attached to those.

/** `digest` is null for a file that did not exist. A later revision has a higher `sequenceNumber`. */
type Revision = { path: string; digest: string | null; sequenceNumber: number };

/** The `messages` array of a session, followed by its elements. */
export type RevisionKeys = readonly [messages: object, ...elements: object[]];

const MAX_TRACKED_PATHS = 10_000;

const revisions = new WeakMap<object, Revision[]>();
/** An empty session has no message to carry its revision, so these loads are counted by path until they are saved. */
const emptyLoads = new Map<string, { digest: string | null; count: number }>();
const loadedPaths = new Set<string>();
let lastSequenceNumber = 0;

export const wasLoaded = (path: string) => loadedPaths.has(path);

export function recordLoad(path: string, digest: string | null, messages: readonly object[]): void {
  recordRevision(path, digest, [messages, ...messages]);
  loadedPaths.delete(path);
  loadedPaths.add(path);
  evictOldestPath(loadedPaths);
  if (messages.length > 0) return;
  const previousLoad = emptyLoads.get(path);
  emptyLoads.set(path, { digest, count: previousLoad?.digest === digest ? previousLoad.count + 1 : 1 });
  evictOldestPath(emptyLoads);
}

function evictOldestPath(paths: Set<string> | Map<string, unknown>): void {
  const [oldestPath = ""] = paths.keys();
  if (paths.size > MAX_TRACKED_PATHS) paths.delete(oldestPath);
}

/** Earlier messages keep their revision, because another run may have continued from them. */
export function recordRevision(path: string, digest: string | null, keys: RevisionKeys): void {
  const revision = { path, digest, sequenceNumber: ++lastSequenceNumber };
  for (const [index, key] of keys.entries()) {
    if (index > 0 && index < keys.length - 1 && getRevision(key, path)) continue;
    const otherRevisions = revisions.get(key)?.filter((otherRevision) => otherRevision.path !== path) ?? [];
    revisions.set(key, [...otherRevisions, revision]);
  }
}

/** The digest that `path` had when the session was last loaded or saved. Undefined for an unrelated session. */
export function resolveBaseDigest(path: string, keys: RevisionKeys): string | null | undefined {
  let latestRevision: Revision | undefined;
  for (const key of keys) {
    const revision = getRevision(key, path);
    if (revision && revision.sequenceNumber > (latestRevision?.sequenceNumber ?? 0)) latestRevision = revision;
  }
  const emptyLoad = emptyLoads.get(path);
  const hasMessages = keys.length > 1;
  const continuesEmptyLoad = emptyLoad && (latestRevision ? latestRevision.digest === emptyLoad.digest : hasMessages);
  if (!continuesEmptyLoad) return latestRevision?.digest;

  if (--emptyLoad.count === 0) emptyLoads.delete(path);
  // Recorded now, so that repeating a rejected save is rejected too.
  recordRevision(path, emptyLoad.digest, keys);
  return emptyLoad.digest;
}

function getRevision(key: object, path: string): Revision | undefined {
  return revisions.get(key)?.find((revision) => revision.path === path);
}
