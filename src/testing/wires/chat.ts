import { type Block, Text } from "../../core/blocks.ts";
import type { ToolCall } from "../../core/completion.ts";
import type { TokenUsage } from "../../core/usage.ts";
import { type ScriptRequest, splitIntoDeltas } from "../script.ts";
import { createPrefixedId, parseToolCall } from "../tool-calls.ts";
import {
  parseMediaUrl,
  readContentParts,
  readToolChoice,
  readToolSchema,
  rejectContentType,
  requireObject,
  requireObjectArray,
  requireString,
} from "./fields.ts";
import { buildInBandError, buildOpenAIError } from "./openai-errors.ts";
import {
  createOutputId,
  createSignature,
  isIssuedWithThinking,
  matchesThinking,
  verifySignature,
} from "./signatures.ts";
import { TranscriptBuilder } from "./transcript.ts";
import {
  type ApiErrorSpec,
  formatDataEvent,
  MockApiError,
  type MockProtocol,
  type MockResponse,
  type MutableJsonObject,
  type ParsedRequest,
} from "./wire.ts";

export const chatProtocol: MockProtocol = {
  acceptRequest: (parsedRequest) => ({
    request: readRequest(parsedRequest),
    buildBody: (answer) => buildCompletion(answer, parsedRequest),
    buildEvents: (answer) => generateChunks(answer, parsedRequest),
  }),
  buildError,
  buildErrorEvent: (spec) =>
    formatDataEvent({ choices: [{ index: 0, delta: {}, finish_reason: "error" }], error: buildInBandError(spec) }),
  hasMalformedFinishReason: false,
};

function buildError(spec: ApiErrorSpec, vendor: string | undefined): { status: number; body: MutableJsonObject } {
  const { status: defaultStatus, error } = buildOpenAIError(spec);
  const isPrepaid = vendor === "deepseek" || vendor === "openrouter";
  const status = isPrepaid && spec.kind === "quota" ? 402 : defaultStatus;
  if (vendor === "mistral") return { status, body: { object: "error", ...error } };
  const hasNumericCode = vendor === "openrouter" && spec.kind !== "malformed";
  return { status, body: { error: hasNumericCode ? { ...error, code: status } : error } };
}

function readRequest(parsedRequest: ParsedRequest): ScriptRequest {
  const { body, vendor } = parsedRequest;
  if (vendor === "mistral") rejectUnknownMistralFields(body, ["store", "max_completion_tokens"]);
  const transcript = new TranscriptBuilder();
  for (const message of requireObjectArray(body.messages, "messages")) {
    const { role } = message;
    if (role === "assistant") {
      const calls = requireObjectArray(message.tool_calls ?? [], "tool_calls").map((call) => readCall(call, vendor));
      if (calls.length === 0 && (message.content ?? null) === null) {
        throw new MockApiError("An assistant message needs content or tool_calls");
      }
      const thinking = readThinking(message, calls, parsedRequest);
      const blocks = readContent(message, vendor).filter((block) => block.type !== "text" || block.text);
      transcript.addAssistantMessage(thinking ? [{ type: "thinking", text: thinking }, ...blocks] : blocks, calls);
    } else if (role === "tool") {
      transcript.addToolResult(requireString(message.tool_call_id, "tool_call_id"), readContent(message, vendor));
    } else if (role === "user" || role === "system" || role === "developer") {
      transcript.addMessage(role === "user" ? role : "system", readContent(message, vendor));
    } else throw new MockApiError(`Unknown role ${JSON.stringify(role)}`);
  }
  const tools = requireObjectArray(body.tools ?? [], "tools").map((tool) =>
    requireObject(tool.function, "A tool's function"),
  );
  return {
    messages: transcript.build(),
    tools: tools.map((tool) => readToolSchema(tool, tool.parameters)),
    ...readToolChoice(body.tool_choice),
  };
}

function rejectUnknownMistralFields(fields: MutableJsonObject, unknownNames: string[]): void {
  const name = unknownNames.find((candidate) => candidate in fields);
  if (name) throw new MockApiError(`Extra inputs are not permitted: ${name}`, { status: 422 });
}

function readContent({ role, content }: MutableJsonObject, vendor: string | undefined): Block[] {
  return readContentParts(content, "content").map((part) => {
    if (part.type === "text") return Text(requireString(part.text, "text"));
    if (role === "assistant" && part.type === "refusal") return Text(requireString(part.refusal, "refusal"));
    if (role === "assistant" && part.type === "thinking" && (vendor ?? "mistral") === "mistral") {
      return { type: "thinking", text: joinText(requireObjectArray(part.thinking, "thinking")) };
    }
    if (role === "user" && part.type === "image_url") {
      return parseMediaUrl(requireString(requireObject(part.image_url, "image_url").url, "image_url.url"));
    }
    if (role === "user" && part.type === "document_url") {
      return parseMediaUrl(requireString(part.document_url, "document_url"), part.document_name);
    }
    if (role !== "user" || part.type !== "file") return rejectContentType(part.type, `a message with role ${role}`);
    const file = requireObject(part.file, "file");
    return parseMediaUrl(requireString(file.file_data, "file.file_data"), file.filename);
  });
}

const joinText = (parts: MutableJsonObject[]) => parts.map((delta) => delta.text ?? "").join("");

function readCall(call: MutableJsonObject, vendor: string | undefined): ToolCall {
  const id = requireString(call.id, "A tool call's id");
  if (vendor === "mistral" && !/^[a-zA-Z0-9]{9}$/.test(id)) {
    throw new MockApiError(`Tool call id was ${id} but must be a-z, A-Z, 0-9, with a length of 9`);
  }
  if ((vendor ?? "openai") === "openai" && id.length > 40) {
    throw new MockApiError(`Tool call id ${id} has more than 40 characters`);
  }
  const { name, arguments: text } = requireObject(call.function, "A tool call's function");
  return parseToolCall(id, requireString(name, "function.name"), requireString(text, "function.arguments"));
}

/** Validates an assistant message's reasoning fields against the vendor's rules, and returns their text. */
function readThinking(message: MutableJsonObject, calls: ToolCall[], parsedRequest: ParsedRequest): string {
  const { vendor, body } = parsedRequest;
  if (vendor === "mistral")
    rejectUnknownMistralFields(message, ["reasoning", "reasoning_content", "reasoning_details"]);
  const details = requireObjectArray(message.reasoning_details ?? [], "reasoning_details");
  if (details.length > 0) {
    const lastDetail = details.at(-1);
    if (vendor === "openrouter" && verifySignature(lastDetail?.data, vendor, joinText(details)))
      return joinText(details);
    throw new MockApiError("reasoning_details was altered, or came from elsewhere");
  }
  const callWithThinking = calls.find((call) => isIssuedWithThinking(call.id, parsedRequest));
  if (callWithThinking && vendor === "openrouter")
    throw new MockApiError(`The reasoning_details of call ${callWithThinking.id} is missing`);
  const isThinkingEnabled = vendor === "deepseek" && requireObject(body.thinking ?? {}, "thinking").type !== "disabled";
  if (
    callWithThinking &&
    isThinkingEnabled &&
    !matchesThinking(callWithThinking.id, String(message.reasoning_content))
  ) {
    throw new MockApiError("The reasoning_content in the thinking mode must be passed back to the API, unchanged");
  }
  return requireString(message.reasoning_content ?? message.reasoning ?? "", "reasoning_content");
}

/** Formats thinking text in the fields that `vendor` uses. */
function formatThinking(text: string, vendor: string | undefined): MutableJsonObject {
  if (vendor === "mistral") return { content: [createThinkingPart(text)] };
  if (vendor === "openrouter") return { reasoning: text, reasoning_details: [createTextDetail(text)] };
  return ["groq", "cerebras", "ollama", "vllm"].includes(vendor ?? "")
    ? { reasoning: text }
    : { reasoning_content: text };
}

const createThinkingPart = (text: string) => ({ type: "thinking", thinking: [Text(text)] });
const createTextDetail = (text: string) => ({ type: "reasoning.text", text, format: "unknown", index: 0 });
const createEncryptedDetail = (text: string) => ({
  type: "reasoning.encrypted",
  data: createSignature("openrouter", text),
  format: "unknown",
  index: 1,
});

function formatToolCalls({ calls, thinking }: MockResponse, parsedRequest: ParsedRequest) {
  return calls.map(({ id, name, arguments: text }) => ({
    id:
      id ??
      (parsedRequest.vendor === "mistral" ? createPrefixedId("", 9) : createOutputId(thinking, "call_", parsedRequest)),
    type: "function",
    function: { name, arguments: text },
  }));
}

function formatUsage(usage: TokenUsage, vendor: string | undefined): MutableJsonObject {
  return {
    prompt_tokens: usage.promptTokens,
    completion_tokens: usage.completionTokens - (vendor === "xai" ? usage.reasoningTokens : 0),
    total_tokens: usage.totalTokens,
    prompt_tokens_details: { cached_tokens: usage.cachedTokens, cache_write_tokens: usage.cacheWriteTokens },
    completion_tokens_details: { reasoning_tokens: usage.reasoningTokens },
  };
}

const createEnvelope = (kind: string, { model, tier }: ParsedRequest) => ({
  id: createPrefixedId("chatcmpl-"),
  object: kind,
  created: Math.floor(Date.now() / 1000),
  model,
  service_tier: tier === "flex" ? tier : undefined,
});

function buildCompletion(answer: MockResponse, parsedRequest: ParsedRequest): MutableJsonObject {
  const { text, thinking, calls, finishReason, usage } = answer;
  const { vendor } = parsedRequest;
  const message: MutableJsonObject = {
    role: "assistant",
    content: text || (calls.length > 0 ? null : ""),
    refusal: null,
  };
  if (thinking) Object.assign(message, formatThinking(thinking, vendor));
  if (thinking && text && vendor === "mistral") message.content = [createThinkingPart(thinking), Text(text)];
  if (thinking && vendor === "openrouter") {
    message.reasoning_details = [createTextDetail(thinking), createEncryptedDetail(thinking)];
  }
  if (calls.length > 0) message.tool_calls = formatToolCalls(answer, parsedRequest);
  return {
    ...createEnvelope("chat.completion", parsedRequest),
    choices: [{ index: 0, message, logprobs: null, finish_reason: finishReason }],
    usage: usage && formatUsage(usage, vendor),
  };
}

function* generateChunks(answer: MockResponse, parsedRequest: ParsedRequest): Iterable<string> {
  const { text, thinking, finishReason } = answer;
  const { vendor, body } = parsedRequest;
  const envelope = createEnvelope("chat.completion.chunk", parsedRequest);
  const formatChunk = (delta: MutableJsonObject, reason: string | null = null, usage?: MutableJsonObject) =>
    formatDataEvent({ ...envelope, choices: [{ index: 0, delta, finish_reason: reason }], usage });

  yield formatChunk({ role: "assistant", content: "" });
  for (const delta of splitIntoDeltas(thinking)) yield formatChunk(formatThinking(delta, vendor));
  if (thinking && vendor === "openrouter") yield formatChunk({ reasoning_details: [createEncryptedDetail(thinking)] });
  for (const content of splitIntoDeltas(text)) yield formatChunk({ content });
  if (finishReason === "interrupted") return;
  for (const [index, call] of formatToolCalls(answer, parsedRequest).entries()) {
    yield formatChunk({ tool_calls: [{ index, ...call, function: { name: call.function.name, arguments: "" } }] });
    for (const delta of splitIntoDeltas(call.function.arguments)) {
      yield formatChunk({ tool_calls: [{ index, function: { arguments: delta } }] });
    }
  }
  const usage = answer.usage && formatUsage(answer.usage, vendor);
  const includesUsage = requireObject(body.stream_options ?? {}, "stream_options").include_usage;
  // Mistral sends usage without `include_usage`, and a client of the bare URL may be a Mistral client.
  yield formatChunk({}, finishReason, !includesUsage && (vendor ?? "mistral") === "mistral" ? usage : undefined);
  if (includesUsage && usage) yield formatDataEvent({ ...envelope, choices: [], usage });
  yield "data: [DONE]\n\n";
}
