import { asObject, type JsonObject } from "../../core/coerce-json.ts";
import type { ListedJob } from "./batch-api.ts";
import type { BatchTransport } from "./transport.ts";

const PAGE_SIZE = "100";

/** The list of jobs at OpenAI or Anthropic, which is ordered newest first. */
export class JobList {
  readonly #transport: BatchTransport;
  readonly #path: string;
  readonly #cursorName: string;

  constructor(transport: BatchTransport, path: string, cursorName: string) {
    this.#transport = transport;
    this.#path = path;
    this.#cursorName = cursorName;
  }

  async getNewestJob(): Promise<ListedJob | undefined> {
    const [job] = (await this.#getPage({ limit: "1" })).jobs;
    return job && this.#toListedJob(job);
  }

  /** Compares times as well as ids, since `precedingJob` may have been deleted. */
  async *listJobsAfter(precedingJob: ListedJob | undefined): AsyncIterable<JsonObject & ListedJob> {
    let cursor: string | undefined;
    while (true) {
      const { jobs, hasMore } = await this.#getPage({ limit: PAGE_SIZE, [this.#cursorName]: cursor });
      for (const job of jobs) {
        const { id, createdAtMs } = this.#toListedJob(job);
        if (precedingJob && createdAtMs < precedingJob.createdAtMs) return;
        if (id !== precedingJob?.id) yield { ...job, id, createdAtMs };
        cursor = id;
      }
      if (!hasMore || jobs.length === 0) return;
    }
  }

  async #getPage(query: Record<string, string | undefined>): Promise<{ jobs: JsonObject[]; hasMore: boolean }> {
    const { data, has_more } = await this.#transport.getJson(this.#path, query);
    if (Array.isArray(data)) return { jobs: data.map(asObject), hasMore: has_more === true };
    // Reading this as an empty list would submit a job twice.
    throw this.#transport.createError("The list of batch jobs has no data. Check the base URL.", { kind: "protocol" });
  }

  #toListedJob({ id, created_at: createdAt }: JsonObject): ListedJob {
    const createdAtMs = typeof createdAt === "number" ? createdAt * 1000 : Date.parse(String(createdAt));
    return { id: this.#transport.requireString(id, "id"), createdAtMs };
  }
}
