import { createHash } from "node:crypto";
import { type Block, extractText, Text, toBlocks } from "../../core/blocks.ts";
import type { ToolCall, ToolSchema } from "../../core/completion.ts";
import { parseJson } from "../../core/json.ts";
import type { Message } from "../../core/messages.ts";
import type { TokenUsage } from "../../core/usage.ts";
import { splitIntoDeltas } from "../script.ts";
import { createPrefixedId } from "../tool-calls.ts";
import {
  createMediaBlock,
  readContentParts,
  readToolChoice,
  readToolSchema,
  rejectContentType,
  requireObject,
  requireObjectArray,
  requireString,
} from "./fields.ts";
import {
  createOutputId,
  createSignature,
  isIssuedWithThinking,
  SIGNATURE_LENGTH,
  verifySignature,
} from "./signatures.ts";
import { TranscriptBuilder } from "./transcript.ts";
import {
  type ApiErrorKind,
  type ApiErrorSpec,
  formatNamedEvent,
  MockApiError,
  type MockProtocol,
  type MockResponse,
  type MutableJsonObject,
  type ParsedRequest,
} from "./wire.ts";

export const anthropicProtocol: MockProtocol = {
  acceptRequest(parsedRequest) {
    const { body, model } = parsedRequest;
    checkSettings(parsedRequest);
    const tools = requireObjectArray(body.tools ?? [], "tools").map((tool) => readToolSchema(tool, tool.input_schema));
    const signer = createSigner(parsedRequest, tools);
    const messages = readMessages(parsedRequest, signer);
    const buildContent = (answer: MockResponse) =>
      buildReplyBlocks(answer, parsedRequest, (text) => signer.signThinking(text, messages));
    return {
      request: { messages, tools, ...readToolChoice(requireObject(body.tool_choice ?? {}, "tool_choice").type) },
      buildBody: (answer) => ({
        ...createEnvelope(model),
        content: buildContent(answer).map(toUnstreamedBlock),
        stop_reason: STOP_REASONS[answer.finishReason],
        usage: answer.usage && { ...formatUsage(answer.usage), service_tier: parsedRequest.tier },
      }),
      buildEvents: (answer) => generateEvents(answer, buildContent(answer), model),
    };
  },
  buildError,
  buildErrorEvent(spec) {
    const { status, body } = buildError(spec);
    // Without `status`, a mid-stream `timeout_error` is classified as a server error.
    return formatNamedEvent("error", spec.kind === "timeout" ? { ...body, error: { ...body.error, status } } : body);
  },
  hasMalformedFinishReason: true,
};

const ERRORS: Record<ApiErrorKind, [status: number, type: string, message: string]> = {
  rate_limit: [429, "rate_limit_error", "This request would exceed your organization's rate limit."],
  overloaded: [529, "overloaded_error", "Overloaded"],
  no_capacity: [529, "overloaded_error", "Overloaded"],
  server: [500, "api_error", "Internal server error"],
  timeout: [408, "timeout_error", "Request timed out."],
  auth: [401, "authentication_error", "invalid x-api-key"],
  permission: [403, "permission_error", "Your API key does not have permission to use the specified resource."],
  unknown_model: [404, "not_found_error", "model: not found"],
  quota: [400, "invalid_request_error", "Your credit balance is too low to access the Anthropic API."],
  context_length: [400, "invalid_request_error", "prompt is too long: 204800 tokens > 200000 maximum"],
  invalid_request: [400, "invalid_request_error", "The request has an invalid value."],
  malformed: [400, "invalid_request_error", "The model's output did not match the schema."],
};

function buildError(spec: ApiErrorSpec) {
  const [status, type, message] = ERRORS[spec.kind];
  return {
    status: spec.status ?? status,
    body: { type: "error", error: { type, message: spec.message ?? message }, request_id: createPrefixedId("req_") },
  };
}

function checkSettings({ body, headers, tier }: ParsedRequest): void {
  if (tier === "flex") throw new MockApiError("service_tier: Input should be 'auto' or 'standard_only'");
  if (typeof body.max_tokens !== "number") throw new MockApiError("max_tokens: Field required");
  if (body.max_tokens === 0 && body.stream) throw new MockApiError("stream is not supported when max_tokens is 0");
  const removedParameter = ["temperature", "top_p", "top_k"].find((name) => name in body);
  if (removedParameter && headers["anthropic-version"] === "2026-10-21") {
    throw new MockApiError(`${removedParameter}: Extra inputs are not permitted`);
  }
}

const THINKING_BINDING_MODELS = /(opus|sonnet)-5-[56]\b|fable-5-[12]\b/;

type Signer = {
  signThinking(thinking: string, precedingMessages: Message[]): string;
  verifyBlock(block: MutableJsonObject, precedingMessages: Message[]): void;
};

/** A signature covers its text and, on the newest models, the prefix. `precedingMessages` must only grow between calls. */
function createSigner({ model, body, headers }: ParsedRequest, tools: ToolSchema[]): Signer {
  const bindsThinking = THINKING_BINDING_MODELS.test(model);
  const binding = requireObject(
    requireObject(body.thinking ?? {}, "thinking").block_binding ?? {},
    "thinking.block_binding",
  );
  const dropsUnboundBlocks =
    binding.prefix_mismatch_behavior === "drop_block" &&
    String(headers["anthropic-beta"]).includes("thinking-binding-controls");
  const prefixHash = createHash("sha256").update(bindsThinking ? JSON.stringify(tools) : "");
  let hashedCount = 0;

  function computePrefixDigest(precedingMessages: Message[]): string {
    for (const message of precedingMessages.slice(hashedCount)) {
      const content = toBlocks(message.content).filter((block) => block.type !== "thinking" && block.type !== "text");
      prefixHash.update(JSON.stringify({ ...message, content: [extractText(message.content), content] }));
    }
    hashedCount = precedingMessages.length;
    return prefixHash.copy().digest("hex");
  }

  return {
    signThinking: (thinking, precedingMessages) =>
      createSignature("anthropic", thinking) +
      (bindsThinking ? createSignature(computePrefixDigest(precedingMessages)) : ""),
    verifyBlock(block, precedingMessages) {
      const signature = requireString(block.signature, "A thinking block's signature");
      const prefixSignature = signature.slice(SIGNATURE_LENGTH);
      if (
        !verifySignature(signature.slice(0, SIGNATURE_LENGTH), "anthropic", block.thinking) ||
        prefixSignature.length % SIGNATURE_LENGTH !== 0
      ) {
        throw new MockApiError("Invalid `signature` in `thinking` block");
      }
      if (
        bindsThinking &&
        prefixSignature &&
        !dropsUnboundBlocks &&
        !verifySignature(prefixSignature, computePrefixDigest(precedingMessages))
      ) {
        throw new MockApiError(
          "Invalid `signature` in `thinking` block. The block is bound to a different conversation.",
        );
      }
    },
  };
}

function readMessages(parsedRequest: ParsedRequest, signer: Signer): Message[] {
  const { body } = parsedRequest;
  const transcript = new TranscriptBuilder();
  const callIds = new Set<string>();
  if (body.system) transcript.addMessage("system", readContentParts(body.system, "system").map(readText));
  for (const { role, content } of requireObjectArray(body.messages, "messages")) {
    const blocks = readContentParts(content, "content");
    if (role === "system")
      transcript.addMessage("system", blocks.filter((block) => block.type === "text").map(readText));
    else if (blocks.length === 0) throw new MockApiError("All messages must have non-empty content");
    else if (role === "user") readUserMessage(blocks, transcript);
    else if (role === "assistant") {
      const contentBlocks = blocks.flatMap((block): Block | [] => {
        if (block.type === "tool_use") return [];
        if (block.type === "redacted_thinking") throw new MockApiError("Invalid `data` in `redacted_thinking` block");
        if (block.type !== "thinking") return readText(block);
        signer.verifyBlock(block, transcript.messages);
        return { type: "thinking", text: requireString(block.thinking, "thinking") };
      });
      const calls = blocks.filter((block) => block.type === "tool_use").map((block) => readCall(block, callIds));
      transcript.addAssistantMessage(contentBlocks, calls);
    } else throw new MockApiError(`Unknown role ${JSON.stringify(role)}`);
  }
  const messages = transcript.build();
  requireLastThinking(messages, parsedRequest);
  return messages;
}

/** Thinking is required only in the last assistant message, if that has tool calls. */
function requireLastThinking(messages: Message[], parsedRequest: ParsedRequest): void {
  const lastReply = messages.findLast((message) => message.role === "assistant");
  if (!lastReply?.toolCalls?.some((call) => isIssuedWithThinking(call.id, parsedRequest))) return;
  if (toBlocks(lastReply.content)[0]?.type === "thinking") return;
  if (requireObject(parsedRequest.body.thinking ?? {}, "thinking").type === "disabled") return;
  throw new MockApiError("The final `assistant` message must start with its `thinking` block");
}

function readUserMessage(blocks: MutableJsonObject[], transcript: TranscriptBuilder): void {
  const firstNonResultIndex = blocks.findIndex((block) => block.type !== "tool_result");
  const results = firstNonResultIndex < 0 ? blocks : blocks.slice(0, firstNonResultIndex);
  for (const result of results) {
    const content = result.content === "" ? [] : readContentParts(result.content, "A tool result's content");
    const isError = result.is_error === true;
    const readResultBlock = (block: MutableJsonObject) =>
      typeof result.content === "string" ? Text(result.content) : isError ? readText(block) : readInput(block);
    transcript.addToolResult(requireString(result.tool_use_id, "tool_use_id"), content.map(readResultBlock), isError);
  }
  transcript.assertNoPendingCalls();
  if (firstNonResultIndex >= 0) transcript.addMessage("user", blocks.slice(firstNonResultIndex).map(readInput));
}

function readText(block: MutableJsonObject): Block {
  if (block.type !== "text") rejectContentType(block.type, "text-only content");
  const text = requireString(block.text, "text");
  if (!text.trim()) throw new MockApiError("Text content blocks must contain non-whitespace text");
  return Text(text);
}

function readInput(block: MutableJsonObject): Block {
  if (block.type !== "image" && block.type !== "document") return readText(block);
  const source = requireObject(block.source, "source");
  if (source.type === "url") return { type: "image", url: requireString(source.url, "source.url") };
  const mediaType = requireString(source.media_type, "source.media_type");
  if (block.type === "image" && !/^image\/(jpeg|png|gif|webp)$/.test(mediaType))
    rejectContentType(mediaType, "an image block");
  const data = requireString(source.data, "source.data");
  return createMediaBlock(mediaType, source.type === "text" ? Buffer.from(data).toString("base64") : data, block.title);
}

function readCall(block: MutableJsonObject, usedIds: Set<string>): ToolCall {
  const id = requireString(block.id, "tool_use.id");
  if (!/^[a-zA-Z0-9_-]{1,64}$/.test(id)) throw new MockApiError(`tool_use.id ${id} should match ^[a-zA-Z0-9_-]{1,64}$`);
  if (usedIds.has(id)) throw new MockApiError(`Duplicate tool call id ${id}: \`tool_use\` ids must be unique`);
  usedIds.add(id);
  return {
    id,
    name: requireString(block.name, "tool_use.name"),
    arguments: requireObject(block.input, "tool_use.input"),
  };
}

type ReplyBlock =
  | { type: "thinking"; thinking: string; signature: string }
  | { type: "text"; text: string }
  | { type: "tool_use"; id: string; name: string; input: string };

function buildReplyBlocks(
  { text, thinking, calls }: MockResponse,
  parsedRequest: ParsedRequest,
  signThinking: (text: string) => string,
) {
  const blocks: ReplyBlock[] = [];
  if (thinking) blocks.push({ type: "thinking", thinking, signature: signThinking(thinking) });
  if (text) blocks.push({ type: "text", text });
  for (const { id = createOutputId(thinking, "toolu_", parsedRequest), name, arguments: input } of calls) {
    blocks.push({ type: "tool_use", id, name, input });
  }
  return blocks;
}

/** Only a stream can carry invalid JSON arguments. Unstreamed, `input` is their raw text. */
function toUnstreamedBlock(block: ReplyBlock): MutableJsonObject {
  return block.type === "tool_use" ? { ...block, input: parseJson(block.input.trim() || "{}") ?? block.input } : block;
}

const STOP_REASONS = {
  stop: "end_turn",
  tool_calls: "tool_use",
  length: "max_tokens",
  content_filter: "refusal",
  malformed: "schema_enforcement_failed",
  interrupted: null,
};

const createEnvelope = (model: string) => ({
  id: createPrefixedId("msg_"),
  type: "message",
  role: "assistant",
  model,
  stop_sequence: null,
});

const formatUsage = (usage: TokenUsage) => ({
  input_tokens: Math.max(0, usage.promptTokens - usage.cachedTokens - usage.cacheWriteTokens),
  cache_read_input_tokens: usage.cachedTokens,
  cache_creation_input_tokens: usage.cacheWriteTokens,
  output_tokens: usage.completionTokens,
  output_tokens_details: { thinking_tokens: usage.reasoningTokens },
});

function* generateEvents({ finishReason, usage }: MockResponse, blocks: ReplyBlock[], model: string): Iterable<string> {
  // Clients dereference `usage` unchecked, so a reply without usage has an empty object.
  const initialUsage = usage ? formatUsage({ ...usage, completionTokens: 1, reasoningTokens: 0 }) : {};
  yield formatNamedEvent("message_start", {
    message: { ...createEnvelope(model), content: [], stop_reason: null, usage: initialUsage },
  });
  yield formatNamedEvent("ping");
  for (const [index, block] of blocks.entries()) {
    const [emptyFields, deltas] = splitBlock(block);
    yield formatNamedEvent("content_block_start", { index, content_block: { ...block, ...emptyFields } });
    for (const delta of deltas) yield formatNamedEvent("content_block_delta", { index, delta });
    if (finishReason !== "interrupted") yield formatNamedEvent("content_block_stop", { index });
  }
  if (finishReason === "interrupted") return;
  const delta = { stop_reason: STOP_REASONS[finishReason], stop_sequence: null };
  yield formatNamedEvent("message_delta", { delta, usage: usage ? formatUsage(usage) : {} });
  yield formatNamedEvent("message_stop");
}

function splitBlock(block: ReplyBlock): [empty: MutableJsonObject, deltas: MutableJsonObject[]] {
  if (block.type === "text")
    return [{ text: "" }, splitIntoDeltas(block.text).map((text) => ({ type: "text_delta", text }))];
  if (block.type === "tool_use") {
    return [
      { input: {} },
      splitIntoDeltas(block.input).map((json) => ({ type: "input_json_delta", partial_json: json })),
    ];
  }
  const thinkingDeltas = splitIntoDeltas(block.thinking).map((thinking) => ({ type: "thinking_delta", thinking }));
  return [
    { thinking: "", signature: "" },
    [...thinkingDeltas, { type: "signature_delta", signature: block.signature }],
  ];
}
