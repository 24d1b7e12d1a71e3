import { createHash } from "node:crypto";
import { createPrefixedId } from "../tool-calls.ts";
import type { ParsedRequest } from "./wire.ts";

// Reasoning state is verified statelessly, so that a saved transcript is valid on a server started later.
// The signatures are checksums that detect client bugs. They are not cryptographically secure.

const NONCE_LENGTH = 12;

const computeChecksum = (...inputs: unknown[]) =>
  createHash("sha256").update(JSON.stringify(inputs)).digest("hex").slice(0, 8);

/** An opaque value, valid as base64, that `verifySignature` accepts for the same `inputs`. */
export function createSignature(...inputs: unknown[]): string {
  const nonce = createPrefixedId("", NONCE_LENGTH);
  return nonce + computeChecksum(nonce, ...inputs);
}

export function verifySignature(value: unknown, ...inputs: unknown[]): boolean {
  return (
    typeof value === "string" && value.slice(NONCE_LENGTH) === computeChecksum(value.slice(0, NONCE_LENGTH), ...inputs)
  );
}

export const SIGNATURE_LENGTH = NONCE_LENGTH + 8;

/** Creates an id that encodes a checksum of `thinking`, so that a later request that omits the thinking is detected. */
export function createOutputId(thinking: string, prefix: string, { wire, vendor, model }: ParsedRequest): string {
  return thinking
    ? prefix + createSignature(wire, vendor, model) + computeChecksum(thinking)
    : createPrefixedId(prefix);
}

/** Whether the requested model issued `id` with thinking. Calls from other models require no reasoning state. */
export function isIssuedWithThinking(id: string, { wire, vendor, model }: ParsedRequest): boolean {
  return verifySignature(id.slice(-SIGNATURE_LENGTH - 8, -8), wire, vendor, model);
}

export function matchesThinking(id: string, thinking: string): boolean {
  return id.endsWith(computeChecksum(thinking));
}
