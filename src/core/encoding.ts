/** The length of the prefix that `detectEncoding` examines. */
export const HEAD_BYTES = 8192;

export type Encoding = { label: "utf-8" | "utf-16le" | "utf-16be"; bomBytes: number };

/** Returns the encoding that the byte order mark declares, else UTF-8. Undefined for a binary file: a NUL in `head`. */
export function detectEncoding(head: Buffer): Encoding | undefined {
  if (head[0] === 0xff && head[1] === 0xfe && (head[2] !== 0 || head[3] !== 0)) {
    return { label: "utf-16le", bomBytes: 2 };
  }
  if (head[0] === 0xfe && head[1] === 0xff) return { label: "utf-16be", bomBytes: 2 };
  if (head.subarray(0, HEAD_BYTES).includes(0)) return undefined;
  return { label: "utf-8", bomBytes: head[0] === 0xef && head[1] === 0xbb && head[2] === 0xbf ? 3 : 0 };
}
