import { styleText } from "node:util";
import { redactSecrets } from "../core/redact.ts";
import { escapeControlCharacters } from "../core/text.ts";

/** Escapes all control characters except line feeds. */
export const escapeLines = (text: string) => text.split("\n").map(escapeControlCharacters).join("\n");

/** Prints a diagnostic line, with control characters escaped and credentials redacted. */
export function printStderr(text: string): void {
  process.stderr.write(`${escapeLines(redactSecrets(text))}\n`);
}

/** Prints a result line. The caller must escape untrusted text. */
export function printStdout(text = ""): void {
  process.stdout.write(`${text}\n`);
}

/** `JSON.stringify` leaves some control characters unescaped. Escaping them preserves the parsed value. */
export function printJson(value: unknown): void {
  printStdout(escapeLines(JSON.stringify(value, null, 2)));
}

/** Applies `style` if `stream` is a colour terminal and NO_COLOR is unset. */
export function applyColor(
  style: Parameters<typeof styleText>[0],
  text: string,
  stream: NodeJS.WriteStream = process.stdout,
) {
  return stream.isTTY && stream.hasColors() ? styleText(style, text, { validateStream: false }) : text;
}

/** Ignores EPIPE, as when piping to `head`. Any other write error on standard output exits with code 1. */
export function handleStreamErrors(): void {
  process.stderr.on("error", () => {});
  process.stdout.on("error", (error: NodeJS.ErrnoException) => {
    if (error.code === "EPIPE") return;
    printStderr(`anyharness: The result could not be written: ${error.message}`);
    process.exit(1);
  });
}

/** Resolves when both streams have drained. Writes to a pipe are asynchronous. */
export async function flushStreams(): Promise<void> {
  for (const stream of [process.stdout, process.stderr]) await new Promise((resolve) => stream.write("", resolve));
  // A failed write reports its error after its callback.
  await new Promise(setImmediate);
}
