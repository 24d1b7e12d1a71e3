import { Message } from "anyharness";
import { describe, expect, test } from "vitest";
import { captureRequest, createChatChunk, createChatCompletion, decodeReply, GREETING } from "./server.ts";

/** Returns the request that follows `reply`, after a JSON round trip of the assistant message. */
async function captureReplayRequest(
  spec,
  reply,
  { to: targetSpec = spec, edit: editMessage = (_) => {}, ...options } = {},
) {
  const message = JSON.parse(JSON.stringify(Message.ai(await decodeReply(spec, reply))));
  editMessage(message);
  const results = (message.toolCalls ?? []).map(({ id, name }) => Message.tool("Seen.", { callId: id, name }));
  return captureRequest(targetSpec, [...GREETING, message, ...results, ...GREETING], options);
}

describe("Anthropic", () => {
  const model = "anthropic/claude-sonnet-5-6";
  const content = [
    { type: "thinking", thinking: "", signature: "SIG1" },
    { type: "text", text: "One." },
    { type: "redacted_thinking", data: "SIG2" },
    { type: "thinking", thinking: "Hm.", signature: "SIG3" },
    { type: "text", text: "Two." },
    { type: "tool_use", id: "a", name: "look", input: { n: 1 } },
  ];
  const reply = { content, stop_reason: "tool_use" };

  test("replays signed and redacted blocks unchanged and in order, and omits unsigned ones", async () => {
    const unsignedBlock = { ...reply, content: [{ type: "thinking", thinking: "Loose." }, ...content] };
    expect((await captureReplayRequest(model, unsignedBlock)).body.messages[1].content).toEqual(content);
  });

  test.each([
    ["claude-sonnet-5-6", true],
    ["claude-fable-5-1", true],
    ["claude-opus-7", true],
    ["claude-haiku-5-5", false],
    ["claude-opus-5", false],
    ["claude-opus-4-8", false],
  ])("%s enables thinking binding: %s", async (id, usesBinding) => {
    const { headers, body } = await captureReplayRequest(`anthropic/${id}`, reply, {
      headers: { "anthropic-beta": "mine" },
    });
    expect(headers["anthropic-beta"]).toBe(usesBinding ? "mine,thinking-binding-controls-2026-08-01" : "mine");
    expect(body.thinking?.block_binding).toEqual(usesBinding ? { prefix_mismatch_behavior: "drop_block" } : undefined);
  });

  test("replays edited content, and removes trailing thinking", async () => {
    const editMessage = (message) => Object.assign(message, { content: "Edited.", toolCalls: [] });
    const { body } = await captureReplayRequest(model, reply, { edit: editMessage });
    expect(body.messages[1].content).toEqual([content[0], { type: "text", text: "Edited." }]);
  });

  test.each(["anthropic/claude-opus-5-6", "chat", "responses", "gemini"])(
    "%s receives no reasoning state from another model",
    async (targetSpec) => {
      const { raw } = await captureReplayRequest(model, reply, { to: targetSpec });
      expect(raw).not.toMatch(/SIG|Hm\./);
      expect(raw).toMatch(/One\..*Two\./);
    },
  );
});

test("Gemini replays each signature on its original part, even an empty one", async () => {
  const parts = [
    { text: "Looking." },
    { text: "", thoughtSignature: "SIG1" },
    { functionCall: { id: "a", name: "look", args: {} }, thoughtSignature: "SIG2" },
    { functionCall: { id: "b", name: "look", args: {} } },
  ];
  const events = [{ text: "Hm.", thought: true }, ...parts].map((part) => ({
    candidates: [{ content: { parts: [part] } }],
  }));
  const { body } = await captureReplayRequest("gemini", [...events, { candidates: [{ finishReason: "STOP" }] }]);
  expect(body.contents[1]).toEqual({ role: "model", parts });
});

describe("Responses", () => {
  const reasoning = {
    type: "reasoning",
    id: "rs_1",
    summary: [{ type: "summary_text", text: "Hm." }],
    encrypted_content: "WHOLE",
  };
  const text = [{ type: "output_text", text: "Looking.", annotations: [] }];
  const message = {
    type: "message",
    id: "msg_1",
    role: "assistant",
    status: "completed",
    phase: "commentary",
    content: text,
  };
  const call = { type: "function_call", id: "fc_1", call_id: "a", name: "look", arguments: "{}", status: "completed" };
  const output = [reasoning, message, call];
  const item = (phase, item, output_index) => ({ type: `response.output_item.${phase}`, output_index, item });
  const createCompletedEvent = (output) => ({ type: "response.completed", response: { status: "completed", output } });
  const unencryptedReasoning = { ...reasoning, encrypted_content: undefined };

  test.each([
    ["whole", { status: "completed", output }],
    [
      "with a partial copy first",
      [
        item("added", { ...unencryptedReasoning, encrypted_content: "WH" }, 0),
        ...output.map((entry, index) => item("done", entry, index)),
        createCompletedEvent([]),
      ],
    ],
    [
      "with the encrypted content only at the end",
      [
        ...[unencryptedReasoning, message, call].map((entry, index) => item("done", entry, index)),
        createCompletedEvent(output),
      ],
    ],
  ])("replays items in order when they were received %s", async (_, reply) => {
    expect((await captureReplayRequest("responses", reply)).body.input.slice(1, 4)).toEqual(output);
  });

  test("omits reasoning without encrypted content, and item ids, but keeps the phase", async () => {
    const { body } = await captureReplayRequest("responses", {
      status: "completed",
      output: [unencryptedReasoning, message, call],
    });
    expect(body.input.slice(1, 3)).toEqual([
      { type: "message", role: "assistant", content: "Looking.", phase: "commentary" },
      { ...call, id: undefined },
    ]);
  });

  test("omits reasoning whose following item was removed", async () => {
    const editMessage = (message) => Object.assign(message, { content: "" });
    expect(
      (await captureReplayRequest("responses", { status: "completed", output }, { edit: editMessage })).raw,
    ).not.toMatch(/rs_1|fc_1/);
  });
});

describe("Chat", () => {
  const getReplayedMessage = async (...args) => (await captureReplayRequest(...args)).body.messages[1];

  test.each(["reasoning_content", "reasoning", "encrypted_content"])(
    "%s is replayed in the same field, and only to the same vendor",
    async (field) => {
      const reply = [
        createChatChunk({ [field]: "Hm" }),
        createChatChunk({ [field]: "m." }),
        createChatChunk({ content: "Yes." }, "stop"),
      ];
      expect(await getReplayedMessage("vllm/m", reply)).toEqual({
        role: "assistant",
        content: "Yes.",
        [field]: "Hmm.",
      });
      expect(await getReplayedMessage("vllm/m", reply, { to: "mistral/m" })).toEqual({
        role: "assistant",
        content: "Yes.",
      });
      expect(await getReplayedMessage("vllm/m", reply, { to: "deepseek/m" })).toEqual({
        role: "assistant",
        content: "Yes.",
        reasoning_content: "",
      });
    },
  );

  test("OpenRouter reasoning details are joined by index, except encrypted ones", async () => {
    const createTextDetail = (text, otherFields) => ({ type: "reasoning.text", index: 0, text, ...otherFields });
    const createEncryptedDetail = (data) => ({ type: "reasoning.encrypted", index: 1, data });
    const details = [
      createTextDetail("Hm"),
      createTextDetail("m.", { signature: "SIG" }),
      createEncryptedDetail("A"),
      createEncryptedDetail("B"),
    ];
    const reply = [
      ...details.map((entry) => createChatChunk({ reasoning: entry.text, reasoning_details: [entry] })),
      createChatChunk({ content: "Yes." }, "stop"),
    ];
    expect(await getReplayedMessage("openrouter/m", reply)).toEqual({
      role: "assistant",
      content: "Yes.",
      reasoning_details: [
        createTextDetail("Hmm.", { signature: "SIG" }),
        createEncryptedDetail("A"),
        createEncryptedDetail("B"),
      ],
    });
  });

  test("Mistral thinking is replayed as one content part", async () => {
    const createThinkingPart = (text) => ({ type: "thinking", thinking: [{ type: "text", text }] });
    const reply = [
      createChatChunk({ content: [createThinkingPart("Hm")] }),
      createChatChunk({ content: [createThinkingPart("m.")] }),
      createChatChunk({ content: "Yes." }, "stop"),
    ];
    expect((await getReplayedMessage("mistral/m", reply)).content).toEqual([
      createThinkingPart("Hmm."),
      { type: "text", text: "Yes." },
    ]);
  });

  test("a Google thought signature is replayed on its tool call", async () => {
    const extra_content = { google: { thought_signature: "SIG" } };
    const tool_calls = [{ id: "a", type: "function", function: { name: "look", arguments: "{}" }, extra_content }];
    expect((await getReplayedMessage("chat", createChatCompletion({ tool_calls }))).tool_calls).toEqual(tool_calls);
  });
});
