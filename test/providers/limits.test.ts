import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { runInChildProcess } from "./child.ts";
import {
  createChatChunk,
  createChatCompletion,
  decodeReply,
  formatSseFrames,
  GREETING,
  sendOkReply,
  startHttpServer,
  WIRES,
} from "./server.ts";

const MIB = 2 ** 20;
const PADDING_TEXT = "x".repeat(MIB / 16);

function* repeatForever(start, chunk) {
  yield start;
  const bytes = Buffer.from(chunk);
  for (;;) yield bytes;
}

const createCallDelta = (input) => ({ tool_calls: [{ index: 0, function: { name: "f", arguments: input } }] });
const TEXT_EVENTS = {
  chat: createChatChunk({ content: PADDING_TEXT }),
  responses: { type: "response.output_text.delta", delta: PADDING_TEXT },
  anthropic: { type: "content_block_delta", index: 0, delta: { type: "text_delta", text: PADDING_TEXT } },
  gemini: { candidates: [{ content: { parts: [{ text: PADDING_TEXT }] } }] },
};
const createGeminiEvent = (parts) => ({ candidates: [{ content: { parts } }] });
const manyCallsEvent = createGeminiEvent(Array(100).fill({ functionCall: { name: "f" } }));
const wideCall = createGeminiEvent([{ functionCall: { name: "f", args: { a: Array(20_000).fill({}) } } }]);

describe("in a process with a heap of 192 MB", () => {
  /** Streams each source in turn in one process. Returns each text's length, or its error. */
  async function streamInChildProcess(sources) {
    const { url } = await startHttpServer((serverResponse, _, requestIndex) => {
      const { chunks, status = 200, gzip = false } = sources[requestIndex];
      serverResponse.writeHead(status, gzip ? { "content-encoding": "gzip" } : {});
      pipeline(Readable.from(chunks), serverResponse).catch(() => {});
    });
    const code = `
      async function measureLength(wire) {
        const provider = ["chat", "responses"].includes(wire) ? llm({ api: wire }) : llm({}, wire + "/m");
        let totalLength = 0;
        for await (const text of provider.stream(HI)) totalLength += text.length;
        return { content: totalLength };
      }
      for (const wire of ${JSON.stringify(sources.map(({ wire = "chat" }) => wire))}) {
        printJson(await getOutcome(measureLength(wire)));
      }`;
    return runInChildProcess(url, code, { flags: ["--max-old-space-size=192"] });
  }

  test("a response above a limit is a protocol error that names the limit", async () => {
    const cases = [
      ["a document of unbounded length", () => repeatForever('{"a":"', PADDING_TEXT), "64 MiB"],
      [
        "a compressed document of unbounded length",
        () => repeatForever(gzipSync('{"a":"'), gzipSync(PADDING_TEXT.repeat(64))),
        "64 MiB",
        { gzip: true },
      ],
      ["whitespace of unbounded length", () => repeatForever("", " ".repeat(MIB)), "64 MiB"],
      ["an event of unbounded length", () => repeatForever('data: {"a":"', PADDING_TEXT), "64 MiB"],
      ...WIRES.map((wire) => [
        `text of unbounded length on ${wire}`,
        () => repeatForever("", formatSseFrames([TEXT_EVENTS[wire]])),
        "64 MiB",
        { wire },
      ]),
      [
        "arguments of unbounded length",
        () => repeatForever("", formatSseFrames([createChatChunk(createCallDelta(PADDING_TEXT))])),
        "64 MiB",
      ],
      [
        "hidden reasoning of unbounded length",
        () => repeatForever("", formatSseFrames([createChatChunk({ encrypted_content: PADDING_TEXT })])),
        "64 MiB",
      ],
      [
        "parsed arguments of unbounded length",
        () => repeatForever("", formatSseFrames([wideCall])),
        "1000000 JSON values",
        { wire: "gemini" },
      ],
      [
        "empty events of unbounded length",
        () => repeatForever("", formatSseFrames([{ padding: PADDING_TEXT }])),
        "256 MiB",
      ],
      [
        "calls of unbounded length",
        () => repeatForever("", formatSseFrames([manyCallsEvent])),
        "100000 parts",
        { wire: "gemini" },
      ],
      ["30 million open brackets", () => ["[".repeat(30e6)], "1000000 JSON values"],
      ["an event of 10 million objects", () => [`data: [${"{},".repeat(10e6)}{}]\n\n`], "1000000 JSON values"],
      [
        "arguments of 10 million objects",
        () => [formatSseFrames([createChatChunk(createCallDelta(`{"a":[${"{},".repeat(10e6)}{}]}`), "stop")])],
        "1000000 JSON values",
      ],
    ];
    const errors = await streamInChildProcess(
      cases.map(([, createChunks, , options]) => ({ chunks: createChunks(), ...options })),
    );
    for (const [index, [name, , limit]] of cases.entries()) {
      expect(errors[index], name).toMatchObject({
        kind: "protocol",
        message: expect.stringContaining(`limit of ${limit}`),
      });
    }
  });

  test("unbounded short or unframed lines are protocol errors, and an unbounded error body is truncated", async () => {
    const errors = await streamInChildProcess([
      { chunks: repeatForever("", "data: x\n".repeat(8192)) },
      { chunks: repeatForever(": a stream\n\n", `${"x".repeat(999)}\n`) },
      { chunks: repeatForever("", "Busy. ".repeat(10_000)), status: 503 },
    ]);
    expect(errors).toMatchObject([
      { kind: "protocol" },
      { kind: "protocol", message: expect.stringContaining("did not respond with JSON") },
      { kind: "overloaded", message: expect.stringMatching(/^Busy\. .{1900,2000}$/) },
    ]);
  });

  test("an answer of 300,000 tokens is read, though its stream is over 64 MiB", async () => {
    const frameBatch = formatSseFrames(
      Array(1000).fill(createChatChunk({ content: "word" }, null, { id: "x".repeat(180) })),
    );
    expect(frameBatch.length * 300).toBeGreaterThan(64 * MIB);
    const chunks = [...Array(300).fill(Buffer.from(frameBatch)), formatSseFrames([createChatChunk({}, "stop")])];
    expect(await streamInChildProcess([{ chunks }])).toEqual([1_200_000]);
  });
});

describe("nesting", () => {
  const createNestedJson = (levels) => `${'{"a":'.repeat(levels)}1${"}".repeat(levels)}`;

  test("arguments may be 100 levels deep, and deeper ones are invalid", async () => {
    const decodeNestedCall = async (levels) =>
      (await decodeReply("chat", createChatCompletion(createCallDelta(createNestedJson(levels))))).toolCalls[0];
    expect(await decodeNestedCall(100)).not.toHaveProperty("invalidArguments");
    for (const levels of [101, 100_000])
      expect(await decodeNestedCall(levels)).toMatchObject({
        arguments: {},
        invalidArguments: createNestedJson(levels),
      });
  });

  test("rejects a message or tool schema over 500 levels deep before any request", async () => {
    const { llm, requests } = await startHttpServer(sendOkReply);
    const sendNestedValue = (levels) => {
      const nestedValue = JSON.parse(createNestedJson(levels));
      const decodeNestedCall = {
        role: "assistant",
        content: "",
        toolCalls: [{ id: "a", name: "f", arguments: nestedValue }],
      };
      const tools = [{ name: "f", description: "", inputSchema: nestedValue }];
      return Promise.allSettled([
        llm("chat").generate([...GREETING, decodeNestedCall]),
        llm("chat").generate(GREETING, { tools }),
      ]);
    };
    const reason = { name: "ConfigurationError", message: expect.stringContaining("maximum nesting depth of 500") };
    expect(await sendNestedValue(501)).toMatchObject([{ reason }, { reason }]);
    expect(requests).toEqual([]);
    expect(await sendNestedValue(490)).toMatchObject([{ status: "fulfilled" }, { status: "fulfilled" }]);
  });

  test("no deeply nested value reaches the caller", async () => {
    const formatNestedEvent = (event) => formatSseFrames([event]).replace('"DEEP"', createNestedJson(100_000));
    const parts = [{ functionCall: { name: "f", args: "DEEP" } }];
    const { toolCalls } = await decodeReply(
      "gemini",
      formatNestedEvent({ candidates: [{ content: { parts }, finishReason: "STOP" }] }),
    );
    expect(toolCalls[0].invalidArguments).toContain("more than 100 levels");
    await expect(
      decodeReply("chat", formatNestedEvent(createChatChunk({ reasoning_details: ["DEEP"] }, "stop"))),
    ).rejects.toThrow("100 levels");
    await expect(
      decodeReply("chat", formatNestedEvent({ error: { message: "DEEP", code: 400 } })),
    ).rejects.toMatchObject({
      kind: "invalid_request",
    });
  });
});
