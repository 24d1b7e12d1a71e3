import { asCount, asObject, asString } from "../../core/coerce-json.ts";
import { type BatchApi, parseRequestIndex, wrapBodies } from "./batch-api.ts";
import { JobList } from "./job-list.ts";
import type { BatchTransport } from "./transport.ts";

export function createAnthropicBatchApi(transport: BatchTransport): BatchApi {
  const jobsPath = `${transport.requestPath}/batches`;
  const jobList = new JobList(transport, jobsPath, "after_id");
  const getJobPath = (id: string) => `${jobsPath}/${encodeURIComponent(id)}`;

  async function hasToken(id: string, token: string): Promise<boolean> {
    let isMatch = false;
    await transport.readJsonLines(`${getJobPath(id)}/results`, (line) => {
      isMatch ||= parseRequestIndex(token, asString(line.custom_id)) !== undefined;
    });
    return isMatch;
  }

  return {
    maxRequestCount: 100_000,
    maxJobBytes: 256_000_000,

    async prepareJob(token, bodies) {
      const requests = wrapBodies(token, bodies, ",", (id) => `{"custom_id":"${id}","params":`);
      const body = [Buffer.from('{"requests":['), ...requests, Buffer.from("]}")];
      return {
        precedingJob: await jobList.getNewestJob(),
        createJob: async () => transport.requireString((await transport.postBody(jobsPath, body)).id, "id"),
      };
    },

    // A job has no label. Only the request ids in its results identify it, so each job of the same size must end first.
    async findJob({ token, requestCount, precedingJob }, excludedIds) {
      let hasRunningCandidate = false;
      for await (const job of jobList.listJobsAfter(precedingJob)) {
        const counts = Object.values(asObject(job.request_counts)).map(asCount);
        if (excludedIds.has(job.id) || counts.reduce((sum, count) => sum + count, 0) !== requestCount) continue;
        if (job.processing_status !== "ended") hasRunningCandidate = true;
        else if (!job.archived_at && (await hasToken(job.id, token))) return { status: "found", id: job.id };
        else excludedIds.add(job.id);
      }
      return { status: hasRunningCandidate ? "undecided" : "absent" };
    },

    async pollJob(id, _token, onResult) {
      const job = await transport.getJson(getJobPath(id));
      if (transport.requireString(job.processing_status, "processing_status") !== "ended") return { status: "running" };
      if (job.archived_at) return { status: "ended" };
      // The path is built here, so that a `results_url` on another origin cannot receive the key.
      await transport.readJsonLines(`${getJobPath(id)}/results`, (line) => {
        const { type, message, error } = asObject(line.result);
        if (type !== "succeeded" && type !== "errored") return;
        // An error has no HTTP status here. The decoder classifies it by its type.
        onResult(asString(line.custom_id), { status: 200, body: type === "succeeded" ? message : error });
      });
      return { status: "ended" };
    },
  };
}
