import { ConfigurationError } from "../../core/errors.ts";
import type { Vendor } from "../vendors.ts";
import { createAnthropicBatchApi } from "./anthropic.ts";
import type { BatchApi } from "./batch-api.ts";
import { createGeminiBatchApi } from "./gemini.ts";
import { createOpenAIBatchApi } from "./openai.ts";
import { type BatchTarget, BatchTransport } from "./transport.ts";

const FACTORIES_BY_VENDOR = new Map([
  ["openai", createOpenAIBatchApi],
  ["anthropic", createAnthropicBatchApi],
  ["gemini", createGeminiBatchApi],
]);

/** Throws `ConfigurationError` for a vendor whose Batch API is not supported. */
export function requireBatchApiFactory({ name }: Vendor): (transport: BatchTransport) => BatchApi {
  const createApi = FACTORIES_BY_VENDOR.get(name);
  if (createApi) return createApi;
  const vendorNames = [...FACTORIES_BY_VENDOR.keys()].join(", ");
  throw new ConfigurationError(`tier "batch" needs one of the vendors ${vendorNames}, received ${name}`, {
    option: "tier",
  });
}

export function createBatchApi(target: BatchTarget, signal: AbortSignal): BatchApi {
  return requireBatchApiFactory(target.vendor)(new BatchTransport(target, signal));
}
