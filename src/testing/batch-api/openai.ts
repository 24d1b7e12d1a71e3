import { parseJson } from "../../core/json.ts";
import { createPrefixedId } from "../tool-calls.ts";
import { requireObject, requireString } from "../wires/fields.ts";
import { MockApiError, type MutableJsonObject } from "../wires/wire.ts";
import type { BatchRequest, JobDefinition, MockJob } from "./job.ts";
import {
  type BatchCall,
  checkRequestIds,
  createCancelHandler,
  formatJobList,
  formatJsonLines,
  type MockBatchProtocol,
  requireJob,
} from "./protocol.ts";

const MAX_REQUEST_COUNT = 50_000;
const WIRES_BY_ENDPOINT = new Map<unknown, "responses" | "chat">([
  ["/v1/responses", "responses"],
  ["/v1/chat/completions", "chat"],
]);
const STATUS_NAMES = { running: "in_progress", queue_full: "failed" } as Record<string, string>;
const QUEUE_FULL_ERROR = { code: "token_limit_exceeded", message: "Enqueued token limit reached.", line: null };

export function createOpenAIBatchProtocol(): MockBatchProtocol {
  const inputFiles = new Map<string, string>();

  async function uploadFile({ body, headers }: BatchCall): Promise<MutableJsonObject> {
    const form = await new Response(body, { headers: { "content-type": String(headers["content-type"]) } }).formData();
    const file = form.get("file");
    if (!(file instanceof File) || form.get("purpose") !== "batch") {
      throw new MockApiError('The form must have a file, and "batch" as its purpose');
    }
    const id = createPrefixedId("file-");
    inputFiles.set(id, await file.text());
    return { id, object: "file", bytes: file.size, filename: file.name, purpose: "batch", status: "processed" };
  }

  function parseCreateCall(call: BatchCall): JobDefinition {
    const fields = requireObject(parseJson(call.body), "The request's JSON body");
    const content = inputFiles.get(requireString(fields.input_file_id, "input_file_id"));
    if (content === undefined) throw new MockApiError(`No file found with id ${fields.input_file_id}`);
    if (fields.completion_window !== "24h") throw new MockApiError('completion_window must be "24h"');
    const lines = content.split("\n").filter(Boolean);
    const requests = lines.map((line) => parseRequestLine(line, fields.endpoint, call));
    if (new Set(requests.map(({ model }) => model)).size > 1) throw new MockApiError("A batch must have one model");
    const definition = { api: "openai", requests, fields } as const;
    checkRequestIds(definition, MAX_REQUEST_COUNT);
    return definition;
  }

  return {
    api: "openai",
    wire: "responses",
    formatJob,
    routes: [
      { pattern: /^POST .*\/files$/, handleCall: uploadFile },
      {
        pattern: /^GET .*\/files\/file-(\w+)-(output|error)\/content$/,
        handleCall: (call) => formatJsonLines(listResultLines(requireJob(call), call.parameters[1] === "error")),
      },
      { pattern: /^POST .*\/batches$/, parseCreateCall },
      {
        pattern: /^GET .*\/batches$/,
        handleCall: (call) => ({ object: "list", ...formatJobList(call, "after", formatJob) }),
      },
      { pattern: /^GET .*\/batches\/(\w+)$/, handleCall: (call) => formatJob(requireJob(call)) },
      { pattern: /^POST .*\/batches\/(\w+)\/cancel$/, handleCall: createCancelHandler(formatJob) },
    ],
  };
}

function parseRequestLine(text: string, endpoint: unknown, { vendor, headers }: BatchCall): BatchRequest {
  const line = requireObject(parseJson(text), "A line of the input file");
  const wire = WIRES_BY_ENDPOINT.get(endpoint);
  if (!wire || line.url !== endpoint || line.method !== "POST") {
    throw new MockApiError(`Each line must be a POST to a supported endpoint, ${endpoint}; received ${line.url}`);
  }
  const body = requireObject(line.body, "body");
  const id = requireString(line.custom_id, "custom_id");
  return { id, wire, vendor, model: requireString(body.model, "model"), stream: body.stream === true, headers, body };
}

/** Successful requests are in the output file, and all others in the error file. */
function listResultLines(job: MockJob, isErrorFile: boolean): MutableJsonObject[] {
  if (job.status === "running" || job.status === "queue_full") return [];
  const code = job.status === "cancelled" ? "batch_cancelled" : "batch_expired";
  return job
    .listResults()
    .filter(({ response }) => (response?.status !== 200) === isErrorFile)
    .map(({ request, response }) => ({
      id: createPrefixedId("batch_req_"),
      custom_id: request.id,
      response: response
        ? { status_code: response.status, request_id: createPrefixedId("req_"), body: response.body }
        : null,
      error: response ? null : { code, message: "This request was not executed before the batch ended." },
    }));
}

function formatJob(job: MockJob): MutableJsonObject {
  const { id, status, fields, requests, responses, createdAt } = job;
  const hasFiles = status !== "running" && status !== "queue_full";
  const completedCount = responses.filter((response) => response?.status === 200).length;
  const failedCount = hasFiles ? requests.length - completedCount : 0;
  return {
    id,
    object: "batch",
    metadata: null,
    ...fields,
    status: STATUS_NAMES[status] ?? status,
    created_at: Math.floor(createdAt.getTime() / 1000),
    errors: status === "queue_full" ? { object: "list", data: [QUEUE_FULL_ERROR] } : null,
    output_file_id: completedCount > 0 ? `file-${id}-output` : null,
    error_file_id: failedCount > 0 ? `file-${id}-error` : null,
    request_counts: { total: requests.length, completed: completedCount, failed: failedCount },
  };
}
