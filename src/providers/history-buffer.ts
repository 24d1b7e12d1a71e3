import { EncodedJson } from "./json-encoding.ts";

/** Below this length, encoding the text for each request costs less than caching its bytes. */
const MIN_CACHED_LENGTH = 16_384;
const GROWTH_FACTOR = 1.5;

/** The encoded turns of a conversation, each followed by a comma. Append-only, since a request may be reading it. */
class HistoryBuffer {
  #buffer = Buffer.alloc(0);
  #turns: readonly EncodedJson<string>[] = [];
  /** The byte offset of each turn, followed by the end offset. */
  readonly #offsets = [0];

  updateTurns(turns: readonly EncodedJson<string>[]): Buffer {
    let commonPrefixLength = 0;
    while (commonPrefixLength < turns.length && turns[commonPrefixLength] === this.#turns[commonPrefixLength])
      commonPrefixLength++;
    const addedTurns = turns.slice(commonPrefixLength);
    let endOffset = this.#offsets[commonPrefixLength] as number;
    const byteLength = addedTurns.reduce((sum, { json }) => sum + Buffer.byteLength(json) + 1, endOffset);
    if (commonPrefixLength < this.#turns.length || byteLength > this.#buffer.length) {
      const newBuffer = Buffer.allocUnsafe(Math.ceil(byteLength * GROWTH_FACTOR));
      this.#buffer.copy(newBuffer, 0, 0, endOffset);
      this.#buffer = newBuffer;
    }
    this.#turns = turns;
    this.#offsets.length = commonPrefixLength + 1;
    for (const { json } of addedTurns) {
      endOffset += this.#buffer.write(json, endOffset);
      endOffset += this.#buffer.write(",", endOffset);
      this.#offsets.push(endOffset);
    }
    return this.#buffer.subarray(0, endOffset - 1);
  }
}

/** Keyed by the first turn. */
const historyBuffers = new WeakMap<EncodedJson, HistoryBuffer>();

/** Joins a long conversation into one buffer that its next request extends, so that earlier turns are never copied. */
export function joinTurns(turns: EncodedJson<string>[]): EncodedJson[] {
  const [firstTurn] = turns;
  if (!firstTurn || turns.reduce((sum, { json }) => sum + json.length, 0) < MIN_CACHED_LENGTH) return turns;
  const historyBuffer = historyBuffers.get(firstTurn) ?? new HistoryBuffer();
  historyBuffers.set(firstTurn, historyBuffer);
  return [new EncodedJson(historyBuffer.updateTurns(turns))];
}
