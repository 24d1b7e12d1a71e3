import { type ErrorRecord, getErrorMessage } from "./errors.ts";
import { listEnvSecrets, redactSecrets } from "./redact.ts";

/** Journals and batch results store the record, so its message is redacted. */
export function toErrorRecord(error: unknown): ErrorRecord {
  const { name = "Error", kind, status, reason } = (error instanceof Error ? error : {}) as Partial<ErrorRecord>;
  return {
    name,
    message: redactSecrets(getErrorMessage(error), listEnvSecrets()),
    ...(kind && { kind }),
    ...(status && { status }),
    ...(typeof reason === "string" && { reason }),
  };
}
