// Generates a GGUF model of a few kilobytes whose output is scripted. Each token selects its successor, and one
// attention layer detects whether the prompt contains a tool result.

export const THINKING = "Check the tide table.";
export const TOOL_CALL = { name: "get_tide", arguments: { port: "Kiel" } };
export const ANSWER = "High tide is at noon.";

const END_TOKEN = "<|im_end|>";
const RESULT_TOKEN = "<tool_response>";
const CALL_TOKEN = `\n{"name": "${TOOL_CALL.name}", "arguments": {"port": "${TOOL_CALL.arguments.port}"}}\n`;
/** `[token, next token, logit]`. Any token without an entry is followed by `<think>`. */
const TRANSITIONS = [
  ["<think>", THINKING, 1],
  [THINKING, "</think>", 1],
  ["</think>", "<tool_call>", 1],
  ["</think>", ANSWER, 0.99],
  ["<tool_call>", CALL_TOKEN, 1],
  [CALL_TOKEN, "</tool_call>", 1],
  ["</tool_call>", END_TOKEN, 1],
  [ANSWER, END_TOKEN, 1],
];

const CHAT_TEMPLATE = `
{%- if tools %}{{ '<|im_start|>system\\n<tools>' + (tools | tojson) + '</tools><|im_end|>\\n' }}{% endif %}
{%- for message in messages %}
  {%- if message.role == 'tool' %}
    {{- '<|im_start|>user\\n<tool_response>' + message.content + '</tool_response>' }}
  {%- else %}
    {{- '<|im_start|>' + message.role + '\\n' }}
    {%- if message.reasoning_content %}{{ '<think>' + message.reasoning_content + '</think>' }}{% endif %}
    {{- message.content or '' }}
    {%- for call in message.tool_calls or [] %}
      {{- '<tool_call>\\n{"name": "' + call.function.name + '", "arguments": ' }}
      {{- (call.function.arguments | tojson) + '}\\n</tool_call>' }}
    {%- endfor %}
  {%- endif %}
  {{- '<|im_end|>\\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}`;

const EMBEDDING_SIZE = 32;
/** The embedding dimension that is non-zero after a tool result. Dimension 0 is shared by all unscripted tokens. */
const RESULT_FLAG_INDEX = EMBEDDING_SIZE - 1;
const TOKEN_TYPES = { unknown: 2, control: 3, userDefined: 4, byte: 6 };
const VALUE_TYPES = { uint32: 4, int32: 5, float32: 6, string: 8, array: 9 };
const ALIGNMENT_BYTES = 32;

const encodeUint32 = (value) => Buffer.from(Uint32Array.of(value).buffer);
const encodeUint64 = (value) => Buffer.from(BigUint64Array.of(BigInt(value)).buffer);
const encodeString = (text) => Buffer.concat([encodeUint64(Buffer.byteLength(text)), Buffer.from(text)]);
const padBuffer = (buffer) => Buffer.concat([buffer], Math.ceil(buffer.length / ALIGNMENT_BYTES) * ALIGNMENT_BYTES);
const ENCODERS = {
  uint32: encodeUint32,
  int32: encodeUint32,
  float32: (value) => Buffer.from(Float32Array.of(value).buffer),
  string: encodeString,
};

function encodeMetadataEntry([key, type, value]) {
  const encodedValue = Array.isArray(value)
    ? [
        encodeUint32(VALUE_TYPES.array),
        encodeUint32(VALUE_TYPES[type]),
        encodeUint64(value.length),
        ...value.map(ENCODERS[type]),
      ]
    : [encodeUint32(VALUE_TYPES[type]), ENCODERS[type](value)];
  return Buffer.concat([encodeString(key), ...encodedValue]);
}

/** GGUF version 3, with float32 tensors. */
function encodeGguf(metadata, tensors) {
  const header = [Buffer.from("GGUF"), encodeUint32(3), encodeUint64(tensors.length), encodeUint64(metadata.length)];
  header.push(...metadata.map(encodeMetadataEntry));
  const dataChunks = [];
  let dataOffset = 0;
  for (const [name, { shape, values }] of tensors) {
    header.push(encodeString(name), encodeUint32(shape.length), ...shape.map(encodeUint64));
    header.push(encodeUint32(0), encodeUint64(dataOffset));
    dataChunks.push(padBuffer(Buffer.from(values.buffer)));
    dataOffset += dataChunks.at(-1).length;
  }
  return Buffer.concat([padBuffer(Buffer.concat(header)), ...dataChunks]);
}

/** `entries` are the non-zero `[row, column, value]` triples. */
function createMatrix(rowCount, entries = []) {
  const values = new Float32Array(rowCount * EMBEDDING_SIZE);
  for (const [row, column, value] of entries) values[row * EMBEDDING_SIZE + column] = value;
  return { shape: [EMBEDDING_SIZE, rowCount], values };
}

export function createScriptedModel() {
  const scriptedTokens = [...new Set(TRANSITIONS.map(([token]) => token)), RESULT_TOKEN];
  const formatByteToken = (byte) => `<0x${byte.toString(16).toUpperCase().padStart(2, "0")}>`;
  const vocabulary = [
    ["<unk>", TOKEN_TYPES.unknown],
    ...["<s>", END_TOKEN, "<|im_start|>"].map((token) => [token, TOKEN_TYPES.control]),
    ...Array.from({ length: 256 }, (_, byte) => [formatByteToken(byte), TOKEN_TYPES.byte]),
    ...scriptedTokens.map((token) => [token, TOKEN_TYPES.userDefined]),
  ];
  const tokens = vocabulary.map(([token]) => token);
  const getDimension = (token) => scriptedTokens.indexOf(token) + 1;

  const normWeights = { shape: [EMBEDDING_SIZE], values: new Float32Array(EMBEDDING_SIZE).fill(1) };
  const outputEntries = [
    [tokens.indexOf("<think>"), 0, 1],
    [tokens.indexOf(ANSWER), RESULT_FLAG_INDEX, 1],
    ...TRANSITIONS.map(([token, nextToken, logit]) => [tokens.indexOf(nextToken), getDimension(token), logit]),
  ];
  // With zero queries and keys, attention averages the values of all positions.
  const tensors = Object.entries({
    token_embd: createMatrix(
      tokens.length,
      tokens.map((token, tokenId) => [tokenId, getDimension(token), 1]),
    ),
    output: createMatrix(tokens.length, outputEntries),
    output_norm: normWeights,
    "blk.0.attn_norm": normWeights,
    "blk.0.attn_q": createMatrix(EMBEDDING_SIZE),
    "blk.0.attn_k": createMatrix(EMBEDDING_SIZE),
    "blk.0.attn_v": createMatrix(EMBEDDING_SIZE, [[0, getDimension(RESULT_TOKEN), 1]]),
    "blk.0.attn_output": createMatrix(EMBEDDING_SIZE, [[RESULT_FLAG_INDEX, 0, 10]]),
    "blk.0.ffn_norm": normWeights,
    "blk.0.ffn_gate": createMatrix(EMBEDDING_SIZE),
    "blk.0.ffn_up": createMatrix(EMBEDDING_SIZE),
    "blk.0.ffn_down": createMatrix(EMBEDDING_SIZE),
  }).map(([name, tensor]) => [`${name}.weight`, tensor]);

  const metadata = [
    ["general.architecture", "string", "llama"],
    ["llama.context_length", "uint32", 2048],
    ["llama.embedding_length", "uint32", EMBEDDING_SIZE],
    ["llama.feed_forward_length", "uint32", EMBEDDING_SIZE],
    ["llama.block_count", "uint32", 1],
    ["llama.attention.head_count", "uint32", 1],
    ["llama.attention.layer_norm_rms_epsilon", "float32", 1e-6],
    ["tokenizer.ggml.model", "string", "llama"],
    ["tokenizer.ggml.tokens", "string", tokens],
    ["tokenizer.ggml.scores", "float32", tokens.map(() => 0)],
    ["tokenizer.ggml.token_type", "int32", vocabulary.map(([, type]) => type)],
    ["tokenizer.ggml.eos_token_id", "uint32", tokens.indexOf(END_TOKEN)],
    ["tokenizer.chat_template", "string", CHAT_TEMPLATE],
  ];
  return encodeGguf(metadata, tensors);
}
