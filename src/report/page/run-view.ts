import { formatCostTotal } from "../../batch/tables/format.ts";
import { escapeControlCharacters, formatDuration } from "../../core/text.ts";
import type { QuoteExcerpt, RunDetails, RunRow, RunSummary } from "../data.ts";
import { renderTimeline, renderTokenChart } from "./charts.ts";
import {
  formatNumber,
  formatQuantity,
  renderBadge,
  renderExcerpt,
  renderHeading,
  renderMetrics,
  renderNotice,
  renderQuote,
  renderReportCommand,
  renderSection,
} from "./components.ts";
import { type Child, createElement, replaceChildren } from "./dom.ts";
import { renderTranscript } from "./transcript.ts";

export type RunViewModel = {
  summary: RunSummary & Pick<RunRow, "readError">;
  details: RunDetails | undefined;
  checkpoint: string;
  isInBatch: boolean;
};

export function renderRunView(run: RunViewModel): Child {
  const { summary, details, isInBatch } = run;
  const { name, status, backend, turns, tokens, time } = summary;
  const startDate = details?.startedAt ? new Date(details.startedAt) : undefined;
  const metadata = [
    escapeControlCharacters(backend),
    startDate?.toLocaleString([], { dateStyle: "medium", timeStyle: "short" }),
  ];
  return [
    renderHeading(
      isInBatch ? createElement("a", { href: "#" }, "← All runs") : "anyharness run",
      name,
      renderBadge(status),
    ),
    createElement("p", "facts", metadata.filter(Boolean).join(" · ")),
    renderMetrics({
      Time: time && formatDuration(time.total),
      Turns: formatNumber(turns),
      "Tool calls":
        details && formatNumber(details.entries.flatMap((entry) => ("calls" in entry ? entry.calls : [])).length),
      Tokens: `${details?.usageComplete === false ? "≥ " : ""}${formatNumber(tokens)}`,
      Cost: summary.costUsd === undefined ? undefined : formatCostTotal(summary),
    }),
    renderOmissions(run),
    renderOutcome(run),
    details && renderPatch(details),
    renderQuotes(details?.quotes ?? []),
    details && time && [renderTimeline(details, time), renderTokenChart(details), renderTranscript(details)],
  ];
}

function renderPatch({ patch, patchError }: RunDetails): Child {
  if (!patch) return patchError && renderNotice(`The patch cannot be shown. ${patchError}`);
  const element = renderExcerpt({ ...patch, text: "" }, "patch");
  const lines = patch.text.split(/(?<=\n)/).map((line) => createElement("span", getPatchLineClass(line), line));
  replaceChildren(element, lines, [...element.childNodes]);
  return renderSection("Patch", false, element);
}

function getPatchLineClass(line: string): string {
  if (line.startsWith("+")) return "ok";
  return line.startsWith("-") ? "failed" : "";
}

function renderQuotes(quotes: QuoteExcerpt[]): Child {
  const entries = quotes.map((quote) => [
    createElement("dt", "", escapeControlCharacters(quote.field)),
    createElement("dd", "", renderQuote(quote, Infinity)),
  ]);
  return quotes.length > 0 && renderSection("Quotes", false, createElement("dl", "quotes", entries));
}

function renderOutcome({ summary, details }: RunViewModel): Child {
  const state =
    details?.state &&
    createElement("details", "state", createElement("summary", "", "State"), renderExcerpt(details.state));
  if (summary.status === "awaiting_approval") {
    const explanation = createElement("p", "", "The run continues once its pending tool calls have a decision.");
    return renderSection("Awaiting approval", false, explanation, state);
  }
  if (summary.status === "unfinished") {
    return renderSection(
      "Not finished",
      false,
      createElement("p", "", "The run was stopped, or was still running when this report was written."),
      state,
    );
  }
  const text = renderExcerpt(details?.outcome ?? { text: summary.preview }, `outcome ${summary.status}`);
  return renderSection(summary.cause ?? "Answer", false, text, state);
}

function renderOmissions({ summary, details, checkpoint, isInBatch }: RunViewModel): Child {
  if (summary.readError) return renderNotice(`There is no timeline or transcript. ${summary.readError}`);
  if (!details) {
    const explanation = "This run's timeline and transcript were left out to keep the page small. To see them:";
    return renderNotice(explanation, renderReportCommand(checkpoint));
  }
  const images = details.images.filter((image) => image === null).length;
  const omissions = [
    details.truncatedCount > 0 && `the end of ${formatQuantity(details.truncatedCount, "long text")}`,
    images > 0 && formatQuantity(images, "image"),
  ].filter(Boolean);
  if (omissions.length === 0) return false;
  const omissionText = `Left out to keep the page small: ${omissions.join(" and ")}.`;
  if (isInBatch)
    return renderNotice(
      `${omissionText} A report on this run alone has higher limits:`,
      renderReportCommand(checkpoint),
    );
  return renderNotice(
    `${omissionText} The checkpoint, which is JSON Lines, has everything:`,
    createElement("code", "command", checkpoint),
  );
}
