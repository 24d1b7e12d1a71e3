import type { RateLimitBucket, RateLimitStatus } from "../../core/completion.ts";
import type { TokenUsage } from "../../core/usage.ts";
import type { SentRequest } from "./rate-controller.ts";

type BucketName = keyof RateLimitStatus;

/** The weight of the latest response in the moving average of the cost of a request. */
const COST_SMOOTHING = 0.1;

/** A local copy of the vendor's token buckets, synchronized from the rate-limit headers of the latest request. */
export class HeaderBuckets {
  readonly #costs: Record<BucketName, number> = { requests: 1, tokens: 0, inputTokens: 0, outputTokens: 0 };
  #report: { request: SentRequest; status: RateLimitStatus } | undefined;
  #sentCount = 0;
  /** The rejected requests that were sent after the reported one. They consumed nothing. */
  #rejectedIndexes: number[] = [];

  recordSend(): void {
    this.#sentCount++;
  }

  recordRejection({ index }: SentRequest): void {
    if (this.#report && this.#getPendingCount() > 0 && index > this.#report.request.index) {
      this.#rejectedIndexes.push(index);
    }
  }

  recordHeaders(request: SentRequest, status: RateLimitStatus, usage?: TokenUsage): void {
    if (usage) {
      // Some vendors do not count cache reads. An underestimate is harmless: `RateController` handles the 429s.
      this.#updateCost("tokens", usage.totalTokens - usage.cachedTokens);
      this.#updateCost("inputTokens", usage.promptTokens - usage.cachedTokens);
      this.#updateCost("outputTokens", usage.completionTokens);
    }
    if (this.#report && request.index < this.#report.request.index) return;
    this.#report = { request, status };
    this.#rejectedIndexes = this.#rejectedIndexes.filter((index) => index > request.index);
  }

  /** The earliest time at which every bucket holds the cost of one more request. */
  getReadyAtMs(): number {
    if (!this.#report) return 0;
    const { request, status } = this.#report;
    const requestCount = this.#getPendingCount() + 1;
    const delays = Object.entries(status).map(([name, bucket]) =>
      computeRefillMs(bucket, requestCount * this.#costs[name as BucketName]),
    );
    return request.sentAtMs + Math.max(0, ...delays);
  }

  /** The number of requests that the reported `remaining` values do not include. */
  #getPendingCount(): number {
    return this.#sentCount - 1 - (this.#report?.request.index ?? 0) - this.#rejectedIndexes.length;
  }

  #updateCost(name: BucketName, tokenCount: number): void {
    const average = this.#costs[name] || tokenCount;
    this.#costs[name] = average + COST_SMOOTHING * (tokenCount - average);
  }
}

/** The time until `bucket` has supplied `cost`. A report says nothing about the time after `resetMs`. */
function computeRefillMs({ limit, remaining, resetMs = 0 }: RateLimitBucket, cost: number): number {
  const deficit = cost - remaining;
  if (deficit <= 0) return 0;
  const refillAmount = limit === undefined ? 0 : Math.max(limit - remaining, 0);
  return resetMs * Math.min(deficit / refillAmount, 1);
}
