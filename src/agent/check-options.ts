// Validates the options that `Agent` and `runAgent` share, without loading the code that applies them.
import { isRecord } from "../core/json.ts";
import { checkKeys, checkNumber, checkValue } from "../core/options.ts";
import type { Approvals } from "./approvals.ts";
import type { ContextPolicy } from "./context.ts";
import type { Prices } from "./cost/prices.ts";

export function checkContextPolicy(policy: ContextPolicy | undefined): void {
  if (policy === undefined) return;
  checkValue("context", policy, "an object, such as { maxTokens: 100_000 }", isRecord(policy));
  checkKeys("context", policy, ["maxTokens", "maxImages"]);
  checkNumber("context.maxTokens", policy.maxTokens, { min: 1 });
  checkNumber("context.maxImages", policy.maxImages, { integer: true });
}

export function checkPrices(prices: Prices | undefined): void {
  if (prices === undefined) return;
  checkValue("prices", prices, "an object with a price for each model", isRecord(prices));
  for (const [model, price] of Object.entries(prices)) {
    checkKeys(`prices["${model}"]`, price ?? {}, ["input", "output", "cacheRead", "cacheWrite"]);
    const rates = { ...price, input: price?.input ?? null, output: price?.output ?? null };
    for (const [name, rate] of Object.entries(rates)) checkNumber(`prices["${model}"].${name}`, rate);
  }
}

export function checkApprovals(approvals: Approvals | undefined): void {
  if (approvals === undefined) return;
  checkValue("approvals", approvals, "an object with a decision for each callId", isRecord(approvals));
  for (const [callId, decision] of Object.entries(approvals)) {
    const fields = isRecord(decision) ? (decision as Record<string, unknown>) : {};
    const hasOneField =
      Object.keys(fields).length === 1 && (typeof fields.reason === "string" || isRecord(fields.arguments));
    const name = `approvals[${JSON.stringify(callId)}]`;
    checkValue(
      name,
      decision,
      "true, false, { reason } or { arguments }",
      typeof decision === "boolean" || hasOneField,
    );
  }
}
