import type { IncomingHttpHeaders } from "node:http";
import type { FinishReason } from "../../core/completion.ts";
import type { ErrorKind } from "../../core/errors.ts";
import type { WireName } from "../../providers/vendors.ts";
import type { ResolvedAnswer, ScriptRequest } from "../script.ts";

export type MutableJsonObject = Record<string, unknown>;

/** An HTTP request with its route and JSON body parsed. */
export type ParsedRequest = {
  wire: WireName;
  /** The vendor that the URL names. Undefined when the client was given the server's bare URL. */
  vendor: string | undefined;
  model: string;
  stream: boolean;
  /** Absent on the standard tier. */
  tier?: "flex" | "batch";
  headers: IncomingHttpHeaders;
  body: MutableJsonObject;
};

/** An answer with two more finish reasons: `malformed`, and `interrupted` for a stream that stops after the text. */
export type MockResponse = Omit<ResolvedAnswer, "finishReason"> & {
  finishReason: FinishReason | "malformed" | "interrupted";
};

/** The error kinds that vendors report in a response body. */
export type ApiErrorKind = Exclude<ErrorKind, "connection" | "protocol"> | "no_capacity";

export type ApiErrorSpec = {
  kind: ApiErrorKind;
  /** `message`, `status`, `code` and `param` override the vendor's defaults for `kind`. */
  message?: string;
  status?: number;
  code?: string;
  param?: string;
  retryAfterMs?: number;
};

/** A validated request, with builders for its unstreamed and streamed response. */
export type AcceptedRequest = {
  request: ScriptRequest;
  buildBody(answer: MockResponse): MutableJsonObject;
  /** Server-sent events, framed. */
  buildEvents(answer: MockResponse): Iterable<string>;
};

/** The server side of a protocol. It shares no code with the providers, so that each is an independent test of the other. */
export type MockProtocol = {
  /** Throws `MockApiError` for a request that the vendor would reject. */
  acceptRequest(parsedRequest: ParsedRequest): AcceptedRequest;
  buildError(spec: ApiErrorSpec, vendor: string | undefined): { status: number; body: MutableJsonObject };
  /** The error as a stream event, for use after status 200 has been sent. */
  buildErrorEvent(spec: ApiErrorSpec): string;
  /** Whether the protocol has a finish reason for a malformed tool call. Otherwise an error response is sent. */
  hasMalformedFinishReason: boolean;
};

export class MockApiError extends Error {
  override name = "MockApiError";
  readonly spec: ApiErrorSpec;

  constructor(message: string, details: Partial<ApiErrorSpec> = {}) {
    super(message);
    this.spec = { kind: "invalid_request", message, ...details };
  }
}

export const formatDataEvent = (data: unknown) => `data: ${JSON.stringify(data)}\n\n`;

export const formatNamedEvent = (type: string, fields: MutableJsonObject = {}) =>
  `event: ${type}\n${formatDataEvent({ type, ...fields })}`;
