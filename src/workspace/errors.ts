export type PathErrorCode = "outside" | "excluded" | "missing" | "unsupported" | "out_of_range";

/** A failure that is determined by the content of the workspace. Unlike the message, `code` contains no path. */
export class PathError extends Error {
  readonly code: PathErrorCode;

  constructor(code: PathErrorCode, message: string) {
    super(message);
    this.code = code;
  }
}

const getErrorCode = (error: unknown) => (error as NodeJS.ErrnoException | undefined)?.code ?? "";

export const isMissingError = (error: unknown) => ["ENOENT", "ENOTDIR"].includes(getErrorCode(error));

export const isPermissionError = (error: unknown) => ["EACCES", "EPERM"].includes(getErrorCode(error));

/** Starting a thread needs file descriptors too. */
export const isDescriptorLimitError = (error: unknown) =>
  ["EMFILE", "ENFILE", "ERR_WORKER_INIT_FAILED"].includes(getErrorCode(error));
