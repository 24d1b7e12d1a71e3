import { type Block, Text } from "../../core/blocks.ts";
import type { ToolCall } from "../../core/completion.ts";
import type { TokenUsage } from "../../core/usage.ts";
import { type ScriptRequest, splitIntoDeltas } from "../script.ts";
import { createPrefixedId, parseToolCall } from "../tool-calls.ts";
import {
  createMediaBlock,
  readToolChoice,
  readToolSchema,
  rejectContentType,
  requireObject,
  requireObjectArray,
  requireString,
} from "./fields.ts";
import { createSignature, verifySignature } from "./signatures.ts";
import { TranscriptBuilder } from "./transcript.ts";
import {
  type ApiErrorKind,
  type ApiErrorSpec,
  formatDataEvent,
  MockApiError,
  type MockProtocol,
  type MockResponse,
  type MutableJsonObject,
  type ParsedRequest,
} from "./wire.ts";

export const geminiProtocol: MockProtocol = {
  acceptRequest: (parsedRequest) => ({
    request: readRequest(parsedRequest),
    buildBody(answer) {
      const { parts, ...metadata } = buildReply(answer, parsedRequest.model, (text) => (text ? [text] : []));
      return buildChunk(parsedRequest, parts, metadata);
    },
    *buildEvents(answer) {
      const { parts, ...metadata } = buildReply(answer, parsedRequest.model, splitIntoDeltas);
      // The calls share the last event, since Google's SDK creates one `Content` for each event.
      const firstCallIndex = parts.findIndex((part) => part.functionCall);
      const finalParts =
        answer.finishReason === "interrupted"
          ? undefined
          : parts.splice(firstCallIndex < 0 ? parts.length - 1 : firstCallIndex);
      for (const part of parts) yield formatDataEvent(buildChunk(parsedRequest, [part]));
      if (finalParts) yield formatDataEvent(buildChunk(parsedRequest, finalParts, metadata));
    },
  }),
  buildError,
  buildErrorEvent: (spec) => formatDataEvent(buildError(spec).body),
  hasMalformedFinishReason: true,
};

const createErrorDetail = (type: string, fields: MutableJsonObject) => ({
  "@type": `type.googleapis.com/google.rpc.${type}`,
  ...fields,
});

const createQuotaFailure = (period: string) =>
  createErrorDetail("QuotaFailure", { violations: [{ quotaId: `GenerateRequestsPer${period}PerProjectPerModel` }] });

const QUOTA_MESSAGE = "You exceeded your current quota, please check your plan and billing details.";

const ERRORS: Record<ApiErrorKind, [code: number, status: string, message: string, ...details: MutableJsonObject[]]> = {
  rate_limit: [429, "RESOURCE_EXHAUSTED", QUOTA_MESSAGE, createQuotaFailure("Minute")],
  overloaded: [503, "UNAVAILABLE", "The model is overloaded. Please try again later."],
  no_capacity: [503, "UNAVAILABLE", "The service is currently unavailable."],
  server: [500, "INTERNAL", "An internal error has occurred."],
  timeout: [408, "DEADLINE_EXCEEDED", "The request timed out."],
  auth: [400, "INVALID_ARGUMENT", "API key not valid.", createErrorDetail("ErrorInfo", { reason: "API_KEY_INVALID" })],
  permission: [403, "PERMISSION_DENIED", "The caller does not have permission."],
  unknown_model: [404, "NOT_FOUND", "The model is not found for this API version."],
  quota: [429, "RESOURCE_EXHAUSTED", QUOTA_MESSAGE, createQuotaFailure("Day")],
  context_length: [
    400,
    "INVALID_ARGUMENT",
    "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).",
  ],
  invalid_request: [400, "INVALID_ARGUMENT", "Request contains an invalid argument."],
  malformed: [400, "INVALID_ARGUMENT", "Malformed function call."],
};

function buildError(spec: ApiErrorSpec): { status: number; body: MutableJsonObject } {
  const [defaultCode, status, message, ...details] = ERRORS[spec.kind];
  const { status: code = defaultCode, retryAfterMs } = spec;
  if (retryAfterMs !== undefined)
    details.push(createErrorDetail("RetryInfo", { retryDelay: `${retryAfterMs / 1000}s` }));
  return { status: code, body: { error: { code, message: spec.message ?? message, status, details } } };
}

/** Before version 3 there are no call ids, no required signatures and no media in results. */
const isLegacyModel = (model: string) => /gemini-[12]\./.test(model);

const SKIP_SIGNATURE = "skip_thought_signature_validator";

function readRequest({ body, model }: ParsedRequest): ScriptRequest {
  const transcript = new TranscriptBuilder();
  if (body.systemInstruction) {
    const { parts } = requireObject(body.systemInstruction, "systemInstruction");
    transcript.addMessage("system", requireObjectArray(parts, "systemInstruction.parts").flatMap(readPart));
  }
  const contents = readContents(body.contents);
  const turnStartIndex = contents.findLastIndex(
    ({ role, parts }) => role === "user" && parts.some((part) => !part.functionResponse),
  );
  for (const [index, { role, parts }] of contents.entries()) {
    if (role === "model") {
      checkSignatures(parts, index > turnStartIndex && !isLegacyModel(model));
      const calls = parts
        .filter((part) => part.functionCall)
        .map((part, callIndex) => readCall(part, `call_${index}_${callIndex}`));
      transcript.addAssistantMessage(
        mergeTextBlocks(parts.filter((part) => !part.functionCall).flatMap(readPart)),
        calls,
      );
    } else if (role === "user") {
      for (const part of parts) if (part.functionResponse) readResult(part, transcript, model);
      transcript.assertNoPendingCalls();
      const userParts = parts.filter((part) => !part.functionResponse);
      if (userParts.length > 0) transcript.addMessage("user", userParts.flatMap(readPart));
    } else throw new MockApiError(`Unknown role ${JSON.stringify(role)}: please use user or model`);
  }
  const declarations = requireObjectArray(body.tools ?? [], "tools").flatMap((tool) =>
    requireObjectArray(tool.functionDeclarations ?? [], "functionDeclarations"),
  );
  const { functionCallingConfig = {} } = requireObject(body.toolConfig ?? {}, "toolConfig");
  const { mode } = requireObject(functionCallingConfig, "functionCallingConfig");
  return {
    messages: transcript.build(),
    tools: declarations.map((tool) => readToolSchema(tool, tool.parametersJsonSchema ?? tool.parameters)),
    ...readToolChoice(mode && requireString(mode, "mode").toLowerCase()),
  };
}

/** Google's SDK returns a streamed reply as several contents. They are merged, up to the one with function calls. */
function readContents(value: unknown): { role: unknown; parts: MutableJsonObject[] }[] {
  const contents: ReturnType<typeof readContents> = [];
  for (const { role = "user", parts: rawParts } of requireObjectArray(value, "contents")) {
    const parts = requireObjectArray(rawParts, "parts");
    if (parts.length === 0) throw new MockApiError("contents.parts must not be empty");
    const lastContent = contents.at(-1);
    const isContinuation =
      role === "model" && lastContent?.role === role && !lastContent.parts.some((part) => part.functionCall);
    if (isContinuation) lastContent.parts.push(...parts);
    else contents.push({ role, parts: [...parts] });
  }
  return contents;
}

/** The function name that a signature covers, or undefined for a text part. */
const getSignatureSubject = (part: MutableJsonObject) => requireObject(part.functionCall ?? {}, "functionCall").name;

function checkSignatures(parts: MutableJsonObject[], isRequired: boolean): void {
  for (const part of parts) {
    const { thoughtSignature = SKIP_SIGNATURE } = part;
    if (
      thoughtSignature !== SKIP_SIGNATURE &&
      !verifySignature(thoughtSignature, "gemini", getSignatureSubject(part))
    ) {
      throw new MockApiError("Corrupted thought signature.");
    }
  }
  const firstCall = parts.find((part) => part.functionCall);
  if (isRequired && firstCall && !firstCall.thoughtSignature) {
    throw new MockApiError(
      `Function call ${getSignatureSubject(firstCall)} is missing a thought_signature in functionCall parts.`,
    );
  }
}

function readPart(part: MutableJsonObject): Block | [] {
  if (part.inlineData) {
    const { mimeType, data } = requireObject(part.inlineData, "inlineData");
    return createMediaBlock(requireString(mimeType, "inlineData.mimeType"), requireString(data, "inlineData.data"));
  }
  if (part.fileData)
    return { type: "image", url: requireString(requireObject(part.fileData, "fileData").fileUri, "fileUri") };
  if (part.text) return { type: part.thought ? "thinking" : "text", text: requireString(part.text, "text") };
  if (part.thoughtSignature) return [];
  if (part.text === "") throw new MockApiError("A text part must not be empty");
  return rejectContentType(Object.keys(part).join(), "this content");
}

/** Merges adjacent text fragments, which clients return as they were streamed or signed. */
function mergeTextBlocks(fragments: Block[]): Block[] {
  const blocks: Block[] = [];
  for (const fragment of fragments) {
    const lastBlock = blocks.at(-1);
    if (lastBlock?.type === fragment.type && "text" in lastBlock && "text" in fragment) lastBlock.text += fragment.text;
    else blocks.push(fragment);
  }
  return blocks;
}

function readCall(part: MutableJsonObject, fallbackId: string): ToolCall {
  const { id = fallbackId, name, args = {} } = requireObject(part.functionCall, "functionCall");
  return {
    id: requireString(id, "functionCall.id"),
    name: requireString(name, "functionCall.name"),
    arguments: requireObject(args, "functionCall.args"),
  };
}

function readResult(part: MutableJsonObject, transcript: TranscriptBuilder, model: string): void {
  const result = requireObject(part.functionResponse, "functionResponse");
  const media = requireObjectArray(result.parts ?? [], "functionResponse.parts").flatMap(readPart);
  if (media.length > 0 && isLegacyModel(model))
    throw new MockApiError(`${model} takes no media in a function response`);
  const response = requireObject(result.response, "functionResponse.response");
  const value = response.error ?? response.output ?? response;
  const text = typeof value === "string" ? value : JSON.stringify(value);
  const name = requireString(result.name, "functionResponse.name");
  const callId = result.id ?? transcript.pendingCalls.find((call) => call.name === name)?.id ?? name;
  transcript.addToolResult(
    requireString(callId, "functionResponse.id"),
    text ? [Text(text), ...media] : media,
    "error" in response,
  );
}

const FINISH_REASONS = {
  stop: "STOP",
  tool_calls: "STOP",
  length: "MAX_TOKENS",
  content_filter: "SAFETY",
  malformed: "MALFORMED_FUNCTION_CALL",
  interrupted: undefined,
};

type ResponseMetadata = { finishReason?: string; usage?: TokenUsage };

function buildReply(
  answer: MockResponse,
  model: string,
  splitText: (text: string) => string[],
): ResponseMetadata & { parts: MutableJsonObject[] } {
  const calls = answer.calls.map((call) => parseToolCall(call.id ?? createPrefixedId(""), call.name, call.arguments));
  // `args` is an object in this protocol, so invalid JSON becomes `MALFORMED_FUNCTION_CALL`.
  const hasInvalidArguments = calls.some((call) => call.invalidArguments !== undefined);
  const callParts = (hasInvalidArguments ? [] : calls).map(({ id, name, arguments: args }): MutableJsonObject => {
    return { functionCall: { ...(!isLegacyModel(model) && { id }), name, args } };
  });
  const parts: MutableJsonObject[] = [
    ...splitText(answer.thinking).map((text) => ({ text, thought: true })),
    ...splitText(answer.text).map((text) => ({ text })),
    ...callParts,
  ];
  const signedPart = callParts[0] ?? (answer.thinking && answer.text ? parts.at(-1) : undefined);
  if (signedPart && (answer.thinking || !isLegacyModel(model)))
    signedPart.thoughtSignature = createSignature("gemini", getSignatureSubject(signedPart));
  const finishReason = FINISH_REASONS[answer.finishReason];
  return {
    parts,
    finishReason: hasInvalidArguments && finishReason === "STOP" ? FINISH_REASONS.malformed : finishReason,
    usage: answer.usage,
  };
}

function buildChunk(
  { model, tier }: ParsedRequest,
  parts: MutableJsonObject[],
  { finishReason, usage }: ResponseMetadata = {},
): MutableJsonObject {
  return {
    candidates: [{ content: { role: "model", ...(parts.length > 0 && { parts }) }, finishReason, index: 0 }],
    usageMetadata: usage && {
      promptTokenCount: usage.promptTokens,
      cachedContentTokenCount: usage.cachedTokens,
      candidatesTokenCount: usage.completionTokens - usage.reasoningTokens,
      thoughtsTokenCount: usage.reasoningTokens,
      totalTokenCount: usage.totalTokens,
      serviceTier: tier === "flex" ? tier : undefined,
    },
    modelVersion: model,
  };
}
