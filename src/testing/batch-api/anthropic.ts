import { parseJson } from "../../core/json.ts";
import { requireObject, requireObjectArray, requireString } from "../wires/fields.ts";
import { MockApiError, type MutableJsonObject } from "../wires/wire.ts";
import type { BatchRequest, BatchResponse, JobDefinition, MockJob } from "./job.ts";
import {
  type BatchCall,
  checkRequestIds,
  createCancelHandler,
  formatJobList,
  formatJsonLines,
  type MockBatchProtocol,
  requireJob,
} from "./protocol.ts";

const MAX_REQUEST_COUNT = 100_000;
const COMPLETION_WINDOW_MS = 24 * 3_600_000;

export const anthropicBatchProtocol: MockBatchProtocol = {
  api: "anthropic",
  wire: "anthropic",
  formatJob,
  routes: [
    { pattern: /^POST .*\/messages\/batches$/, parseCreateCall },
    { pattern: /^GET .*\/messages\/batches$/, handleCall: (call) => formatJobList(call, "after_id", formatJob) },
    { pattern: /^GET .*\/messages\/batches\/(\w+)$/, handleCall: (call) => formatJob(requireJob(call), call.url) },
    { pattern: /^GET .*\/messages\/batches\/(\w+)\/results$/, handleCall: (call) => formatResults(requireJob(call)) },
    { pattern: /^POST .*\/messages\/batches\/(\w+)\/cancel$/, handleCall: createCancelHandler(formatJob) },
  ],
};

function parseCreateCall({ body: json, vendor, headers }: BatchCall): JobDefinition {
  const entries = requireObjectArray(requireObject(parseJson(json), "The request's JSON body").requests, "requests");
  const requests = entries.map((entry): BatchRequest => {
    const id = requireString(entry.custom_id, "custom_id");
    if (!/^[\w-]{1,64}$/.test(id)) throw new MockApiError(`custom_id ${id} should match ^[a-zA-Z0-9_-]{1,64}$`);
    const body = requireObject(entry.params, "params");
    const model = requireString(body.model, "model");
    return { id, wire: "anthropic", vendor, model, stream: body.stream === true, headers, body };
  });
  const definition = { api: "anthropic", requests, fields: {} } as const;
  checkRequestIds(definition, MAX_REQUEST_COUNT);
  return definition;
}

function formatResult(job: MockJob, response: BatchResponse | undefined) {
  if (!response) return { type: job.status === "cancelled" ? "canceled" : "expired" } as const;
  if (response.status === 200) return { type: "succeeded", message: response.body } as const;
  return { type: "errored", error: response.body } as const;
}

function formatResults(job: MockJob): string {
  if (job.status === "running") throw new MockApiError(`The batch ${job.id} has not ended`);
  const results = job.listResults();
  return formatJsonLines(
    results.map(({ request, response }) => ({ custom_id: request.id, result: formatResult(job, response) })),
  );
}

function formatJob(job: MockJob, url: URL): MutableJsonObject {
  const isRunning = job.status === "running";
  const counts = { processing: 0, succeeded: 0, errored: 0, canceled: 0, expired: 0 };
  for (const { response } of job.listResults()) counts[isRunning ? "processing" : formatResult(job, response).type]++;
  const collectionUrl = url.origin + url.pathname.replace(/(?<=\/batches)\/.*/, "");
  return {
    id: job.id,
    type: "message_batch",
    processing_status: isRunning ? "in_progress" : "ended",
    request_counts: counts,
    created_at: job.createdAt.toISOString(),
    expires_at: new Date(job.createdAt.getTime() + COMPLETION_WINDOW_MS).toISOString(),
    results_url: isRunning ? null : `${collectionUrl}/${job.id}/results`,
  };
}
