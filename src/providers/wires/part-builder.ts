import type { JsonObject } from "../../core/coerce-json.ts";
import type { ResponsePart } from "../replay.ts";

/** String concatenation retains every chunk with a large overhead, so chunks are joined in groups of this size. */
const JOIN_CHUNK_COUNT = 32;

/** Accumulates one response part. Tool arguments are JSON in `text`, or a parsed value in `input`. */
export class PartBuilder implements ResponsePart {
  readonly kind: ResponsePart["kind"];
  id: string | undefined;
  name: string | undefined;
  input: unknown;
  state: JsonObject | undefined;
  #joinedText = "";
  #chunks: string[] = [];

  constructor(kind: ResponsePart["kind"], state?: JsonObject) {
    this.kind = kind;
    this.state = state;
  }

  get text(): string {
    if (this.#chunks.length > 0) this.#joinChunks();
    return this.#joinedText;
  }

  set text(fullText: string) {
    this.#joinedText = fullText;
    this.#chunks = [];
  }

  appendText(chunk: string): void {
    if (!this.#joinedText) this.#joinedText = chunk;
    else if (this.#chunks.push(chunk) === JOIN_CHUNK_COUNT) this.#joinChunks();
  }

  #joinChunks(): void {
    this.text = this.#joinedText + this.#chunks.join("");
  }
}
