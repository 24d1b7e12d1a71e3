import { asArray, asObject, asString, type JsonObject } from "../../core/coerce-json.ts";
import { type BatchApi, formatRequestId, type JobState, type ResultListener, wrapBodies } from "./batch-api.ts";
import { JobList } from "./job-list.ts";
import type { BatchTransport } from "./transport.ts";

const TOKEN_METADATA_KEY = "anyharness_job";
const END_STATUSES = ["completed", "failed", "expired", "cancelled"];
const UNEXECUTED_CODES = ["batch_expired", "batch_cancelled"];

export function createOpenAIBatchApi(transport: BatchTransport): BatchApi {
  const [, basePath = "", wirePath] = /^(.*)(\/responses|\/chat\/completions)$/.exec(transport.requestPath) ?? [];
  const endpoint = `/v1${wirePath}`;
  const jobsPath = `${basePath}/batches`;
  const jobList = new JobList(transport, jobsPath, "after");

  async function uploadRequests(token: string, bodies: readonly Buffer[]): Promise<string> {
    const formatPrefix = (id: string) => `{"custom_id":"${id}","method":"POST","url":"${endpoint}","body":`;
    // JSON has no raw line breaks, so the boundary cannot occur in the file.
    const boundary = `anyharness-${token}`;
    const formStart = [
      `--${boundary}\r\nContent-Disposition: form-data; name="purpose"\r\n\r\nbatch\r\n`,
      `--${boundary}\r\nContent-Disposition: form-data; name="file"; filename="${token}.jsonl"\r\n`,
      "Content-Type: application/jsonl\r\n\r\n",
    ].join("");
    const lines = wrapBodies(token, bodies, "\n", formatPrefix);
    const form = [Buffer.from(formStart), ...lines, Buffer.from(`\n\r\n--${boundary}--\r\n`)];
    const file = await transport.postBody(`${basePath}/files`, form, `multipart/form-data; boundary=${boundary}`);
    return transport.requireString(file.id, "file id");
  }

  /** A file that fails validation runs no request. An error with a line number is about that request alone. */
  function reportValidationErrors(errors: JsonObject[], token: string, onResult: ResultListener): JobState {
    const queueError = errors.find(({ code }) => code === "token_limit_exceeded");
    if (queueError) {
      return { status: "rejected", error: transport.createError(asString(queueError.message), { kind: "rate_limit" }) };
    }
    for (const error of errors) {
      if (typeof error.line !== "number") return { status: "rejected", error: transport.classifyError(400, { error }) };
      onResult(formatRequestId(token, error.line - 1), { status: 400, body: { error } });
    }
    return { status: "ended" };
  }

  return {
    maxRequestCount: 50_000,
    maxJobBytes: 200_000_000,

    async prepareJob(token, bodies) {
      const request = {
        input_file_id: await uploadRequests(token, bodies),
        endpoint,
        completion_window: "24h",
        metadata: { [TOKEN_METADATA_KEY]: token },
      };
      const body = [Buffer.from(JSON.stringify(request))];
      return {
        precedingJob: await jobList.getNewestJob(),
        createJob: async () => transport.requireString((await transport.postBody(jobsPath, body)).id, "id"),
      };
    },

    async findJob({ token, precedingJob }) {
      for await (const { id, metadata } of jobList.listJobsAfter(precedingJob)) {
        if (asObject(metadata)[TOKEN_METADATA_KEY] === token) return { status: "found", id };
      }
      return { status: "absent" };
    },

    async pollJob(id, token, onResult) {
      const job = await transport.getJson(`${jobsPath}/${encodeURIComponent(id)}`);
      if (!END_STATUSES.includes(transport.requireString(job.status, "status"))) return { status: "running" };
      const fileIds = [job.output_file_id, job.error_file_id].map(asString).filter(Boolean);
      if (job.status === "failed" && fileIds.length === 0) {
        return reportValidationErrors(asArray(asObject(job.errors).data).map(asObject), token, onResult);
      }
      for (const fileId of fileIds) {
        await transport.readJsonLines(`${basePath}/files/${encodeURIComponent(fileId)}/content`, (line) => {
          const { status_code: status, body } = asObject(line.response);
          if (UNEXECUTED_CODES.includes(asString(asObject(line.error).code))) return;
          const result = typeof status === "number" ? { status, body } : { status: 200, body: { error: line.error } };
          onResult(asString(line.custom_id), result);
        });
      }
      return { status: "ended" };
    },
  };
}
