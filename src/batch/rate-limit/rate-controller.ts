/** Rates in this file are in requests per millisecond. */
const INITIAL_RATE = 25 / 1000;
/** Slow start adds this much for each request, so a saturated sender doubles its rate every 250 ms. */
const SLOW_START_INCREMENT = Math.LN2 / 250;
/** The drain phase sends `DRAIN_REQUEST_COUNT` requests at this fraction of the estimated bandwidth. */
const DRAIN_GAIN = 0.85;
const DRAIN_REQUEST_COUNT = 30;
/** The cubic probe doubles the rate after this many requests or, at a low rate, after this time. */
const PROBE_DOUBLING_COUNT = 160;
const PROBE_DOUBLING_MS = 120_000;
/** CUSUM parameters: the loss ratio that is tolerated above the random loss, and the alarm threshold in rejections. */
const LOSS_TOLERANCE = 0.05;
const ALARM_THRESHOLD = 4;
/** The threshold is doubled for this many first requests, since a bandwidth sample of only a few can be far too low. */
const WARM_UP_REQUEST_COUNT = 60;
/** Random loss makes the CUSUM vary, so the threshold grows by this multiple of the random loss ratio. */
const THRESHOLD_LOSS_FACTOR = 12;
/** A random loss ratio of at least this may be a limit that fell during the drain phase, which only an alarm corrects. */
const SUSPECT_RANDOM_LOSS = 0.35;
/** A higher loss ratio is always treated as congestion. */
const MAX_RANDOM_LOSS = 0.6;
/** A random loss ratio above this can hide a real limit, so it is measured again every `LOSS_SAMPLE_PERIOD` requests. */
const HIGH_RANDOM_LOSS = 0.2;
const LOSS_SAMPLE_PERIOD = 1200;
/** The random loss ratio is an estimate, so the tolerance grows by this multiple of its square root. */
const LOSS_ERROR_FACTOR = 0.25;
/** A drain phase that loses this much more than the random loss ratio shows that the congestion event was spurious. */
const SPURIOUS_LOSS_MARGIN = 0.1;
/** One congestion event lowers the estimate to no less than this fraction, because a pause distorts a sample. */
const MIN_DECREASE_FACTOR = 0.45;
const MIN_RATE = 1 / 60_000;
/** A bandwidth sample spans at least this many accepted requests, if the history has them. */
const MIN_SAMPLE_COUNT = 20;
const HISTORY_MS = 180_000;

/** `index` counts the requests that were sent before this one. */
export type SentRequest = { index: number; sentAtMs: number };

/** The cumulative counts at the send time of one request. */
type RequestSample = SentRequest & { acceptedCount: number; isCongested: boolean };

/**
 * Finds the request rate that a vendor allows from its 429s, as TCP Westwood does from packet loss: at each congestion
 * event the rate is set to the bandwidth that was delivered since the previous event, and then grows on a cubic curve.
 *
 * A congestion event is a CUSUM alarm on the loss ratio, so random 429s do not cause one. The random loss ratio is
 * measured in a short drain phase after each event, at a rate too low for a real limit to reject anything.
 *
 * Rejections arrive long before responses do, so a request counts as accepted until it is rejected.
 */
export class RateController {
  #phase: "slow-start" | "drain" | "probe" = "slow-start";
  #phaseStart: RequestSample = { index: 0, sentAtMs: 0, acceptedCount: 0, isCongested: false };
  #baseRate = INITIAL_RATE;
  /** False if the estimate was clamped or includes the vendor's burst allowance: it may then exceed the limit. */
  #isEstimateExact = false;
  #history: RequestSample[] = [];
  #sentCount = 0;
  #rejectedCount = 0;
  #lastSentAtMs = -Infinity;
  #lastRejectedIndex = -1;
  #consecutiveRejections = 0;
  #cusum = 0;
  /** The rejection at which `#cusum` last left zero: the estimated start of the congestion. */
  #changePoint = this.#phaseStart;
  #randomLoss = 0;

  /** The number of latest requests that were all rejected, or 0 if random loss explains that many. */
  get blockedCount(): number {
    return this.#consecutiveRejections * (1 - this.#toleratedLoss) >= ALARM_THRESHOLD ? this.#consecutiveRejections : 0;
  }

  get #toleratedLoss(): number {
    return this.#randomLoss + LOSS_TOLERANCE + LOSS_ERROR_FACTOR * Math.sqrt(this.#randomLoss);
  }

  get #alarmThreshold(): number {
    const baseThreshold = this.#sentCount < WARM_UP_REQUEST_COUNT ? 2 * ALARM_THRESHOLD : ALARM_THRESHOLD;
    return baseThreshold + (this.#randomLoss < SUSPECT_RANDOM_LOSS ? THRESHOLD_LOSS_FACTOR * this.#randomLoss : 0);
  }

  getRate(nowMs: number): number {
    const { index, sentAtMs } = this.#phaseStart;
    const requestCount = this.#sentCount - index;
    if (this.#phase === "slow-start") return this.#baseRate + requestCount * SLOW_START_INCREMENT;
    if (this.#phase === "drain") return this.#baseRate * DRAIN_GAIN;
    const progress = Math.max(requestCount / PROBE_DOUBLING_COUNT, (nowMs - sentAtMs) / PROBE_DOUBLING_MS);
    const growth = 2 ** (progress ** 3);
    return (this.#baseRate * growth) / (1 - this.#randomLoss);
  }

  /** Returns to slow start, and discards the bandwidth history. */
  restartSlowStart(nowMs: number): void {
    this.#baseRate = INITIAL_RATE;
    this.#phase = "slow-start";
    this.#phaseStart = this.#createSample({ index: this.#sentCount, sentAtMs: nowMs });
    this.#history = [{ ...this.#phaseStart }];
  }

  recordSend(nowMs: number): SentRequest {
    if (nowMs - this.#lastSentAtMs > HISTORY_MS) this.restartSlowStart(nowMs);
    this.#lastSentAtMs = nowMs;
    const request = { index: this.#sentCount++, sentAtMs: nowMs };
    const latestSample = this.#history.at(-1) as RequestSample;
    if (nowMs - latestSample.sentAtMs > HISTORY_MS) this.#history = [this.#createSample(request)];
    const { index, sentAtMs } = this.#phaseStart;
    const isDrained = request.index - index >= DRAIN_REQUEST_COUNT || nowMs - sentAtMs > PROBE_DOUBLING_MS;
    if (this.#phase === "drain" && isDrained) this.#finishDrain(this.#createSample(request));
    return request;
  }

  recordRejection(request: SentRequest, nowMs: number): void {
    const sample = { ...this.#createSample(request), isCongested: true };
    const distance = Math.max(request.index - this.#lastRejectedIndex, 0);
    this.#rejectedCount++;
    this.#lastRejectedIndex += distance;
    if (distance > 1) this.#consecutiveRejections = 0;
    if (distance > 0) this.#consecutiveRejections++;

    // A request that was sent before the phase began reports a congestion event that has been handled.
    if (request.index < this.#phaseStart.index) {
      this.#phaseStart.acceptedCount--;
      return;
    }
    // A phase in which nothing was accepted has no bandwidth to measure. The pacer pauses instead, and the phase restarts.
    if (this.blockedCount > 0 && sample.acceptedCount <= this.#phaseStart.acceptedCount) {
      this.#cusum = 0;
      this.#phaseStart = this.#createSample({ index: this.#sentCount, sentAtMs: nowMs });
      return;
    }
    this.#cusum = Math.max(this.#cusum - distance * this.#toleratedLoss, 0);
    if (this.#cusum === 0) this.#changePoint = sample;
    const isLossStale =
      this.#randomLoss > HIGH_RANDOM_LOSS && request.index - this.#phaseStart.index > LOSS_SAMPLE_PERIOD;
    if (this.#cusum++ <= this.#alarmThreshold && !isLossStale) return;
    this.#cusum = 0;
    const isRandom = this.#phase === "drain" && this.#isEstimateExact && this.blockedCount === 0;
    if (isRandom && this.#getDrainLoss(sample) <= MAX_RANDOM_LOSS) this.#finishDrain(sample);
    else this.#startDrain(sample, nowMs);
  }

  #startDrain(end: RequestSample, nowMs: number): void {
    const startIndex = this.#history.findLastIndex(
      (oldSample) => end.acceptedCount - oldSample.acceptedCount >= MIN_SAMPLE_COUNT,
    );
    this.#history = [...this.#history.slice(Math.max(startIndex, 0)), end];
    const start = this.#history[0] as RequestSample;
    // The average since the previous event is too low if the rate was below the limit for most of that time. The recent
    // sample is short, so it is rounded down by one request.
    const recentBandwidth = computeBandwidth(this.#changePoint, { ...end, acceptedCount: end.acceptedCount - 1 });
    const bandwidth = Math.max(computeBandwidth(start, end), recentBandwidth);
    const minRate = Math.max(this.#baseRate * MIN_DECREASE_FACTOR, MIN_RATE);
    this.#baseRate = Math.max(bandwidth, minRate);
    this.#isEstimateExact = bandwidth >= minRate && (start.isCongested || this.#phase === "drain");
    this.#phase = "drain";
    this.#phaseStart = this.#createSample({ index: this.#sentCount, sentAtMs: nowMs });
  }

  #finishDrain(end: RequestSample): void {
    const loss = Math.min(this.#getDrainLoss(end), MAX_RANDOM_LOSS);
    // Loss that persists below the bandwidth was not congestion, so the rate reduction is undone.
    const wasSpurious = this.#isEstimateExact && loss > this.#randomLoss + SPURIOUS_LOSS_MARGIN;
    if (this.#isEstimateExact) this.#randomLoss = wasSpurious || loss === 0 ? loss : (this.#randomLoss + loss) / 2;
    this.#phase = wasSpurious ? "slow-start" : "probe";
    this.#phaseStart = end;
  }

  #getDrainLoss(end: RequestSample): number {
    const start = this.#phaseStart;
    return Math.max(1 - (end.acceptedCount - start.acceptedCount) / Math.max(end.index - start.index, 1), 0);
  }

  #createSample({ index, sentAtMs }: SentRequest): RequestSample {
    return { index, sentAtMs, acceptedCount: index - this.#rejectedCount, isCongested: false };
  }
}

function computeBandwidth(start: RequestSample, end: RequestSample): number {
  return (end.acceptedCount - start.acceptedCount) / Math.max(end.sentAtMs - start.sentAtMs, 1);
}
