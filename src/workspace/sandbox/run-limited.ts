import { MAX_TIMER_MS } from "../../core/async.ts";
import { formatDuration } from "../../core/text.ts";
import type { Sandbox, SandboxCommand } from "./sandbox.ts";

/** The length of the start, and of the end, that are kept of a long output. */
const RETAINED_BYTES = 15_000;
const MAX_OUTPUT_MIB = 256;

/** `failure` says why the command did not succeed. */
export type CommandResult = { output: string; failure?: string };

/** Runs one command within the limits on time and output. */
export async function runLimitedCommand(
  sandbox: Sandbox,
  request: Omit<SandboxCommand, "onOutput">,
  timeoutMs: number,
): Promise<CommandResult> {
  const output = new OutputBuffer();
  const limitController = new AbortController();
  const timer = setTimeout(
    () => limitController.abort(`Timed out after ${formatDuration(timeoutMs)}`),
    Math.min(timeoutMs, MAX_TIMER_MS),
  );
  const onOutput = (chunk: Uint8Array) => {
    output.append(chunk);
    if (output.byteCount > MAX_OUTPUT_MIB * 2 ** 20) limitController.abort(`Output exceeded ${MAX_OUTPUT_MIB} MiB`);
  };
  const signal = AbortSignal.any([request.signal, limitController.signal]);
  try {
    const { exitCode } = await sandbox.runCommand({ ...request, signal, onOutput });
    signal.throwIfAborted();
    return { output: output.toString(), failure: exitCode === 0 ? undefined : `Exit code ${exitCode}` };
  } catch (error) {
    request.signal.throwIfAborted();
    if (!limitController.signal.aborted) throw error;
    return { output: output.toString(), failure: `${limitController.signal.reason}, so the command was killed` };
  } finally {
    clearTimeout(timer);
  }
}

/** Keeps the start and the end of a stream in constant memory. */
class OutputBuffer {
  byteCount = 0;
  #head: Uint8Array = new Uint8Array();
  #tail: Uint8Array = new Uint8Array();

  append(chunk: Uint8Array): void {
    this.byteCount += chunk.length;
    const headCapacity = RETAINED_BYTES - this.#head.length;
    if (headCapacity > 0) this.#head = Buffer.concat([this.#head, chunk.subarray(0, headCapacity)]);
    this.#tail = Buffer.concat([this.#tail, chunk.subarray(headCapacity)]).subarray(-RETAINED_BYTES);
  }

  toString(): string {
    const omittedByteCount = this.byteCount - this.#head.length - this.#tail.length;
    const marker = Buffer.from(omittedByteCount > 0 ? `\n[… ${omittedByteCount} bytes omitted …]\n` : "");
    return Buffer.concat([this.#head, marker, this.#tail]).toString();
  }
}
