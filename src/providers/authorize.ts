// Credentials that are obtained for each attempt: the result of an `apiKey` function, a cloud's token or a signature.
import { MAX_TIMER_MS } from "../core/async.ts";
import { asObject } from "../core/coerce-json.ts";
import { ConfigurationError, type ErrorKind, getErrorMessage, ProviderError } from "../core/errors.ts";
import { redactSecrets } from "../core/redact.ts";
import type { HttpRequest } from "../http/send.ts";
import type { CallController } from "./call-controller.ts";
import { truncateAtWord } from "./classify-error.ts";
import type { Endpoint } from "./endpoint.ts";

const NETWORK_ERROR =
  /\b(ECONN(REFUSED|RESET|ABORTED)|ENOTFOUND|EAI_AGAIN|ETIMEDOUT|EPIPE|E(HOST|NET)UNREACH|UND_ERR_\w+|TimeoutError)\b/;

type AuthorizeOptions = {
  endpoint: Endpoint;
  url: URL;
  vendor: string;
  timeoutMs: number;
  callController: CallController;
  buildKeyHeaders(apiKey: string): Record<string, string>;
};

/** Returns `request` with its credentials. Rejects when the call is cancelled, and after `timeoutMs`. */
export async function authorizeRequest<Request extends HttpRequest>(
  request: Request,
  options: AuthorizeOptions,
): Promise<Request> {
  const { vendor, timeoutMs, callController } = options;
  let timer: NodeJS.Timeout | undefined;
  const authorizationPromise = new Promise<Request>((resolve, reject) => {
    const message = `The credentials for ${vendor} were not obtained within ${timeoutMs} ms (timeoutMs).`;
    timer = setTimeout(
      () => reject(new ProviderError(message, { kind: "timeout", vendor })),
      Math.min(timeoutMs, MAX_TIMER_MS),
    );
    addCredentials(request, options).then(resolve, (error) => reject(toCredentialError(error, vendor)));
  });
  try {
    return await callController.waitFor(authorizationPromise);
  } finally {
    clearTimeout(timer);
  }
}

async function addCredentials<Request extends HttpRequest>(
  request: Request,
  options: AuthorizeOptions,
): Promise<Request> {
  const { getApiKey, getAuthHeaders, loadBodyConverter } = options.endpoint;
  const credentialHeaders = getApiKey
    ? options.buildKeyHeaders(await getApiKey())
    : await getAuthHeaders?.(request, options.url);
  return {
    ...request,
    privateHeaders: { ...credentialHeaders, ...request.privateHeaders },
    convertBody: await loadBodyConverter?.(),
  };
}

/** The original error is not the cause, because it may reference the token request and its secret. */
function toCredentialError(error: unknown, vendor: string): Error {
  if (error instanceof ConfigurationError || error instanceof ProviderError) return error;
  const reason = redactSecrets(truncateAtWord(getErrorMessage(error)));
  return new ProviderError(`The credentials for ${vendor} could not be obtained: ${reason}`, {
    kind: classifyCredentialError(error),
    vendor,
  });
}

/** An outage of the token service is retried. As `auth`, it would stop every run that uses the account. */
function classifyCredentialError(error: unknown): ErrorKind {
  const { name, code, cause, status, statusCode, $metadata } = asObject(error);
  const httpStatus = Number(status ?? statusCode ?? asObject($metadata).httpStatusCode);
  if (httpStatus === 429 || httpStatus >= 500) return "server";
  const errorText = [name, code, asObject(cause).code, getErrorMessage(error)].join(" ");
  return NETWORK_ERROR.test(errorText) ? "connection" : "auth";
}
