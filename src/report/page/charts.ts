import { formatDuration } from "../../core/text.ts";
import type { RunDetails, RunSummary, Span, TimelineLane, TranscriptEntry } from "../data.ts";
import { formatCompactNumber, formatNumber, formatPercent, renderLegend, renderSection } from "./components.ts";
import { type Child, createElement } from "./dom.ts";
import { revealEntry } from "./transcript.ts";

const LANE_TITLES: Record<TimelineLane, string> = { model: "Model", tools: "Tools", waiting: "Waits" };
const MARKER_KINDS: TranscriptEntry["kind"][] = ["reset", "fallback", "resumed"];

export function renderTimeline({ spans, entries }: RunDetails, time: NonNullable<RunSummary["time"]>): Child {
  const toPercent = (ms: number) => formatPercent(ms, time.total);
  const renderSpan = ({ lane, startMs, endMs, label, entryIndex, isFailed }: Span) =>
    createElement("i", {
      className: isFailed ? "failed" : lane,
      title: `${label}, ${formatDuration(endMs - startMs)}`,
      style: { left: toPercent(startMs), width: toPercent(endMs - startMs) },
      onclick: () => revealEntry(entryIndex),
    });
  const lanes = Object.entries(LANE_TITLES).map(([lane, name]) => [
    createElement("span", "lane-name", name, createElement("small", "", formatDuration(time[lane as TimelineLane]))),
    createElement("div", "lane", spans.filter((span) => span.lane === lane).map(renderSpan)),
  ]);
  const markers = entries.map(
    (entry, index) =>
      "title" in entry &&
      MARKER_KINDS.includes(entry.kind) &&
      createElement("i", {
        className: entry.kind,
        title: entry.title,
        style: { left: toPercent(entry.elapsedMs) },
        onclick: () => revealEntry(index),
      }),
  );
  const ticks = [0, 0.5, 1].map((fraction) =>
    createElement("span", "", fraction === 0 ? "0" : formatDuration(fraction * time.total)),
  );
  const getLegendLabel = (kind: TranscriptEntry["kind"]) => entries.some((entry) => entry.kind === kind) && kind;
  const legendElement = renderLegend({
    failed: spans.some(({ isFailed }) => isFailed) && "error",
    ...Object.fromEntries(MARKER_KINDS.map((kind) => [kind, getLegendLabel(kind)])),
  });
  const chart = createElement(
    "div",
    "timeline",
    lanes,
    createElement("div", "marks", markers),
    createElement("div", "axis", ticks),
  );
  return spans.length > 0 && renderSection("Timeline", legendElement, chart);
}

export function renderTokenChart({ entries }: RunDetails): Child {
  const replies = entries.flatMap((entry, index) => (entry.kind === "reply" ? { ...entry, index } : []));
  const maxTokens = replies.reduce((max, { tokens }) => Math.max(max, tokens ? tokens.input + tokens.output : 0), 0);
  if (maxTokens === 0) return false;

  const columns = replies.map(({ turn, tokens, index }) => {
    const { input = 0, cached = 0, output = 0 } = tokens ?? {};
    const usageText = tokens
      ? `${formatNumber(input)} in (${formatNumber(cached)} cached), ${formatNumber(output)} out`
      : "usage unknown";
    const segments = Object.entries({ output, input: input - cached, cached }).map(([className, size]) =>
      createElement("i", { className, style: { height: formatPercent(size, maxTokens) } }),
    );
    return createElement("div", { title: `Turn ${turn}: ${usageText}`, onclick: () => revealEntry(index) }, segments);
  });
  const axisLabels = [...new Set([replies[0], replies.at(-1)])].map((reply) =>
    createElement("span", "", `turn ${reply?.turn}`),
  );
  return renderSection(
    "Tokens per turn",
    renderLegend({
      cached: replies.some(({ tokens }) => tokens?.cached) && "cached input",
      input: "input",
      output: "output",
    }),
    createElement(
      "div",
      "tokens",
      createElement(
        "div",
        "scale",
        createElement("span", "", formatCompactNumber(maxTokens)),
        createElement("span", "", "0"),
      ),
      createElement("div", "columns", columns),
      createElement("div", "axis", axisLabels),
    ),
  );
}
