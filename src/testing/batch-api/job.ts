import { createPrefixedId } from "../tool-calls.ts";
import type { MutableJsonObject, ParsedRequest } from "../wires/wire.ts";

/** A job of a Batch API, with the methods that end it. Only the first such call has an effect. */
export interface ServerBatch {
  readonly id: string;
  readonly api: "openai" | "anthropic" | "gemini";
  /** The caller's id and the body of each request, in the order of submission. */
  readonly requests: readonly { id: string; body: MutableJsonObject }[];
  readonly status: "running" | "completed" | "expired" | "cancelled" | "queue_full";
  /** Runs the script for every request, and ends the job. */
  complete(): Promise<void>;
  /** Ends the job after its first `completedCount` requests. Gemini returns no results of an expired job. */
  expire(completedCount?: number): Promise<void>;
  cancel(): Promise<void>;
}

export type BatchRequest = ParsedRequest & { id: string; metadata?: unknown };

/** The response that the request would have received outside a batch. */
export type BatchResponse = { status: number; body: MutableJsonObject };

/** Resolves to undefined for a request that never ends. */
export type RequestRunner = (request: BatchRequest) => Promise<BatchResponse | undefined>;

export type JobDefinition = {
  api: ServerBatch["api"];
  requests: BatchRequest[];
  /** The fields of the create call that the job object repeats. */
  fields: MutableJsonObject;
};

const ID_PREFIXES = { openai: "batch_", anthropic: "msgbatch_", gemini: "" };

export class MockJob implements ServerBatch {
  readonly id: string;
  readonly api: ServerBatch["api"];
  readonly requests: BatchRequest[];
  readonly fields: MutableJsonObject;
  readonly createdAt = new Date();
  status: ServerBatch["status"] = "running";
  /** By request index. Undefined for a request that did not run. */
  responses: (BatchResponse | undefined)[] = [];
  readonly #runRequest: RequestRunner;
  #endPromise: Promise<void> | undefined;

  constructor({ api, requests, fields }: JobDefinition, runRequest: RequestRunner) {
    this.id = createPrefixedId(ID_PREFIXES[api]);
    this.api = api;
    this.requests = requests;
    this.fields = fields;
    this.#runRequest = runRequest;
  }

  complete(): Promise<void> {
    return this.endJob("completed", this.requests.length);
  }

  expire(completedCount = 0): Promise<void> {
    return this.endJob("expired", this.api === "gemini" ? 0 : completedCount);
  }

  cancel(): Promise<void> {
    return this.endJob("cancelled", 0);
  }

  endJob(status: ServerBatch["status"], completedCount: number): Promise<void> {
    this.#endPromise ??= Promise.all(this.requests.slice(0, completedCount).map(this.#runRequest)).then((responses) => {
      this.responses = responses;
      this.status = status;
    });
    return this.#endPromise;
  }

  /** In reverse order, since a client must match results by id. */
  listResults(): { request: BatchRequest; response: BatchResponse | undefined }[] {
    return this.requests.map((request, index) => ({ request, response: this.responses[index] })).reverse();
  }
}
