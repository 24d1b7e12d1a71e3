import { getErrorMessage } from "../core/errors.ts";

export type HttpFailure = {
  kind: "connection" | "timeout" | "protocol";
  message: string;
  code?: string;
  /** No byte of the request reached the server. */
  unreachable?: boolean;
};

const CERTIFICATE_ERROR_CODES = /CERT|^UNABLE_TO_VERIFY/;
const UNREACHABLE_ERROR_CODES =
  /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|E(HOST|NET)UNREACH|EPROTO|ERR_SSL_WRONG_VERSION_NUMBER|ERR_PROXY_TUNNEL)$/;

/** Classifies an error from a socket or from `fetch`. `hasResponseStarted` is true once the headers have arrived. */
export function classifyConnectionError(error: unknown, address: string, hasResponseStarted: boolean): HttpFailure {
  // fetch wraps the system error, and a host with several addresses produces one error for each.
  const wrapper = error as { cause?: unknown; errors?: unknown[] } | undefined;
  const rootCause = wrapper?.cause ?? wrapper?.errors?.[0] ?? error;
  const code = String((rootCause as { code?: unknown } | undefined)?.code ?? "");
  const isCertificateError = CERTIFICATE_ERROR_CODES.test(code);
  const hint = isCertificateError ? " (To trust a private authority, set NODE_EXTRA_CA_CERTS.)" : "";
  return {
    // HPE_ codes come from the HTTP parser: the port serves another protocol.
    kind: !hasResponseStarted && code.startsWith("HPE_") ? "protocol" : "connection",
    message: `The connection to ${address} ${hasResponseStarted ? "was interrupted" : "failed"}: ${getErrorMessage(rootCause).trim()}${hint}`,
    code: code || undefined,
    unreachable: (!hasResponseStarted && (isCertificateError || UNREACHABLE_ERROR_CODES.test(code))) || undefined,
  };
}
