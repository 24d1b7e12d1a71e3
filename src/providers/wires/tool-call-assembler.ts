import { asObject, asString, type JsonObject } from "../../core/coerce-json.ts";
import { isRecord } from "../../core/json.ts";
import { isTooDeep } from "../limits.ts";
import type { PartBuilder } from "./part-builder.ts";

/** A tool call with an incremental JSON scanner. Parsing after each fragment would take quadratic time. */
class PartialCall {
  readonly part: PartBuilder;
  /** The earlier call of which this one may be a duplicate. */
  possibleOriginal: PartBuilder | undefined;
  #isJsonComplete = false;
  /** Scanning starts at the first `hasCompleteArguments()`, which most servers never cause. */
  #isScanning = false;
  #depth = 0;
  #isInString = false;
  #isEscaped = false;

  constructor(part: PartBuilder) {
    this.part = part;
  }

  /** True if the arguments are a complete JSON object. */
  hasCompleteArguments(): boolean {
    if (!this.#isScanning) {
      this.#isScanning = true;
      this.scanChunk(this.part.text);
    }
    return this.#isJsonComplete || this.part.input !== undefined;
  }

  scanChunk(chunk: string): void {
    if (!this.#isScanning) return;
    for (let offset = 0; offset < chunk.length; offset++) {
      const char = chunk[offset];
      if (this.#isEscaped) this.#isEscaped = false;
      else if (char === '"') this.#isInString = !this.#isInString;
      else if (this.#isInString) this.#isEscaped = char === "\\";
      else if (char === "{") this.#depth++;
      else if (char === "}" && --this.#depth === 0) this.#isJsonComplete = true;
    }
  }
}

/**
 * Joins the tool-call fragments of the Chat wire. Servers may omit `index` or keep it at 0, omit, repeat or share `id`,
 * and repeat or delay `name`, so no single field identifies the start of a call.
 */
export class ToolCallAssembler {
  readonly #openPart: () => PartBuilder;
  readonly #writeText: (part: PartBuilder, chunk: string) => void;
  readonly #calls: PartialCall[] = [];
  readonly #callsByIndex = new Map<number, PartialCall>();
  readonly #callsById = new Map<string, PartialCall>();

  constructor(openPart: () => PartBuilder, writeText: (part: PartBuilder, chunk: string) => void) {
    this.#openPart = openPart;
    this.#writeText = writeText;
  }

  addFragment(fragment: JsonObject, index: unknown): void {
    const { name: rawName, arguments: input } = asObject(fragment.function);
    const name = asString(rawName);
    const id = fragment.id === "null" ? "" : asString(fragment.id).trim();
    const hasInput = input !== undefined && input !== null && input !== "";
    if (!name && !id && !hasInput && !fragment.extra_content) return;

    const call = this.#resolveCall(typeof index === "number" ? index : undefined, id, name, hasInput);
    const { part } = call;
    if (id && !part.id) {
      part.id = id;
      this.#callsById.set(`${index} ${id}`, call);
    }
    part.name ||= name;
    if (typeof input === "string") {
      this.#writeText(part, input);
      call.scanChunk(input);
    } else if (hasInput) part.input = input;
    // Gemini's thought signature, on its OpenAI-compatible endpoint.
    if (isRecord(fragment.extra_content)) part.state = { extra_content: fragment.extra_content };
  }

  /** Returns the parts that duplicate the previous call: without arguments, or with the same id and arguments. */
  findDuplicates(): Set<PartBuilder> {
    const serializeArguments = ({ text, input }: PartBuilder) =>
      text || (isTooDeep(input) ? "…" : JSON.stringify(input));
    const isDuplicate = ({ part, possibleOriginal }: PartialCall) =>
      possibleOriginal &&
      (!serializeArguments(part) ||
        (part.id &&
          part.id === possibleOriginal.id &&
          serializeArguments(part) === serializeArguments(possibleOriginal)));
    return new Set(this.#calls.filter(isDuplicate).map((call) => call.part));
  }

  #resolveCall(index: number | undefined, id: string, name: string, hasInput: boolean): PartialCall {
    const lacksIndex = index === undefined || (!name && this.#callsByIndex.size === 0);
    const latestCall = lacksIndex ? this.#calls.at(-1) : this.#callsByIndex.get(index);
    const currentCall = (id && this.#callsById.get(`${index} ${id}`)) || latestCall;
    let possibleOriginal: PartBuilder | undefined;
    if (currentCall) {
      const { part } = currentCall;
      if (id && part.id && id !== part.id) {
        // Some servers put a new id on every fragment.
        if (!name && hasInput && !currentCall.hasCompleteArguments()) return currentCall;
      } else if (!name || !part.name) return currentCall;
      else if (name === part.name) {
        if (!currentCall.hasCompleteArguments()) return currentCall;
        possibleOriginal = part;
      }
    }
    const call = new PartialCall(this.#openPart());
    call.possibleOriginal = possibleOriginal;
    this.#calls.push(call);
    if (index !== undefined) this.#callsByIndex.set(index, call);
    return call;
  }
}
