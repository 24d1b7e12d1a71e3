import type { IncomingHttpHeaders } from "node:http";
import type { WireName } from "../../providers/vendors.ts";
import { MockApiError, type MutableJsonObject } from "../wires/wire.ts";
import type { JobDefinition, MockJob } from "./job.ts";

export type BatchCall = {
  /** The groups of the route's pattern. */
  parameters: string[];
  url: URL;
  vendor: string | undefined;
  headers: IncomingHttpHeaders;
  body: string;
  /** The jobs of this API, newest first. */
  jobs: MockJob[];
};

/** A string is sent as JSON Lines. */
type CallResult = MutableJsonObject | string;

/** `pattern` matches the method, a space and the path. */
export type BatchRoute = { pattern: RegExp } & (
  | { handleCall(call: BatchCall): CallResult | Promise<CallResult> }
  | { parseCreateCall(call: BatchCall): JobDefinition }
);

/** The server side of one vendor's Batch API. */
export type MockBatchProtocol = {
  api: MockJob["api"];
  /** The wire whose error format this API uses. */
  wire: WireName;
  routes: BatchRoute[];
  formatJob(job: MockJob, url: URL): MutableJsonObject;
};

export function requireJob({ jobs, parameters: [id] }: BatchCall): MockJob {
  const job = jobs.find((candidate) => candidate.id === id);
  if (job) return job;
  throw new MockApiError(`No batch found with id ${id}`, { status: 404 });
}

export function checkRequestIds({ requests }: JobDefinition, maxRequestCount: number): void {
  if (requests.length === 0 || requests.length > maxRequestCount) {
    throw new MockApiError(`A batch must have 1 to ${maxRequestCount} requests, received ${requests.length}`);
  }
  if (new Set(requests.map(({ id }) => id)).size < requests.length) {
    throw new MockApiError("The custom_id of each request must be unique within a batch");
  }
}

const DEFAULT_PAGE_SIZE = 20;

/** The page of `jobs` that follows the job whose id is in the query parameter `cursorName`. */
export function selectPage({ jobs, url }: BatchCall, cursorName: string, sizeName: string) {
  const startIndex = jobs.findIndex(({ id }) => id === url.searchParams.get(cursorName)) + 1;
  const endIndex = startIndex + Number(url.searchParams.get(sizeName) ?? DEFAULT_PAGE_SIZE);
  return { page: jobs.slice(startIndex, endIndex), hasMore: endIndex < jobs.length };
}

/** A page in the list format that OpenAI and Anthropic share. */
export function formatJobList(call: BatchCall, cursorName: string, formatJob: MockBatchProtocol["formatJob"]) {
  const { page, hasMore } = selectPage(call, cursorName, "limit");
  const data = page.map((job) => formatJob(job, call.url));
  return { data, has_more: hasMore, first_id: page[0]?.id ?? null, last_id: page.at(-1)?.id ?? null };
}

export function createCancelHandler(formatJob: MockBatchProtocol["formatJob"]) {
  return async (call: BatchCall) => {
    const job = requireJob(call);
    await job.cancel();
    return formatJob(job, call.url);
  };
}

export const formatJsonLines = (values: unknown[]) => values.map((value) => `${JSON.stringify(value)}\n`).join("");
