import type { BatchScore } from "../../batch/tables/compare/comparison.ts";
import { formatInterval, formatRatio, formatUsd } from "../../batch/tables/format.ts";
import { escapeControlCharacters, truncateText } from "../../core/text.ts";
import { renderSection } from "./components.ts";
import { type Child, createElement, createSvgElement } from "./dom.ts";

const SERIES_COUNT = 4;
const PLOT_BOUNDS = { width: 1000, height: 290, left: 60, right: 950, top: 12, bottom: 240 };
const LABEL_HEIGHT = 16;

export const getSeriesClass = (batchIndex: number) => `series-${batchIndex % SERIES_COUNT}`;

/** Plots each batch's accuracy and its interval against its mean cost per item. A batch without a price is omitted. */
export function renderAccuracyPlot(batches: BatchScore[]): Child {
  const points = batches.flatMap(({ out, accuracy, costUsd, unpricedCount }, index) =>
    accuracy && costUsd !== undefined && unpricedCount === 0
      ? { out, accuracy, index, cost: costUsd / accuracy.total }
      : [],
  );
  if (points.length === 0) return false;

  const { width, height, left, right, top, bottom } = PLOT_BOUNDS;
  const costTicks = listTicks(Math.max(...points.map(({ cost }) => cost)) * 1.1 || 0.01);
  const errorTicks = listTicks(1 - Math.min(...points.map(({ accuracy }) => accuracy.low)));
  const toX = (cost: number) => left + ((right - left) * cost) / (costTicks.at(-1) as number);
  const toY = (ratio: number) => top + ((bottom - top) * (1 - ratio)) / (errorTicks.at(-1) as number);
  const renderLabel = (text: string, x: number, y: number, anchor: string) =>
    createSvgElement("text", { x, y, "text-anchor": anchor, "dominant-baseline": "middle" }, text);

  const accuracyAxis = errorTicks.map((error) => {
    const y = toY(1 - error);
    const label = renderLabel(`${Number((100 - 100 * error).toFixed(3))}%`, left - 10, y, "end");
    return [createSvgElement("line", { x1: left, x2: right, y1: y, y2: y }), label];
  });
  const costAxis = costTicks.map((cost) => renderLabel(formatUsd(cost), toX(cost), bottom + 16, "middle"));
  // Labels are drawn last, so that no interval covers one.
  const pointLabels: SVGElement[] = [];
  const labelPositions: { x: number; y: number }[] = [];
  const pointElements = points.map(({ out, accuracy, index, cost }) => {
    const x = toX(cost);
    const y = toY(accuracy.ratio);
    const label = { x, y };
    const overlapsLabel = (otherLabel: typeof label) =>
      Math.abs(otherLabel.x - x) < 200 && Math.abs(otherLabel.y - label.y) < LABEL_HEIGHT;
    while (labelPositions.some(overlapsLabel)) label.y += LABEL_HEIGHT;
    labelPositions.push(label);
    const name = escapeControlCharacters(truncateText(out, 40));
    const description = `${name}: ${formatRatio(accuracy.ratio)} (${formatInterval(accuracy)}), ${formatUsd(cost)} per item`;
    const labelElement =
      x > width * 0.7 ? renderLabel(name, x - 12, label.y, "end") : renderLabel(name, x + 12, label.y, "start");
    pointLabels.push(createSvgElement("g", { class: getSeriesClass(index) }, labelElement));
    return createSvgElement(
      "g",
      { class: getSeriesClass(index) },
      createSvgElement("title", {}, description),
      createSvgElement("line", { x1: x, x2: x, y1: toY(accuracy.low), y2: toY(accuracy.high) }),
      createSvgElement("circle", { cx: x, cy: y, r: 6 }),
    );
  });
  const axisTitle = renderLabel("Cost per item", (left + right) / 2, height - 10, "middle");
  const attributes = { class: "plot", viewBox: `0 0 ${width} ${height}` };
  const plot = createSvgElement("svg", attributes, accuracyAxis, costAxis, axisTitle, pointElements, pointLabels);
  const caption = createElement("small", "", "Items with every field correct, and the 95% interval");
  return renderSection("Accuracy against cost", caption, createElement("div", "scroller", plot));
}

/** Round values from 0 to at least `max`, in at most five steps. */
function listTicks(maxValue: number): number[] {
  const magnitude = 10 ** Math.floor(Math.log10(maxValue / 5));
  const step = magnitude * ([1, 2, 5].find((factor) => factor * magnitude * 5 >= maxValue) ?? 10);
  return Array.from({ length: Math.ceil(maxValue / step) + 1 }, (_, index) => index * step);
}
