import { EXIT_CODES } from "./failure.ts";
import { printStderr } from "./terminal.ts";

/** Checkpoints are consistent after every write, so the process may exit after this timeout. */
const SHUTDOWN_TIMEOUT_MS = 1500;

class SignalError extends Error {
  override name = "AbortError";
  readonly exitCode: number;

  constructor(signal: "SIGINT" | "SIGTERM") {
    super(`Stopped by ${signal}`);
    this.exitCode = EXIT_CODES[signal];
  }
}

/** Aborts on SIGINT or SIGTERM, with a reason that has the `exitCode`. The process exits within `SHUTDOWN_TIMEOUT_MS`. */
export function createShutdownSignal(): AbortSignal {
  const controller = new AbortController();
  for (const name of ["SIGINT", "SIGTERM"] as const) {
    process.on(name, () => {
      // Under npm, one Ctrl-C arrives twice: from the terminal, and forwarded by npm.
      if (controller.signal.aborted) return;
      const reason = new SignalError(name);
      setTimeout(() => process.exit(reason.exitCode), SHUTDOWN_TIMEOUT_MS);
      controller.abort(reason);
      printStderr(`anyharness: ${reason.message}`);
    });
  }
  return controller.signal;
}
