import type { Host } from "../../../agent/host.ts";
import { asCount, asObject, asString, type JsonObject } from "../../../core/coerce-json.ts";
import type { CompletionResponse, Delta } from "../../../core/completion.ts";
import { ProviderError } from "../../../core/errors.ts";
import type { EncodedJson } from "../../../providers/json-encoding.ts";
import { addFinalBreakpoint, CACHE_CONTROL } from "../../../providers/prompt-cache/encode-breakpoints.ts";
import { anthropicWire } from "../../../providers/wires/anthropic.ts";
import type { ModelSettings, RequestBody, Wire } from "../../../providers/wires/wire.ts";
import type { AdapterOptions } from "../harness.ts";
import { SessionClient } from "../session-client.ts";
import { CLOUD_PLACEHOLDER_KEY, isCloudModel } from "./auth.ts";
import type { RelayedRequest } from "./relay-server.ts";
import { getBilledTokenCount } from "./result-message.ts";

const CONNECTION_HEADER_PATTERN = /^(host|connection|keep-alive|content-length|transfer-encoding|accept-encoding)$/;
/** Fields that Claude Code adds by itself, and that some gateways reject. */
const OPTIONAL_FIELDS = ["context_management", "metadata"];
/** Fields that are optional unless the user set `reasoningEffort`. */
const REASONING_FIELDS = ["output_config", "thinking"];
/** Betas that Claude Code does not put in its own requests to Bedrock. */
const FIRST_PARTY_BETA_PATTERN = /^(claude-code|effort)-/;

/**
 * Sends the transcript with the headers, system blocks and parameters of Claude Code's first request. Later requests
 * reuse them, so that a request does not depend on the turn at which its session started.
 */
export class RelayClient extends SessionClient {
  /** The tokens of all requests, failed ones included. NaN once the usage of any request is unknown. */
  billedTokenCount = 0;

  constructor({ headers, query, body }: RelayedRequest, options: AdapterOptions, host: Host) {
    const bodyTemplate: RequestBody = JSON.parse(body.toString());
    const maxTokens = asCount(bodyTemplate.max_tokens);
    // Anthropic accepts no temperature with thinking, so `temperature` disables Claude Code's default thinking.
    if (options.temperature !== undefined && !options.reasoningEffort)
      bodyTemplate.thinking = bodyTemplate.context_management = undefined;
    const optionalFields = options.reasoningEffort ? OPTIONAL_FIELDS : [...OPTIONAL_FIELDS, ...REASONING_FIELDS];
    const isCloud = isCloudModel(options.model);
    const wire: Wire = {
      ...anthropicWire,
      optionalParameters: [
        ...anthropicWire.optionalParameters,
        ...optionalFields.map((name) => ({ pattern: new RegExp(name), path: [name] })),
      ],
      getPath: (model, stream) => anthropicWire.getPath(model, stream) + (query ? `?${query}` : ""),
      // The forwarded headers contain the credentials for Anthropic's own API.
      buildHeaders: (credentials, settings, customHeaders) =>
        anthropicWire.buildHeaders(isCloud ? credentials : { apiKey: undefined }, settings, customHeaders),
      // The cache mark on Claude Code's system blocks also covers the tools.
      encodeTool: (tool, settings) => anthropicWire.encodeTool(tool, settings, false),
      buildBody: (parts, settings) => ({
        ...mergeIntoTemplate(bodyTemplate, anthropicWire.buildBody(parts, settings)),
        ...(parts.cachesConversation ? addCacheMark(parts.turns, settings) : { messages: parts.turns }),
      }),
    };
    super(options, host, wire, {
      headers: selectForwardedHeaders(headers, isCloud),
      settings: {
        vendor: { ...options.model.vendor, defaultOutputTokens: maxTokens },
        // Claude Code has resolved any alias.
        model: asString(bodyTemplate.model),
        maxOutputTokens: options.maxOutputTokens && maxTokens,
        reasoningEffort: undefined,
      },
    });
  }

  protected override async sendRequest(onDelta: (delta: Delta) => void): Promise<CompletionResponse> {
    try {
      const response = await super.sendRequest(onDelta);
      this.billedTokenCount += getBilledTokenCount(response);
      return response;
    } catch (error) {
      if (error instanceof ProviderError) this.billedTokenCount += getBilledTokenCount(error);
      throw error;
    }
  }
}

function selectForwardedHeaders(headers: RelayedRequest["headers"], isCloud: boolean): Record<string, string> {
  const forwardedHeaders: Record<string, string> = {};
  for (const [name, value] of Object.entries(headers)) {
    if (!CONNECTION_HEADER_PATTERN.test(name) && !value?.includes(CLOUD_PLACEHOLDER_KEY))
      forwardedHeaders[name] = String(value);
  }
  if (!isCloud) return forwardedHeaders;
  const { "anthropic-beta": betaHeader = "", ...otherHeaders } = forwardedHeaders;
  const cloudBetas = betaHeader
    .split(",")
    .filter((beta) => !FIRST_PARTY_BETA_PATTERN.test(beta))
    .join(",");
  return cloudBetas ? { ...otherHeaders, "anthropic-beta": cloudBetas } : otherHeaders;
}

function mergeIntoTemplate(
  bodyTemplate: JsonObject,
  { tools, max_tokens, temperature = bodyTemplate.temperature, thinking: ownThinking }: RequestBody,
): RequestBody {
  const thinking = { ...asObject(bodyTemplate.thinking) };
  // A signature from another harness is bound to another system prompt, and the vendor must be told to drop it.
  if (thinking.type === "adaptive") thinking.block_binding ??= asObject(ownThinking).block_binding;
  // The budget must stay below an output limit that has been lowered.
  if (asCount(thinking.budget_tokens) >= asCount(max_tokens)) thinking.budget_tokens = asCount(max_tokens) - 1;
  return { ...bodyTemplate, tools, max_tokens, temperature, thinking: bodyTemplate.thinking && thinking };
}

/** Adds a cache mark to the last block, as Claude Code does: some gateways ignore a top-level mark. */
function addCacheMark(turns: EncodedJson[], { omitsTopLevelBreakpoint }: ModelSettings): RequestBody {
  const markedTurns = addFinalBreakpoint(turns, CACHE_CONTROL);
  return {
    messages: markedTurns ?? turns,
    cache_control: markedTurns || omitsTopLevelBreakpoint ? undefined : CACHE_CONTROL,
  };
}
