import type { ToolSchema } from "../core/completion.ts";
import { ConfigurationError } from "../core/errors.ts";
import { isPlainObject, isRecord } from "../core/json.ts";
import type { Message } from "../core/messages.ts";
import { checkChoice } from "../core/options.ts";
import { type Adjustments, NO_ADJUSTMENTS } from "./adjustments.ts";
import { EncodingCache } from "./encoding-cache.ts";
import { joinTurns } from "./history-buffer.ts";
import { EncodedJson, serializeJson } from "./json-encoding.ts";
import type { CallOptions } from "./llm.ts";
import { describeValue } from "./options.ts";
import { type CacheBreakpoints, chooseBreakpoints, NO_BREAKPOINTS } from "./prompt-cache/breakpoints.ts";
import { lowerSchema } from "./schema/lower.ts";
import { isSameUnit, joinSystemText, normalizeTranscript, type TranscriptUnit, toWireTurn } from "./transcript.ts";
import type { ModelSettings, RequestBody, Wire } from "./wires/wire.ts";

const TOOL_CHOICES = ["auto", "none", "required"] as const;

/** A validated call with its parts encoded, from which each attempt builds its body. */
export type PreparedRequest = {
  systemText: string;
  system: EncodedJson | undefined;
  turns: EncodedJson[];
  /** Replaces `turns` if the vendor rejects cache breakpoints. Undefined if no turn has one. */
  encodeTurnsWithoutBreakpoint: (() => EncodedJson[]) | undefined;
  breakpoints: CacheBreakpoints;
  tools: readonly ToolSchema[];
  encodedTools: EncodedJson<string> | undefined;
  /** Equal for two requests with the same tools. Undefined without tools. */
  toolsKey: string | undefined;
  toolChoice: CallOptions["toolChoice"];
  hasReplayState: boolean;
  usedCallIds: ReadonlySet<string>;
};

type ToolsEncoding = {
  /** Copies of the caller's tools. Property aliases are cached by schema object, so an edited schema needs a new one. */
  tools: readonly ToolSchema[];
  encodedTools: EncodedJson<string>;
  encodedToolsWithBreakpoint?: EncodedJson<string>;
};

/** The inputs and encodings of the latest request in an immutable scope. */
type ScopedRequest = {
  cacheKey: string;
  tools: CallOptions["tools"];
  toolsEncoding: ToolsEncoding | undefined;
  units: TranscriptUnit[];
  turns: EncodedJson<string>[];
};

const turnCache = new EncodingCache<EncodedJson<string>>();
const toolsCache = new EncodingCache<ToolsEncoding>();
const requestsByScope = new WeakMap<object, ScopedRequest>();

/** Builds the request bodies for one model. */
export class RequestEncoder {
  readonly #wire: Wire;
  readonly #settings: ModelSettings;
  readonly #extraBody: RequestBody | undefined;
  /** The settings that affect the encoding of a message or tool. Encoders with the same key share cached encodings. */
  readonly #cacheKey: string;
  readonly #cacheStyle: "claude" | "openai" | undefined;
  /** Callers often create an equal system message for each request, so it is cached by its text. */
  #lastSystem: { text: string; breakpointOffset: number; json: EncodedJson<string> } | undefined;
  /** The start of the previous request, if the model has cache breakpoints. */
  #previousPrefix: { toolsJson: string; systemText: string } | undefined;

  constructor(wire: Wire, settings: ModelSettings, extraBody?: RequestBody) {
    const { vendor, model, maxOutputTokens = vendor.defaultOutputTokens } = settings;
    this.#settings = { ...settings, maxOutputTokens };
    wire.validateSettings?.(this.#settings);
    serializeJson(extraBody);
    this.#wire = wire;
    this.#extraBody = extraBody;
    this.#cacheKey = [wire.name, vendor.name, model, settings.cacheTtl].join(" ");
    this.#cacheStyle = wire.getCacheStyle?.(this.#settings);
  }

  prepareRequest(messages: readonly Message[], options: CallOptions): PreparedRequest {
    checkChoice("toolChoice", options.toolChoice, TOOL_CHOICES);
    const scope = options.cache?.immutableScope;
    const scopedRequest = scope && requestsByScope.get(scope);
    const cacheKey = this.#cacheKey;
    const previousRequest = scopedRequest?.cacheKey === cacheKey ? scopedRequest : undefined;

    const toolsEncoding =
      previousRequest && previousRequest.tools === options.tools
        ? previousRequest.toolsEncoding
        : this.#getToolsEncoding(options.tools ?? []);
    if (!toolsEncoding && options.toolChoice === "required") {
      throw new ConfigurationError('toolChoice "required" needs tools, received none');
    }
    const { system, units, usedCallIds, hasReplayState } = normalizeTranscript(messages, this.#wire, this.#settings);
    const turns = scope ? this.#encodeImmutableTurns(units, previousRequest) : this.#encodeMutableTurns(units);
    if (scope) requestsByScope.set(scope, { cacheKey, tools: options.tools, toolsEncoding, units, turns });

    const systemText = joinSystemText(system);
    const toolsKey = toolsEncoding?.encodedTools.json;
    const breakpoints = this.#chooseBreakpoints(messages, options, systemText, toolsKey ?? "");
    const breakpointTurn = this.#encodeTurnWithBreakpoint(units[0], turns[0], breakpoints.promptLength);
    return {
      systemText,
      system: system[0] && this.#encodeSystem(systemText, breakpoints.systemLength),
      turns: joinTurns(breakpointTurn ? turns.with(0, breakpointTurn) : turns),
      encodeTurnsWithoutBreakpoint: breakpointTurn && (() => joinTurns(turns)),
      breakpoints,
      tools: toolsEncoding?.tools ?? [],
      encodedTools:
        toolsEncoding && breakpoints.tools
          ? this.#encodeToolsWithBreakpoint(toolsEncoding)
          : toolsEncoding?.encodedTools,
      toolsKey,
      toolChoice: toolsEncoding && options.toolChoice,
      hasReplayState,
      usedCallIds,
    };
  }

  resolveSettings(adjustments: Adjustments): ModelSettings {
    if (adjustments === NO_ADJUSTMENTS) return this.#settings;
    const { omittedParameters, modelOutputLimit, remainingContextTokens } = adjustments;
    const maxOutputTokens = remainingContextTokens ?? modelOutputLimit ?? this.#settings.maxOutputTokens;
    return Object.assign({ ...this.#settings, maxOutputTokens }, ...omittedParameters.map(({ settings }) => settings));
  }

  buildBody(request: PreparedRequest, adjustments: Adjustments, stream: boolean): RequestBody {
    const settings = this.resolveSettings(adjustments);
    const { toolChoice, hasReplayState } = request;
    const { usesConservativeSchemas } = adjustments;
    let { system, turns, encodedTools, breakpoints } = request;
    if (settings.omitsBreakpoints) {
      breakpoints = NO_BREAKPOINTS;
      system &&= this.#encodeSystem(request.systemText, 0);
      turns = request.encodeTurnsWithoutBreakpoint?.() ?? turns;
    }
    if (usesConservativeSchemas || settings.omitsBreakpoints) {
      encodedTools &&= this.#encodeTools(request.tools, breakpoints.tools, usesConservativeSchemas);
    }
    const tools = encodedTools && [encodedTools];
    const cachesConversation = breakpoints.conversation;
    const parts = { system, turns, tools, toolChoice, stream, hasReplayState, cachesConversation };
    let body = this.#wire.buildBody(parts, settings);
    for (const { path } of adjustments.omittedParameters) if (path) body = omitPath(body, path);
    return this.#extraBody ? mergeBodies(body, this.#extraBody) : body;
  }

  #chooseBreakpoints(
    messages: readonly Message[],
    options: CallOptions,
    systemText: string,
    toolsJson: string,
  ): CacheBreakpoints {
    if (!this.#cacheStyle) return NO_BREAKPOINTS;
    const previousPrefix = this.#previousPrefix;
    this.#previousPrefix = { toolsJson, systemText };
    return chooseBreakpoints({
      cachePrompt: this.#settings.cachePrompt,
      hint: options.cache,
      writesByDefault: this.#cacheStyle === "openai",
      messages,
      systemText,
      toolsLength: toolsJson.length,
      isPrefixRepeated: previousPrefix?.toolsJson === toolsJson && previousPrefix.systemText === systemText,
    });
  }

  #encodeImmutableTurns(units: TranscriptUnit[], previousRequest: ScopedRequest | undefined): EncodedJson<string>[] {
    return units.map((unit, index) => {
      const previousUnit = previousRequest?.units[index];
      const cachedTurn = previousUnit && isSameUnit(unit, previousUnit) ? previousRequest.turns[index] : undefined;
      return cachedTurn ?? this.#encodeTurn(unit);
    });
  }

  #encodeMutableTurns(units: TranscriptUnit[]): EncodedJson<string>[] {
    // A single message is seldom sent again, so caching it would cost more than encoding it.
    if (units.length === 1) return units.map((unit) => this.#encodeTurn(unit));
    return units.map((unit) =>
      turnCache.getOrEncode(unit.message, [this.#cacheKey, unit], () => this.#encodeTurn(unit)),
    );
  }

  #encodeTurn(unit: TranscriptUnit): EncodedJson<string> {
    const wire = this.#wire;
    const settings = this.#settings;
    if (unit.message.role === "system")
      return encodeItems([wire.encodeSystem(joinSystemText([unit.message]), settings, 0)]);
    return encodeItems(wire.encodeTurn(toWireTurn(unit, wire, settings), settings));
  }

  /** `encodedTurn` is the encoding of `unit` without a breakpoint, and owns the cache entry. */
  #encodeTurnWithBreakpoint(
    unit: TranscriptUnit | undefined,
    encodedTurn: EncodedJson | undefined,
    breakpointOffset: number,
  ): EncodedJson<string> | undefined {
    if (breakpointOffset === 0 || !encodedTurn || unit?.message.role !== "user") return undefined;
    return turnCache.getOrEncode(encodedTurn, breakpointOffset, () => {
      const turn = { ...toWireTurn(unit, this.#wire, this.#settings), breakpointOffset };
      return encodeItems(this.#wire.encodeTurn(turn, this.#settings));
    });
  }

  #encodeSystem(text: string, breakpointOffset: number): EncodedJson<string> {
    if (this.#lastSystem?.text !== text || this.#lastSystem.breakpointOffset !== breakpointOffset) {
      const json = encodeItems([this.#wire.encodeSystem(text, this.#settings, breakpointOffset)]);
      this.#lastSystem = { text, breakpointOffset, json };
    }
    return this.#lastSystem.json;
  }

  #encodeToolsWithBreakpoint(encoding: ToolsEncoding): EncodedJson<string> {
    encoding.encodedToolsWithBreakpoint ??= this.#encodeTools(encoding.tools, true);
    return encoding.encodedToolsWithBreakpoint;
  }

  #getToolsEncoding(tools: readonly ToolSchema[]): ToolsEncoding | undefined {
    if (!Array.isArray(tools)) throw new ConfigurationError(`tools must be an array, received ${describeValue(tools)}`);
    if (tools.length === 0) return undefined;
    const inputs: unknown[] = [this.#cacheKey];
    for (let index = 0; index < tools.length; index++) {
      const tool: ToolSchema = tools[index];
      if (typeof tool?.name !== "string" || !isRecord(tool.inputSchema)) {
        throw new ConfigurationError(
          `tools[${index}] must have a string name, and a JSON Schema object as its inputSchema, received ${describeValue(tool?.name)} and ${describeValue(tool?.inputSchema)}`,
        );
      }
      inputs.push(tool.name, tool.description, tool.inputSchema);
    }
    // The array is often created for each request, so the first schema owns the cache entry.
    return toolsCache.getOrEncode(tools[0].inputSchema, inputs, () => {
      const toolCopies = tools.map(({ name, description, inputSchema }) => ({
        name,
        description,
        inputSchema: { ...inputSchema },
      }));
      return { tools: toolCopies, encodedTools: this.#encodeTools(toolCopies, false) };
    });
  }

  #encodeTools(tools: readonly ToolSchema[], hasBreakpoint: boolean, isConservative?: boolean): EncodedJson<string> {
    const wire = this.#wire;
    const settings = this.#settings;
    const target = {
      wire: wire.name,
      vendor: settings.vendor.name,
      model: settings.model,
      isConservative,
    };
    const usedNames = new Set<string>();
    const encodedTools = tools.map(({ name, description, inputSchema }, index) => {
      const quotedName = JSON.stringify(name);
      if (usedNames.has(name))
        throw new ConfigurationError(`Two tools are named ${quotedName}; each name in tools must be unique`);
      if (!wire.toolNamePattern.test(name)) {
        throw new ConfigurationError(
          `${target.vendor} needs tool names that match ${wire.toolNamePattern}, received ${quotedName}`,
        );
      }
      usedNames.add(name);
      const loweredTool = { name, description, inputSchema: lowerSchema(inputSchema, target) };
      return wire.encodeTool(loweredTool, settings, hasBreakpoint && index === tools.length - 1);
    });
    return encodeItems(encodedTools);
  }
}

/** Encodes the items of an array without its brackets. */
const encodeItems = (items: unknown[]) => new EncodedJson(serializeJson(items).slice(1, -1));

function omitPath(body: RequestBody, [key, ...childPath]: readonly string[]): RequestBody {
  if (key === undefined) return body;
  const child = body[key];
  if (childPath.length === 0) return { ...body, [key]: undefined };
  return isPlainObject(child) ? { ...body, [key]: omitPath(child, childPath) } : body;
}

/** Objects merge at every depth, `tools` are appended, and `undefined` removes a field. */
function mergeBodies(baseBody: RequestBody, extraBody: RequestBody): RequestBody {
  const mergedBody = { ...baseBody };
  for (const [key, value] of Object.entries(extraBody)) {
    const baseValue = mergedBody[key];
    if (isPlainObject(baseValue) && isPlainObject(value)) mergedBody[key] = mergeBodies(baseValue, value);
    else if (key === "tools" && Array.isArray(baseValue) && Array.isArray(value))
      mergedBody[key] = [...baseValue, ...value];
    else mergedBody[key] = value;
  }
  return mergedBody;
}
