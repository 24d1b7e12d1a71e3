// Each request repeats the tools and all earlier turns, so their encodings are cached. Callers may mutate both.
import { ConfigurationError } from "../core/errors.ts";
import { serializeJson } from "./json-encoding.ts";

const MAX_DEPTH = 500;
const ARRAY_START = Symbol();
const OBJECT_START = Symbol();
const CONTAINER_END = Symbol();

/** An encoding, with every key and leaf of its inputs. Unchanged strings compare in constant time. */
class CachedEncoding<Encoding> {
  encoding: Encoding | undefined;
  readonly #tokens: unknown[] = [];
  #tokenIndex = 0;

  /** Clears `encoding` if `inputs` differ from those of the previous call. */
  revalidate(inputs: unknown): void {
    this.#tokenIndex = 0;
    this.#visitValue(inputs, 0);
    if (this.#tokens.length > this.#tokenIndex) this.#tokens.length = this.#tokenIndex;
  }

  #visitValue(value: unknown, depth: number): void {
    if (typeof value !== "object" || value === null) {
      this.#recordToken(value);
      return;
    }
    if (depth > MAX_DEPTH) {
      throw new ConfigurationError(
        `A message or tool has a circular reference, or exceeds the maximum nesting depth of ${MAX_DEPTH}`,
      );
    }
    if (Array.isArray(value)) {
      this.#recordToken(ARRAY_START);
      for (const item of value) this.#visitValue(item, depth + 1);
    } else if (typeof (value as Date).toJSON === "function") {
      this.#recordToken(serializeJson(value));
    } else {
      this.#recordToken(OBJECT_START);
      for (const key in value) {
        this.#recordToken(key);
        this.#visitValue((value as Record<string, unknown>)[key], depth + 1);
      }
    }
    this.#recordToken(CONTAINER_END);
  }

  #recordToken(token: unknown): void {
    if (this.#tokenIndex >= this.#tokens.length || this.#tokens[this.#tokenIndex] !== token) this.encoding = undefined;
    // An equal token is stored too, so that an equal copy of a long string is compared in full only once.
    this.#tokens[this.#tokenIndex++] = token;
  }
}

export class EncodingCache<Encoding> {
  readonly #entries = new WeakMap<object, CachedEncoding<Encoding>>();

  /** Returns the result of `encode`, which is cached for the lifetime of `owner` until anything in `inputs` changes. */
  getOrEncode(owner: object, inputs: unknown, encode: () => Encoding): Encoding {
    let entry = this.#entries.get(owner);
    if (!entry) {
      entry = new CachedEncoding();
      this.#entries.set(owner, entry);
    }
    entry.revalidate(inputs);
    entry.encoding ??= encode();
    return entry.encoding;
  }
}
