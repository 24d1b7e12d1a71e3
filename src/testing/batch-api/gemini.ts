import { parseJson } from "../../core/json.ts";
import { requireObject, requireObjectArray, requireString } from "../wires/fields.ts";
import { MockApiError, type MutableJsonObject } from "../wires/wire.ts";
import type { BatchRequest, BatchResponse, JobDefinition, MockJob } from "./job.ts";
import { type BatchCall, createCancelHandler, type MockBatchProtocol, requireJob, selectPage } from "./protocol.ts";

const MAX_INLINE_BYTES = 20_000_000;
const STATE_NAMES = { running: "RUNNING", completed: "SUCCEEDED" } as Record<string, string>;
/** An error inside an operation is a `google.rpc.Status`, whose code is the index of its name here. */
const RPC_CODE_NAMES =
  "OK CANCELLED UNKNOWN INVALID_ARGUMENT DEADLINE_EXCEEDED NOT_FOUND ALREADY_EXISTS PERMISSION_DENIED RESOURCE_EXHAUSTED FAILED_PRECONDITION ABORTED OUT_OF_RANGE UNIMPLEMENTED INTERNAL UNAVAILABLE".split(
    " ",
  );

/** Supports inline requests, and not input files. */
export const geminiBatchProtocol: MockBatchProtocol = {
  api: "gemini",
  wire: "gemini",
  formatJob,
  routes: [
    { pattern: /^POST .*\/models\/(.+):batchGenerateContent$/, parseCreateCall },
    { pattern: /^GET .*\/batches$/, handleCall: listJobs },
    { pattern: /^GET .*\/batches\/(\w+)$/, handleCall: (call) => formatJob(requireJob(call)) },
    { pattern: /^POST .*\/batches\/(\w+):cancel$/, handleCall: createCancelHandler(() => ({})) },
  ],
};

function parseCreateCall({ body: json, parameters, vendor, headers }: BatchCall): JobDefinition {
  if (Buffer.byteLength(json) > MAX_INLINE_BYTES) {
    throw new MockApiError(`Request payload size exceeds the limit: ${MAX_INLINE_BYTES} bytes.`);
  }
  const model = decodeURIComponent(parameters[0] ?? "");
  const batch = requireObject(requireObject(parseJson(json), "The request's JSON body").batch, "batch");
  const input = requireObject(requireObject(batch.inputConfig, "inputConfig").requests, "inputConfig.requests");
  const requests = requireObjectArray(input.requests, "requests").map(({ request, metadata }, index): BatchRequest => {
    const id = requireString(requireObject(metadata ?? {}, "metadata").key ?? String(index), "metadata.key");
    const body = requireObject(request, "request");
    return { id, metadata, wire: "gemini", vendor, model, stream: false, headers, body };
  });
  return { api: "gemini", requests, fields: { model: `models/${model}`, displayName: batch.displayName } };
}

function listJobs(call: BatchCall): MutableJsonObject {
  const { page, hasMore } = selectPage(call, "pageToken", "pageSize");
  if (page.length === 0) return {};
  return { operations: page.map(formatJob), nextPageToken: hasMore ? page.at(-1)?.id : undefined };
}

function formatResult(response: BatchResponse | undefined): MutableJsonObject {
  if (response?.status === 200) return { response: response.body };
  const timeoutError = { status: "DEADLINE_EXCEEDED", message: "The request timed out." };
  const { status, message, details } = requireObject(response?.body.error ?? timeoutError, "error");
  return { error: { code: RPC_CODE_NAMES.indexOf(String(status)), message, details } };
}

function formatJob({ id, status, fields, requests, responses, createdAt }: MockJob): MutableJsonObject {
  const name = `batches/${id}`;
  const formatEntry = ({ metadata }: BatchRequest, index: number) => ({ metadata, ...formatResult(responses[index]) });
  const output =
    status === "completed" ? { inlinedResponses: { inlinedResponses: requests.map(formatEntry) } } : undefined;
  const state = `BATCH_STATE_${STATE_NAMES[status] ?? status.toUpperCase()}`;
  return {
    name,
    metadata: { name, ...fields, state, createTime: createdAt.toISOString(), output },
    done: status === "running" ? undefined : true,
    response: output,
  };
}
