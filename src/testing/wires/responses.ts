import { LRUCache } from "lru-cache";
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
  requireObjectArray,
  requireString,
} from "./fields.ts";
import { buildInBandError, buildOpenAIError } from "./openai-errors.ts";
import { createOutputId, createSignature, isIssuedWithThinking, verifySignature } from "./signatures.ts";
import { TranscriptBuilder } from "./transcript.ts";
import {
  formatNamedEvent,
  MockApiError,
  type MockProtocol,
  type MockResponse,
  type MutableJsonObject,
  type ParsedRequest,
} from "./wire.ts";

/** Past this size, the least recently used responses are evicted. */
const MAX_STORED_CHARACTERS = 128 * 2 ** 20;

/** The only stateful protocol: each stored response keeps its full history, for `previous_response_id`. */
export function createResponsesProtocol(): MockProtocol & { clearStore(): void } {
  const storedHistories = new LRUCache<string, MutableJsonObject[]>({ maxSize: MAX_STORED_CHARACTERS });

  function getHistory({ body, vendor }: ParsedRequest): MutableJsonObject[] {
    const id = body.previous_response_id;
    const history = id ? storedHistories.get(`${vendor} ${id}`) : [];
    if (history) return history;
    const details = { param: "previous_response_id", code: "previous_response_not_found" };
    throw new MockApiError(`Previous response with id '${id}' not found.`, details);
  }

  return {
    acceptRequest(parsedRequest) {
      const { body, vendor } = parsedRequest;
      const input = typeof body.input === "string" ? [{ role: "user", content: body.input }] : body.input;
      const inputItems = requireObjectArray(input, "input");
      checkReasoning(inputItems, parsedRequest);
      const items = [...getHistory(parsedRequest), ...inputItems];
      const createResponse = (answer: MockResponse) => {
        const response = buildResponse(answer, parsedRequest, buildOutput(answer, parsedRequest));
        if (body.store !== false && answer.finishReason !== "interrupted") {
          const size = JSON.stringify([inputItems, response]).length;
          storedHistories.set(`${vendor} ${response.id}`, [...items, ...response.output], { size });
        }
        return response;
      };
      return {
        request: readRequest(items, body),
        buildBody: createResponse,
        buildEvents: (answer) =>
          formatEvents(generateEvents(createResponse(answer), answer.finishReason === "interrupted")),
      };
    },
    buildError(spec) {
      const { status, error } = buildOpenAIError(spec);
      return { status, body: { error } };
    },
    buildErrorEvent: (spec) => formatNamedEvent("error", { error: buildInBandError(spec) }),
    hasMalformedFinishReason: false,
    clearStore: () => storedHistories.clear(),
  };
}

const isModelOutput = (item?: MutableJsonObject) =>
  item?.role === "assistant" || item?.type === "function_call" || item?.type === "reasoning";

function checkReasoning(items: MutableJsonObject[], parsedRequest: ParsedRequest): void {
  let hasReasoning = false;
  for (const [index, item] of items.entries()) {
    const id = String(item.id);
    if (item.type === "reasoning") {
      if (!item.encrypted_content && parsedRequest.body.store === false) {
        const message = `Item with id '${id}' not found. Items are not persisted when \`store\` is set to false.`;
        throw new MockApiError(message, { status: 404, param: "input" });
      }
      if (
        item.encrypted_content &&
        !verifySignature(item.encrypted_content, parsedRequest.wire, parsedRequest.vendor)
      ) {
        const message = `The encrypted content for item ${id} could not be verified.`;
        throw new MockApiError(message, { code: "invalid_encrypted_content" });
      }
      if (!isModelOutput(items[index + 1])) {
        throw new MockApiError(`Item '${id}' of type 'reasoning' was provided without its required following item.`);
      }
      hasReasoning = true;
    } else if (!isModelOutput(item)) hasReasoning = false;
    else if (!hasReasoning && isIssuedWithThinking(id, parsedRequest)) {
      throw new MockApiError(`Item '${id}' was provided without its required 'reasoning' item.`);
    }
  }
}

function readRequest(items: MutableJsonObject[], body: MutableJsonObject): ScriptRequest {
  const transcript = new TranscriptBuilder();
  if (body.instructions) transcript.addMessage("system", [Text(requireString(body.instructions, "instructions"))]);
  let turnStartIndex = 0;
  for (const [index, item] of items.entries()) {
    if (isModelOutput(item)) {
      if (isModelOutput(items[index + 1])) continue;
      const turn = items.slice(turnStartIndex, index + 1);
      transcript.addAssistantMessage(
        turn.flatMap(readOutput),
        turn.filter((turnItem) => turnItem.type === "function_call").map(readCall),
      );
    } else if (item.type === "function_call_output") {
      transcript.addToolResult(requireString(item.call_id, "call_id"), readInput(item.output));
    } else if (item.role === "user" || item.role === "system" || item.role === "developer") {
      transcript.addMessage(item.role === "user" ? "user" : "system", readInput(item.content));
    } else rejectContentType(item.type ?? item.role, "input");
    turnStartIndex = index + 1;
  }
  return {
    messages: transcript.build(),
    tools: requireObjectArray(body.tools ?? [], "tools").map((tool) => readToolSchema(tool, tool.parameters)),
    ...readToolChoice(body.tool_choice),
  };
}

function readInput(content: unknown): Block[] {
  return readContentParts(content, "content", "input_text").map((part) => {
    if (part.type === "input_text") return Text(requireString(part.text, "text"));
    if (part.type === "input_image") return parseMediaUrl(requireString(part.image_url, "image_url"));
    if (part.type === "input_file") return parseMediaUrl(requireString(part.file_data, "file_data"), part.filename);
    return rejectContentType(part.type, "input content");
  });
}

function readOutput(item: MutableJsonObject): Block[] {
  if (item.type === "reasoning") {
    return requireObjectArray(item.summary, "summary").map((part) => ({
      type: "thinking",
      text: requireString(part.text, "text"),
    }));
  }
  return readContentParts(item.content, "content", "output_text").map((part) => {
    if (part.type !== "output_text" && part.type !== "refusal") rejectContentType(part.type, "an assistant message");
    return Text(requireString(part.text ?? part.refusal, "text"));
  });
}

function readCall(item: MutableJsonObject): ToolCall {
  const id = requireString(item.call_id, "call_id");
  if (id.length > 64) throw new MockApiError(`call_id ${id} has more than 64 characters`);
  if (!requireString(item.id ?? "fc", "id").startsWith("fc")) {
    throw new MockApiError(`Invalid id '${item.id}'. Expected an ID that begins with 'fc'.`);
  }
  return parseToolCall(id, requireString(item.name, "name"), requireString(item.arguments, "arguments"));
}

type Part = { type: string; text: string; annotations?: [] };

type Item = { id: string; status?: string } & (
  | { type: "reasoning"; summary: [Part]; encrypted_content: string }
  | { type: "message"; role: "assistant"; content: [Part] }
  | { type: "function_call"; call_id: string; name: string; arguments: string }
);

function buildOutput({ text, thinking, calls }: MockResponse, parsedRequest: ParsedRequest): Item[] {
  const output: Item[] = [];
  const status = "completed";
  if (thinking) {
    const summary: [Part] = [{ type: "summary_text", text: thinking }];
    const encrypted = createSignature(parsedRequest.wire, parsedRequest.vendor);
    output.push({ type: "reasoning", id: createPrefixedId("rs_"), summary, encrypted_content: encrypted });
  }
  // An empty reply still has a message: a reasoning item cannot be sent back alone.
  if (text || calls.length === 0) {
    const content: [Part] = [{ type: "output_text", text, annotations: [] }];
    output.push({
      type: "message",
      id: createOutputId(thinking, "msg_", parsedRequest),
      status,
      role: "assistant",
      content,
    });
  }
  for (const { id = createPrefixedId("call_"), ...call } of calls) {
    output.push({
      type: "function_call",
      id: createOutputId(thinking, "fc_", parsedRequest),
      status,
      call_id: id,
      ...call,
    });
  }
  return output;
}

const INCOMPLETE_REASONS: Partial<Record<MockResponse["finishReason"], string>> = {
  length: "max_output_tokens",
  content_filter: "content_filter",
};

function buildResponse({ finishReason, usage }: MockResponse, { model, tier }: ParsedRequest, output: Item[]) {
  const reason = INCOMPLETE_REASONS[finishReason];
  return {
    id: createPrefixedId("resp_"),
    object: "response",
    created_at: Math.floor(Date.now() / 1000),
    model,
    service_tier: tier === "flex" ? tier : undefined,
    status: reason ? "incomplete" : "completed",
    error: null,
    incomplete_details: reason ? { reason } : null,
    output,
    usage: usage ? formatUsage(usage) : null,
  };
}

const formatUsage = (usage: TokenUsage) => ({
  input_tokens: usage.promptTokens,
  input_tokens_details: { cached_tokens: usage.cachedTokens, cache_write_tokens: usage.cacheWriteTokens },
  output_tokens: usage.completionTokens,
  output_tokens_details: { reasoning_tokens: usage.reasoningTokens },
  total_tokens: usage.totalTokens,
});

type Event = [type: string, fields: MutableJsonObject];

function formatEvents(events: Iterable<Event>): string[] {
  return Array.from(events, ([type, fields], index) =>
    formatNamedEvent(`response.${type}`, { ...fields, sequence_number: index }),
  );
}

function* generateEvents(response: ReturnType<typeof buildResponse>, isInterrupted: boolean): Iterable<Event> {
  const initialResponse = { ...response, status: "in_progress", incomplete_details: null, output: [], usage: null };
  yield ["created", { response: initialResponse }];
  yield ["in_progress", { response: initialResponse }];
  for (const [index, item] of response.output.entries()) {
    for (const [type, fields] of generateItemEvents(item)) {
      if (isInterrupted && type.endsWith(".done")) return;
      yield [type, { output_index: index, ...(!fields.item && { item_id: item.id }), ...fields }];
    }
  }
  yield [response.status, { response }];
}

function* generateItemEvents(item: Item): Iterable<Event> {
  if (item.type === "function_call") {
    yield ["output_item.added", { item: { ...item, status: "in_progress", arguments: "" } }];
    for (const delta of splitIntoDeltas(item.arguments)) yield ["function_call_arguments.delta", { delta }];
    yield ["function_call_arguments.done", { name: item.name, arguments: item.arguments }];
  } else if (item.type === "message") {
    yield ["output_item.added", { item: { ...item, status: "in_progress", content: [] } }];
    yield* generatePartEvents(item.content[0], "content_part", "output_text", { content_index: 0 });
  } else {
    yield ["output_item.added", { item: { type: item.type, id: item.id, summary: [] } }];
    yield* generatePartEvents(item.summary[0], "reasoning_summary_part", "reasoning_summary_text", {
      summary_index: 0,
    });
  }
  yield ["output_item.done", { item }];
}

function* generatePartEvents(
  part: Part,
  partEvent: string,
  textEvent: string,
  indexFields: MutableJsonObject,
): Iterable<Event> {
  yield [`${partEvent}.added`, { ...indexFields, part: { ...part, text: "" } }];
  for (const delta of splitIntoDeltas(part.text)) yield [`${textEvent}.delta`, { ...indexFields, delta }];
  yield [`${textEvent}.done`, { ...indexFields, text: part.text }];
  yield [`${partEvent}.done`, { ...indexFields, part }];
}
