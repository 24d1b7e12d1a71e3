// Formats a reply `{ id, model, tier, text, call, usage }` for each wire, as a body and as stream events.

function formatAnthropicReply({ id, model, text, call, usage }) {
  const { promptTokens, readTokens, writeTokens, outputTokens } = usage;
  const content = [
    ...(text ? [{ type: "text", text }] : []),
    ...(call ? [{ type: "tool_use", id: `toolu_${id}`, name: call.name, input: call.input }] : []),
  ];
  const body = {
    id: `msg_${id}`,
    type: "message",
    role: "assistant",
    model,
    content,
    stop_reason: call ? "tool_use" : text ? "end_turn" : "max_tokens",
    usage: {
      input_tokens: promptTokens - readTokens - writeTokens,
      cache_read_input_tokens: readTokens,
      cache_creation_input_tokens: writeTokens,
      output_tokens: outputTokens,
    },
  };
  const blockEvents = content.flatMap((block, index) => {
    const [emptyFields, delta] =
      block.type === "text"
        ? [{ text: "" }, { type: "text_delta", text }]
        : [{ input: {} }, { type: "input_json_delta", partial_json: JSON.stringify(block.input) }];
    return [
      { type: "content_block_start", index, content_block: { ...block, ...emptyFields } },
      { type: "content_block_delta", index, delta },
      { type: "content_block_stop", index },
    ];
  });
  const events = [
    { type: "message_start", message: { ...body, content: [], stop_reason: null } },
    ...blockEvents,
    { type: "message_delta", delta: { stop_reason: body.stop_reason }, usage: body.usage },
    { type: "message_stop" },
  ];
  return { body, events };
}

function formatResponsesReply({ id, model, tier, text, call, usage }) {
  const content = [{ type: "output_text", text, annotations: [] }];
  const callFields = call && { call_id: `call_${id}`, name: call.name, arguments: JSON.stringify(call.input) };
  const body = {
    id: `resp_${id}`,
    object: "response",
    created_at: 0,
    model,
    status: "completed",
    service_tier: tier,
    output: [
      ...(text ? [{ type: "message", id: `msg_${id}`, role: "assistant", status: "completed", content }] : []),
      ...(call ? [{ type: "function_call", id: `fc_${id}`, status: "completed", ...callFields }] : []),
    ],
    usage: {
      input_tokens: usage.promptTokens,
      input_tokens_details: { cached_tokens: usage.readTokens, cache_write_tokens: usage.writeTokens },
      output_tokens: usage.outputTokens,
    },
  };
  return { body, events: [{ type: "response.completed", response: body }] };
}

function formatChatReply({ id, model, tier, text, call, usage }) {
  const callFunction = call && { name: call.name, arguments: JSON.stringify(call.input) };
  const toolCalls = call && [{ index: 0, id: `call_${id}`, type: "function", function: callFunction }];
  const message = { role: "assistant", content: text, tool_calls: toolCalls };
  const choice = { index: 0, finish_reason: call ? "tool_calls" : "stop" };
  const envelope = {
    id: `chatcmpl_${id}`,
    model,
    service_tier: tier,
    usage: {
      prompt_tokens: usage.promptTokens,
      prompt_tokens_details: { cached_tokens: usage.readTokens, cache_write_tokens: usage.writeTokens },
      completion_tokens: usage.outputTokens,
    },
  };
  return {
    body: { ...envelope, choices: [{ ...choice, message }] },
    events: [{ ...envelope, choices: [{ ...choice, delta: message }] }],
  };
}

const FORMATTERS = { anthropic: formatAnthropicReply, responses: formatResponsesReply, chat: formatChatReply };

export const formatReply = (wire, reply) => FORMATTERS[wire](reply);
