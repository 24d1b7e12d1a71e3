import type { IncomingMessage, ServerResponse } from "node:http";
import { checkKeys } from "../../core/options.ts";
import type { WireName } from "../../providers/vendors.ts";
import { checkKeyVendor, parseVendor } from "../routes.ts";
import { sendJson } from "../send.ts";
import { type ApiErrorKind, MockApiError } from "../wires/wire.ts";
import { anthropicBatchProtocol } from "./anthropic.ts";
import { geminiBatchProtocol } from "./gemini.ts";
import { MockJob, type RequestRunner, type ServerBatch } from "./job.ts";
import { createOpenAIBatchProtocol } from "./openai.ts";
import type { BatchCall, BatchRoute, MockBatchProtocol } from "./protocol.ts";

/** The server's handling of a create call. By default it responds, and then completes the job. */
export type BatchAction = {
  /** The job runs until `complete`, `expire` or `cancel` is called. */
  hold?: boolean;
  /** The job is created, and the connection is reset before the response. */
  loseResponse?: boolean;
  /** No job runs. `queue_full` is a job that fails after its creation on OpenAI, and a 429 on the other APIs. */
  fault?: ApiErrorKind | "connection" | "queue_full";
};

export type BatchHook = (batch: ServerBatch) => BatchAction | undefined | Promise<BatchAction | undefined>;

type MatchedRoute = { wire: WireName; vendor: string | undefined; respond(response: ServerResponse): Promise<void> };

/** The Batch APIs of the model server. */
export class BatchService {
  /** In the order of creation. */
  readonly jobs: MockJob[] = [];
  // OpenAI's patterns also match Anthropic's paths, so they come last.
  readonly #protocols = [anthropicBatchProtocol, createOpenAIBatchProtocol()];
  readonly #runRequest: RequestRunner;
  readonly #onBatch: BatchHook | undefined;

  constructor(runRequest: RequestRunner, onBatch: BatchHook | undefined) {
    this.#runRequest = runRequest;
    this.#onBatch = onBatch;
  }

  /** Returns undefined unless `request` is a call to a Batch API. */
  matchRoute({ method, url: target = "", headers }: IncomingMessage, body: string): MatchedRoute | undefined {
    const url = new URL(target, `http://${headers.host}`);
    const vendor = parseVendor(url.pathname);
    // On the bare URL, only the key header distinguishes Gemini's `/v1/batches` from OpenAI's.
    const isGemini = vendor === "gemini" || "x-goog-api-key" in headers;
    for (const protocol of isGemini ? [geminiBatchProtocol] : this.#protocols) {
      for (const route of protocol.routes) {
        const parameters = route.pattern.exec(`${method} ${url.pathname}`)?.slice(1);
        if (!parameters) continue;
        const jobs = this.jobs.filter(({ api }) => api === protocol.api).reverse();
        const call = { parameters, url, vendor, headers, body, jobs };
        return { wire: protocol.wire, vendor, respond: (response) => this.#respond(protocol, route, call, response) };
      }
    }
    return undefined;
  }

  async #respond(protocol: MockBatchProtocol, route: BatchRoute, call: BatchCall, response: ServerResponse) {
    checkKeyVendor(call.vendor, call.headers);
    if ("handleCall" in route) {
      const result = await route.handleCall(call);
      if (typeof result === "string") response.setHeader("content-type", "application/x-jsonl").end(result);
      else sendJson(response, 200, result);
      return;
    }

    const job = new MockJob(route.parseCreateCall(call), this.#runRequest);
    const action = (await this.#onBatch?.(job)) ?? {};
    checkKeys("The result of onBatch", action, ["hold", "loseResponse", "fault"]);
    const { hold, loseResponse, fault } = action;
    if (fault === "connection") return void response.destroy();
    if (fault && !(fault === "queue_full" && job.api === "openai")) {
      throw new MockApiError("onBatch rejected the batch", {
        kind: fault === "queue_full" ? "rate_limit" : fault,
        message: undefined,
      });
    }

    this.jobs.push(job);
    if (loseResponse) response.destroy();
    else sendJson(response, 200, protocol.formatJob(job, call.url));
    if (fault) await job.endJob("queue_full", 0);
    else if (!hold) await job.complete();
  }
}
