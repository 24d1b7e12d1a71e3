import { asArray, asObject, asString, type JsonObject } from "../../core/coerce-json.ts";
import { type BatchApi, type BatchResult, wrapBodies } from "./batch-api.ts";
import type { BatchTransport } from "./transport.ts";

const END_STATE_PATTERN = /_(SUCCEEDED|FAILED|CANCELLED|EXPIRED)$/;
/** The HTTP status of each `google.rpc.Code`, which is its index. A cancelled request counts as a server error. */
const HTTP_STATUSES = [500, 500, 500, 400, 504, 404, 409, 403, 429, 400, 409, 400, 501, 500, 503, 500, 401];

/** Requests and results are inline, so that a job needs no file. */
export function createGeminiBatchApi(transport: BatchTransport): BatchApi {
  const createPath = transport.requestPath.replace(/:generateContent$/, ":batchGenerateContent");
  const basePath = createPath.split("/").slice(0, -2).join("/");

  return {
    maxRequestCount: Infinity,
    maxJobBytes: 19_900_000,

    async prepareJob(token, bodies) {
      const requests = wrapBodies(token, bodies, ",", (id) => `{"metadata":{"key":"${id}"},"request":`);
      const bodyStart = `{"batch":{"displayName":"${token}","inputConfig":{"requests":{"requests":[`;
      const body = [Buffer.from(bodyStart), ...requests, Buffer.from("]}}}}")];
      return {
        createJob: async () => transport.requireString((await transport.postBody(createPath, body)).name, "name"),
      };
    },

    // The order of the list is not documented, so every page is searched.
    async findJob({ token }) {
      let pageToken: string | undefined;
      do {
        const page = await transport.getJson(`${basePath}/batches`, { pageToken });
        const jobs = asArray(page.operations).map(asObject);
        const job = jobs.find(({ metadata }) => asObject(metadata).displayName === token);
        if (job) return { status: "found", id: transport.requireString(job.name, "name") };
        pageToken = asString(page.nextPageToken);
      } while (pageToken);
      return { status: "absent" };
    },

    async pollJob(name, _token, onResult) {
      const job = await transport.getJson(`${basePath}/${name}`);
      const { state, output = job.response } = asObject(job.metadata);
      if (job.done !== true && !END_STATE_PATTERN.test(transport.requireString(state, "state"))) {
        return { status: "running" };
      }
      const entries = asArray(asObject(asObject(output).inlinedResponses).inlinedResponses).map(asObject);
      if (entries.length === 0 && asString(state).endsWith("_SUCCEEDED")) {
        // Reading this as expiry would pay for the requests again.
        throw transport.createError(`The batch job ${name} has succeeded, but has no results.`, { kind: "protocol" });
      }
      if (entries.length === 0 && asString(state).endsWith("_FAILED")) {
        const { status, body } = toErrorResult(asObject(job.error));
        if (status < 500) return { status: "rejected", error: transport.classifyError(status, body) };
      }
      for (const { metadata, response, error } of entries) {
        const result = response ? { status: 200, body: response } : toErrorResult(asObject(error));
        onResult(asString(asObject(metadata).key), result);
      }
      return { status: "ended" };
    },
  };
}

function toErrorResult(error: JsonObject): BatchResult {
  const code = Number(error.code);
  const status = code >= 400 && code < 600 ? code : (HTTP_STATUSES[code] ?? 500);
  return { status, body: { error: { ...error, code: status } } };
}
