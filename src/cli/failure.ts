import { AgentIncompleteError, AgentTimeoutError, AgentWaitError } from "../agent/errors.ts";
import { ConfigurationError, ProviderError } from "../core/errors.ts";
import { DocumentError } from "../documents/document-error.ts";
import { CheckpointError } from "../journal/errors.ts";
import { formatErrorWithHint } from "./error-hints.ts";
import { printStderr } from "./terminal.ts";

export const EXIT_CODES = {
  ok: 0,
  failed: 1,
  usageError: 2,
  awaitingApproval: 3,
  costCap: 4,
  SIGINT: 130,
  SIGTERM: 143,
} as const;

const EXPECTED_ERRORS = [
  ConfigurationError,
  DocumentError,
  ProviderError,
  AgentIncompleteError,
  AgentTimeoutError,
  AgentWaitError,
];

/** Prints `error` and returns the exit code. Only an unexpected error is printed with its stack trace. */
export function reportFailure(error: unknown): number {
  const isExpected =
    !(error instanceof Error) ||
    "syscall" in error ||
    EXPECTED_ERRORS.some((errorClass) => error instanceof errorClass);
  printStderr(`anyharness: ${isExpected ? formatErrorWithHint(error) : (error.stack ?? error.message)}`);
  if (error instanceof AgentIncompleteError && error.reason === "maxCostUsd") return EXIT_CODES.costCap;
  const isRuntimeFailure =
    error instanceof CheckpointError && (error.reason === "lease_lost" || error.cause !== undefined);
  return error instanceof ConfigurationError && !isRuntimeFailure ? EXIT_CODES.usageError : EXIT_CODES.failed;
}

/** For an uncaught error that belongs to no item, after which the state of the process is unknown. */
export function exitWithFailure(error: unknown): never {
  process.exit(reportFailure(error));
}
