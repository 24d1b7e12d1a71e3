import { ConfigurationError, getErrorMessage, tryOrUndefined } from "../core/errors.ts";
import type { Session } from "./session.ts";
import { parseSession, serializeSession } from "./session-format.ts";
import { type RevisionKeys, recordLoad, recordRevision, resolveBaseDigest, wasLoaded } from "./session-revisions.ts";

/** The last queued operation on each absolute path. These promises never reject. */
const queueTails = new Map<string, Promise<unknown>>();

/**
 * Saves a result's transcript and state. The file is replaced atomically, and overlapping calls apply in call order.
 * Throws `ConfigurationError` if the session continues one loaded from `path` and the file has changed since.
 */
export async function saveSession(path: string, session: Session<object>): Promise<void> {
  // `session` is read before the first await, since the caller may mutate it afterwards.
  const text = serializeSession(session);
  const keys: RevisionKeys = [session.messages, ...session.messages];
  const absolutePath = process.getBuiltinModule("node:path").resolve(path);

  await enqueueOperation(absolutePath, async () => {
    const { replaceFile } = await import("../files/replace-file.ts");
    const { computeRevisionDigest, readOptionalFile, replaceUnchangedFile } = await import(
      "../files/revisioned-file.ts"
    );
    let baseDigest = resolveBaseDigest(absolutePath, keys);
    // A deep copy of a loaded session has no revision, so its messages are compared with the file's.
    const savedBytes = baseDigest === undefined && wasLoaded(absolutePath) && (await readOptionalFile(absolutePath));
    if (savedBytes && haveDiverged(savedBytes, Buffer.from(text), path)) throw createConflictError(path);
    if (savedBytes) baseDigest = computeRevisionDigest(savedBytes);
    if (baseDigest === undefined) await replaceFile(absolutePath, text);
    else if ((await replaceUnchangedFile(absolutePath, text, baseDigest)) === "conflict") {
      throw createConflictError(path);
    }
    if (baseDigest !== undefined) recordRevision(absolutePath, computeRevisionDigest(text), keys);
  });
}

/** True if two serialized sessions share a reply, and each continues from there with other messages. */
function haveDiverged(savedBytes: Buffer, newBytes: Buffer, path: string): boolean {
  const savedMessages = tryOrUndefined(() => parseSession(savedBytes, path).messages) ?? [];
  const newMessages = parseSession(newBytes, path).messages.slice(0, savedMessages.length);
  const { isDeepStrictEqual } = process.getBuiltinModule("node:util");
  const forkIndex = newMessages.findIndex((message, index) => !isDeepStrictEqual(message, savedMessages[index]));
  return forkIndex > 0 && newMessages.slice(0, forkIndex).some(({ role }) => role === "assistant");
}

function createConflictError(path: string): ConfigurationError {
  return new ConfigurationError(
    `${path} has changed since this session was loaded, and saving would discard that change. ` +
      "Load the session again, or save to another path.",
  );
}

/** Loads a file written by `saveSession`, for the `from` option. A missing file is an empty session. */
export async function loadSession<State = Record<string, unknown>>(path: string): Promise<Session<State>> {
  const absolutePath = process.getBuiltinModule("node:path").resolve(path);
  return enqueueOperation(absolutePath, async () => {
    const { computeRevisionDigest, readOptionalFile } = await import("../files/revisioned-file.ts");
    const bytes = await readOptionalFile(absolutePath).catch((cause) => {
      throw new ConfigurationError(`Cannot read the session ${path}: ${getErrorMessage(cause)}`, { cause });
    });
    const session = bytes ? parseSession<State>(bytes, path) : { messages: [] };
    recordLoad(absolutePath, bytes ? computeRevisionDigest(bytes) : null, session.messages);
    return session;
  });
}

function enqueueOperation<T>(path: string, operation: () => Promise<T>): Promise<T> {
  const result = (queueTails.get(path) ?? Promise.resolve()).then(operation);
  const tail = Promise.allSettled([result]).then(() => {
    if (queueTails.get(path) === tail) queueTails.delete(path);
  });
  queueTails.set(path, tail);
  return result;
}
