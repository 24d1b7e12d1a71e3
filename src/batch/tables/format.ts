// The terminal and the report's page share this module, so it imports only types.
import type { Accuracy, BatchScore } from "./compare/comparison.ts";
import type { CostTotal } from "./types.ts";

const CENT_FORMAT = new Intl.NumberFormat("en", { style: "currency", currency: "USD" });
const SUB_CENT_FORMAT = new Intl.NumberFormat("en", {
  style: "currency",
  currency: "USD",
  maximumSignificantDigits: 3,
});

export const formatUsd = (usd: number) => (usd >= 0.1 ? CENT_FORMAT : SUB_CENT_FORMAT).format(usd);

/** `~` marks an estimate, and `≥` a total that lacks the cost of some items. */
export function formatCostTotal({ costUsd, costEstimated, unpricedCount = 0 }: Partial<CostTotal>): string {
  if (costUsd === undefined) return "unknown";
  return `${unpricedCount > 0 ? "≥ " : ""}${costEstimated ? "~" : ""}${formatUsd(costUsd)}`;
}

/** Only a ratio of exactly 1 is shown as 100%. */
export const formatRatio = (ratio: number) => `${(ratio < 1 ? Math.min(ratio * 100, 99.9) : 100).toFixed(1)}%`;

export const formatInterval = ({ low, high }: Accuracy) => `${formatRatio(low).slice(0, -1)}–${formatRatio(high)}`;

/** The text of a field's value: a string as it is, a missing value as an empty string, anything else as JSON. */
export function formatFieldValue(value: unknown): string {
  if (value === null || value === undefined) return "";
  return typeof value === "string" ? value : JSON.stringify(value);
}

export function formatCostPerCorrectItem({ accuracy, costPerCorrectUsd, costEstimated }: BatchScore): string {
  return accuracy?.correct ? formatCostTotal({ costUsd: costPerCorrectUsd, costEstimated }) : "none correct";
}
