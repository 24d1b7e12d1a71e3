import { SingleBar } from "cli-progress";
import type { BatchProgress } from "../../batch/options.ts";
import type { ItemResult } from "../../batch/result.ts";
import { formatCostTotal } from "../../batch/tables/format.ts";
import { getMonotonicMs } from "../../core/async.ts";
import { redactSecrets } from "../../core/redact.ts";
import { escapeControlCharacters, formatDuration, truncateText } from "../../core/text.ts";
import { formatErrorWithHint } from "../error-hints.ts";
import { printStderr } from "../terminal.ts";

/** Without a terminal, the first progress line is printed early to show that the batch has started. */
const FIRST_LINE_DELAY_MS = 5000;
const LINE_INTERVAL_MS = 30_000;
const BAR_WIDTH = 10;
const MAX_PRINTED_FAILURES = 10;
/** A notice is delayed, and dropped if its error stops the batch and is printed as the command's failure. */
const NOTICE_DELAY_MS = 1000;

const compactFormat = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

/** Shows a batch's progress on standard error: as a bar on a terminal, otherwise as periodic lines. */
export class ProgressDisplay {
  #bar: SingleBar | undefined;
  #isBarEnabled = process.stderr.isTTY && process.env.TERM !== "dumb";
  #latestProgress: BatchProgress | undefined;
  #nextLineAtMs = getMonotonicMs() + FIRST_LINE_DELAY_MS;
  /** The time at which the last stored answer was skipped before any run ended. */
  #executionStartMs = 0;
  #failureCount = 0;
  readonly #droppedCandidates = new Set<string>();
  readonly #notices: { line: string; reason: string; queuedAtMs: number }[] = [];

  readonly onProgress = (progress: BatchProgress): void => {
    const nowMs = getMonotonicMs();
    if (
      !this.#latestProgress ||
      (progress.skipped > this.#latestProgress.skipped && countExecutedItems(progress) === 0)
    )
      this.#executionStartMs = nowMs;
    this.#latestProgress = progress;
    for (const [name, reason] of Object.entries(progress.dropped)) {
      if (!this.#droppedCandidates.has(name)) this.#queueNotice(`Dropped ${name}`, { message: reason });
      this.#droppedCandidates.add(name);
    }
    while (this.#notices[0] && nowMs - this.#notices[0].queuedAtMs > NOTICE_DELAY_MS)
      this.printLine(this.#notices.shift()?.line ?? "");
    if (this.#isBarEnabled) this.#drawBar(progress);
    else if (nowMs >= this.#nextLineAtMs) {
      this.#nextLineAtMs = nowMs + LINE_INTERVAL_MS;
      printStderr(this.#formatProgress(progress));
    }
  };

  readonly onResult = (result: ItemResult): void => {
    if (result.status !== "failed") return;
    const { id, error } = result;
    if (++this.#failureCount > MAX_PRINTED_FAILURES) return;
    const suffix = this.#failureCount === MAX_PRINTED_FAILURES ? "\nAny further failures are only counted here." : "";
    this.#queueNotice(`${escapeControlCharacters(truncateText(String(id), 80))} failed`, error, suffix);
  };

  /** Prints a line above the bar. The next progress update redraws the bar. */
  printLine(line: string): void {
    this.#bar?.stop();
    this.#bar = undefined;
    printStderr(line);
  }

  /** Removes the bar permanently. */
  clear(): void {
    this.#isBarEnabled = false;
    this.#bar?.stop();
    this.#bar = undefined;
  }

  /** `failureMessage` is the message of the error that stopped the batch, which the command prints next. */
  end(failureMessage = ""): void {
    this.clear();
    for (const { line, reason } of this.#notices)
      if (!redactSecrets(failureMessage).includes(redactSecrets(reason))) printStderr(line);
    const progress = this.#latestProgress;
    if (progress && (!failureMessage || progress.tokens > 0)) printStderr(this.#formatProgress(progress, false));
  }

  #queueNotice(subject: string, error: { message: string }, suffix = ""): void {
    const line = `${subject}: ${formatSingleLine(formatErrorWithHint(error))}${suffix}`;
    this.#notices.push({ line, reason: error.message, queuedAtMs: getMonotonicMs() });
  }

  #drawBar({ total = 0, done, failed, awaitingApproval }: BatchProgress): void {
    const endedCount = done + failed + awaitingApproval;
    if (this.#bar) return void this.#bar.update(endedCount);
    this.#bar = new SingleBar({
      // The library then truncates to the terminal width, and does not change the terminal's settings.
      linewrap: true,
      clearOnComplete: true,
      fps: 4,
      format: (_options, { progress }) => {
        const filledWidth = Math.floor(progress * BAR_WIDTH);
        return `${"█".repeat(filledWidth).padEnd(BAR_WIDTH, "░")} ${this.#formatProgress(this.#latestProgress as BatchProgress)}`;
      },
    });
    this.#bar.start(total, endedCount);
  }

  #formatProgress(progress: BatchProgress, isRunning = true): string {
    const { total = 0, done, failed, awaitingApproval, skipped, waiting, waitingFor, tokens, costUsd } = progress;
    const executedCount = countExecutedItems(progress);
    const remainingMs =
      ((total - done - failed - awaitingApproval) * (getMonotonicMs() - this.#executionStartMs)) / executedCount;
    return [
      `${done}/${total} done${skipped > 0 && !isRunning ? ` (${skipped} from before)` : ""}`,
      `${failed} failed`,
      awaitingApproval > 0 && `${awaitingApproval} awaiting approval`,
      isRunning && executedCount > 0 && `${formatDuration(Math.max(remainingMs, 1000))} left`,
      `${compactFormat.format(tokens)} tokens`,
      costUsd && formatCostTotal(progress),
      isRunning && `${waiting} waiting${waitingFor ? ` (${waitingFor})` : ""}`,
    ]
      .filter(Boolean)
      .join(", ");
  }
}

/** Skipped items are excluded from the estimate of the remaining time. */
const countExecutedItems = ({ done, failed, awaitingApproval, skipped }: BatchProgress) =>
  done + failed + awaitingApproval - skipped;

const formatSingleLine = (message: string) =>
  escapeControlCharacters(truncateText(redactSecrets(message).replace(/\s*\n\s*/g, " "), 300));
