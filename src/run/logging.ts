import type { Logger, LogRecord, Sink } from "@logtape/logtape";
import { tryOrUndefined } from "../core/errors.ts";
import { checkChoice, checkKeys } from "../core/options.ts";
import { escapeControlCharacters } from "../core/text.ts";

const LEVELS = ["trace", "debug", "info", "warning", "error", "fatal", "silent"] as const;

type LogLevel = (typeof LEVELS)[number];

export type LoggingOptions = {
  /** The application's own LogTape categories, whose records are written to `stream` too. */
  categories?: readonly string[];
  /** Default: standard output. */
  stream?: { write(text: string): unknown };
  /** Default: `info`. */
  level?: LogLevel;
};

let loggingOptions: LoggingOptions | undefined;
let detachSinks = () => {};

/** Replaces any earlier call's settings. Sinks that the application has given LogTape itself are left in place. */
export function configureLogging(options: LoggingOptions = {}): void {
  checkKeys("configureLogging()", options, ["categories", "stream", "level"]);
  checkChoice("level", options.level, LEVELS);
  loggingOptions = options;
  detachSinks();
  // LogTape's `configure` would replace the application's own set-up, so the sink is added to each logger directly.
  const loggers = [...new Set(options.categories)]
    .filter((category) => category !== "anyharness")
    .map(getCategoryLogger);
  for (const { sinks } of loggers) sinks.push(writeRecord);
  detachSinks = () => {
    for (const { sinks } of loggers) if (sinks.includes(writeRecord)) sinks.splice(sinks.indexOf(writeRecord), 1);
  };
}

export const isLoggingSilent = () => loggingOptions?.level === "silent";

export type LineLevel = "info" | "warning" | "error";
type LineFilter = (line: { level: LineLevel; event: string }) => boolean;

let lineFilter: LineFilter | undefined;

/** Sets the command line's filter for log lines. `event` is the event's type, or `tool_slow`. */
export function setLogFilter(filter: LineFilter): void {
  lineFilter = filter;
}

/** A failed write would otherwise crash the process, as when the output is piped to `head` or a log's disk is full. */
const standardOutput = {
  write: (text: string) =>
    process.stdout.write(text, (error) => {
      if (error && process.stdout.listenerCount("error") === 0) process.stdout.once("error", () => {});
    }),
};

/** Gives a line to the application's LogTape sinks, and to our stream unless LogTape alone has been set up. */
export function publishLine(level: LineLevel, line: string, properties: { label?: string; event: string }): void {
  if (lineFilter && !lineFilter({ level, event: properties.event })) return;
  const logger = getRootLogger()?.getChild("anyharness");
  if (logger) {
    const hasSinks = logger.isEnabledFor("fatal");
    // As a value, or LogTape would read braces in the text as placeholders.
    if (hasSinks) logger[level]("{line}", { line, ...properties });
    if (!loggingOptions && (hasSinks || isLogTapeConfigured())) return;
  }
  writeLine(level, line);
}

function writeLine(level: LogLevel, text: string): void {
  const { stream = standardOutput, level: minLevel = "info" } = loggingOptions ?? {};
  if (LEVELS.indexOf(level) < LEVELS.indexOf(minLevel)) return;
  const result: unknown = stream.write(`== ${escapeControlCharacters(text)}\n`);
  // A `FileHandle` writes asynchronously. Its failure loses the line, as that of `standardOutput` does.
  if (result instanceof Promise) result.catch(() => {});
}

function writeRecord({ category, level, message }: LogRecord): void {
  const { inspect } = process.getBuiltinModule("node:util");
  const parts = message.map((part) => (typeof part === "string" ? part : inspect(part, { breakLength: Infinity })));
  writeLine(level, `${category.join(".")}: ${parts.join("")}`);
}

type LogTape = typeof import("@logtape/logtape");

/** Required rather than imported, since it loads slowly and most programs do not use it. */
function loadLogTape(): LogTape {
  return process.getBuiltinModule("node:module").createRequire(import.meta.url)("@logtape/logtape") as LogTape;
}

let inspectLogger: LogTape["inspectLogger"] | null | undefined;

/** False in an application's bundle, where the package cannot be required. */
function isLogTapeConfigured(): boolean {
  if (inspectLogger === undefined) inspectLogger = tryOrUndefined(loadLogTape)?.inspectLogger ?? null;
  return inspectLogger !== null && inspectLogger().source !== "unconfigured";
}

/** Undefined while the process has no logger. Every copy of LogTape, bundled or not, keeps it under this symbol. */
function getRootLogger(): Logger | undefined {
  return (globalThis as Record<symbol, Logger | undefined>)[Symbol.for("logtape.rootLogger")];
}

function getCategoryLogger(category: string) {
  return (getRootLogger()?.getChild(category) ?? loadLogTape().getLogger(category)) as Logger & { sinks: Sink[] };
}
