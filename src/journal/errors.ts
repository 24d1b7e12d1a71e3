import { brandErrorClass } from "../core/error-brand.ts";
import { ConfigurationError } from "../core/errors.ts";

export type CheckpointErrorReason =
  "other_task" | "stale" | "newer_format" | "damaged" | "in_use" | "lease_lost" | "io";

/** A checkpoint cannot be used, or can no longer be written. */
export class CheckpointError extends ConfigurationError {
  override name = "CheckpointError";
  readonly reason: CheckpointErrorReason;
  /** For `in_use`: a description of the process that holds the lease. */
  declare readonly holder?: string;
  /** For `other_task`: the parts of the task that differ. For `stale`: the paths whose content differs. */
  declare readonly differences?: readonly string[];

  constructor(
    reason: CheckpointErrorReason,
    message: string,
    { cause, ...details }: { cause?: unknown; holder?: string; differences?: readonly string[] } = {},
  ) {
    super(message, cause === undefined ? undefined : { cause });
    this.reason = reason;
    Object.assign(this, details);
  }
}
brandErrorClass(CheckpointError, "CheckpointError");
