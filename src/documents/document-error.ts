import { brandErrorClass } from "../core/error-brand.ts";
import { getErrorMessage } from "../core/errors.ts";

export type DocumentErrorReason = "encrypted" | "corrupt" | "too_large" | "unsupported";

/** A file whose content cannot be converted to text. Switch on `reason`. */
export class DocumentError extends Error {
  override name = "DocumentError";
  readonly reason: DocumentErrorReason;

  constructor(reason: DocumentErrorReason, message: string, options?: ErrorOptions) {
    super(message, options);
    this.reason = reason;
  }
}
brandErrorClass(DocumentError, "DocumentError");

/** Adds `fileName` to the message. Any error other than a `DocumentError` is a parser's, and means `corrupt`. */
export function toDocumentError(error: unknown, fileName: string): DocumentError {
  if (error instanceof DocumentError) {
    return new DocumentError(error.reason, `Cannot read ${fileName}: ${error.message}`, { cause: error.cause });
  }
  const message = `Cannot read ${fileName}: the file is corrupt (${getErrorMessage(error)})`;
  return new DocumentError("corrupt", message, { cause: error });
}
