import { readFileSync } from "node:fs";
import { parse } from "node:path";
import { raceWithAbort } from "../../core/async.ts";
import { ConfigurationError, getErrorMessage } from "../../core/errors.ts";
import { readEnvVariable } from "../../core/options.ts";
import { computeDigest } from "../../journal/fingerprint.ts";

/** The server and task queue that a batch shares with its workers. */
export type TemporalTarget = { address: string; namespace: string; apiKey: string | undefined; taskQueue: string };

/** The queue is named after the task file's content, so that no worker serves a batch with another task, or an old one. */
export function resolveTemporalTarget(taskFile: string, address: string): TemporalTarget {
  if (!/^(\[[\da-f:]+\]|[\w.-]+)(:\d+)?$/i.test(address)) {
    throw new ConfigurationError(
      `--temporal must be host:port, such as localhost:7233, received ${JSON.stringify(address)}`,
    );
  }
  const source = readFileSync(taskFile, "utf8").replaceAll("\r\n", "\n");
  return {
    address,
    namespace: readEnvVariable(process.env, "TEMPORAL_NAMESPACE") ?? "default",
    apiKey: readEnvVariable(process.env, "TEMPORAL_API_KEY"),
    taskQueue: `anyharness-${parse(taskFile).name}-${computeDigest(source).slice(0, 8)}`,
  };
}

/** Converts a rejection of `call` into a `ConfigurationError`. The SDK puts the gRPC error in `cause`. */
export function wrapTemporalError<T>({ address }: TemporalTarget, call: Promise<T>, signal?: AbortSignal): Promise<T> {
  const wrappedCall = call.catch((error) => {
    const reason = getErrorMessage(error?.cause ?? error).split("\n")[0];
    throw new ConfigurationError(`Temporal at ${address} cannot be used: ${reason}`, { cause: error });
  });
  return raceWithAbort(wrappedCall, signal);
}
