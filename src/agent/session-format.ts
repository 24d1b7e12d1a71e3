import { type Content, normalizeContent } from "../core/blocks.ts";
import { ConfigurationError, tryOrUndefined } from "../core/errors.ts";
import { isRecord, parseJson, toJson } from "../core/json.ts";
import type { Message } from "../core/messages.ts";
import type { Session } from "./session.ts";

const FORMAT = "anyharness-session";
/** Version 2 adds `origin` and `journal`. A reader of version 1 would drop a pending approval, so it must refuse it. */
const VERSION = 2;
/** The file is parsed as one string, and V8 limits a string to 512 MiB. */
const MAX_SESSION_BYTES = 500 * 2 ** 20;

/** Version 1 has no `origin`, and identifies the host's messages by these wordings. They must never change. */
const VERSION_1_MESSAGE_PATTERNS = [
  ["continue", /^Go on from where you stopped\.$/],
  ["nudge", /^The task is not finished: no call of /],
  ["turns_low", /^You have \d+ turns? left, counting this one\. /],
  ["turns_raised", /^The limit has been raised\. You now have /],
] as const;

export function serializeSession(session: Session<object> & { journal?: unknown }): string {
  const { state = {}, tasks, journal } = session;
  const messages = Array.isArray(session.messages)
    ? session.messages.map((message) => ({ ...message, content: normalizeContent(message?.content ?? "") }))
    : undefined;
  const fields = { state: toJson(state, "state"), tasks, journal };
  const issue = findValidationIssue({ messages, ...fields });
  if (issue || !messages) throw new ConfigurationError(`saveSession() needs the result of a run, but ${issue}`);

  // Each part is measured before the parts are joined, since an oversized string throws a RangeError.
  let byteCount = 0;
  function serializePart(value: object): string {
    const json = JSON.stringify(value);
    byteCount += Buffer.byteLength(json) + 1;
    if (byteCount > MAX_SESSION_BYTES) throw new ConfigurationError(describeSizeLimit("The session"));
    return json;
  }
  const header = serializePart({ format: FORMAT, version: VERSION, ...fields }).slice(0, -1);
  return `${header},"messages":[${messages.map(serializePart).join(",")}]}\n`;
}

export function parseSession<State>(bytes: Buffer, path: string): Session<State> {
  const text = tryOrUndefined(() => new TextDecoder("utf-8", { fatal: true }).decode(bytes));
  if (text === undefined && bytes.length > MAX_SESSION_BYTES) throw new ConfigurationError(describeSizeLimit(path));
  const savedSession = parseJson(text ?? "");
  if (!isRecord(savedSession) || savedSession.format !== FORMAT) {
    throw new ConfigurationError(`${path} is corrupt, or is not a saved session`);
  }
  if (savedSession.version !== 1 && savedSession.version !== VERSION) {
    throw new ConfigurationError(
      `${path} has session format ${savedSession.version}, and this release reads up to ${VERSION}. Upgrade anyharness.`,
    );
  }
  const issue = findValidationIssue(savedSession);
  if (issue) throw new ConfigurationError(`${path} is corrupt: ${issue}`);

  const { state, tasks, journal } = savedSession;
  const savedMessages = savedSession.messages as Message[];
  const messages = savedSession.version === 1 ? savedMessages.map(migrateVersion1Message) : savedMessages;
  const session = { messages, state, ...(tasks !== undefined && { tasks }), ...(journal !== undefined && { journal }) };
  return session as Session<State>;
}

function migrateVersion1Message(message: Message): Message {
  const { role, content } = message;
  if (role !== "user" || typeof content !== "string") return message;
  const [origin] = VERSION_1_MESSAGE_PATTERNS.find(([, pattern]) => pattern.test(content)) ?? [];
  return { ...message, ...(origin && { origin }) };
}

function describeSizeLimit(subject: string): string {
  return `${subject} exceeds the size limit of ${MAX_SESSION_BYTES / 2 ** 20} MiB. Remove old messages or images from it.`;
}

function findValidationIssue({
  messages,
  state,
  tasks = [],
  journal = [],
}: Record<string, unknown>): string | undefined {
  if (!Array.isArray(messages)) return "messages is not an array";
  if (!isRecord(state)) return "state is not an object";
  if (!Array.isArray(tasks) || !tasks.every((task) => typeof task?.id === "string")) {
    return "tasks is not an array of objects with an id";
  }
  if (!Array.isArray(journal) || !journal.every(isRecord)) return "journal is not an array of objects";
  const index = messages.findIndex((message) => !isMessage(message));
  return index < 0 ? undefined : `message ${index + 1} is malformed`;
}

function isMessage(value: unknown): boolean {
  if (!isRecord(value) || !isContent(value.content)) return false;
  if (value.role === "tool") return typeof value.callId === "string" && typeof value.name === "string";
  if (value.role !== "assistant") return value.role === "user" || value.role === "system";
  const { toolCalls = [] } = value;
  return (
    Array.isArray(toolCalls) && toolCalls.every((call) => typeof call?.id === "string" && isRecord(call.arguments))
  );
}

function isContent(value: unknown): value is Content {
  return typeof value === "string" || (Array.isArray(value) && value.every((block) => typeof block?.type === "string"));
}
