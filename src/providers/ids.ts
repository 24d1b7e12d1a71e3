// Every vendor accepts a call id of nine alphanumeric characters.
const ALPHABET = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";

function buildId(getValue: (index: number) => number): string {
  let id = "";
  for (let index = 0; index < 9; index++) id += ALPHABET.charAt(getValue(index) % ALPHABET.length);
  return id;
}

export function createRandomId(): string {
  return buildId(() => Math.floor(Math.random() * ALPHABET.length));
}

/** Deterministic in `seed`, so that a transcript always has the same encoding and prompt caches stay valid. */
export function deriveId(seed: string): string {
  return buildId((index) => hashText(seed, index));
}

/** FNV-1a. */
export function hashText(text: string, salt = 0): number {
  let value = Math.imul(0x811c9dc5 ^ salt, 0x01000193);
  for (let index = 0; index < text.length; index++) value = Math.imul(value ^ text.charCodeAt(index), 0x01000193);
  return value >>> 0;
}
