// Any server output yields a valid response or a ProviderError. TEST_FUZZ_RUNS and TEST_FUZZ_SEED extend the search.
import { Message, ProviderError } from "anyharness";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { collectItems } from "../support/async.ts";
import { wireCases } from "./cases.ts";
import { createRecordingFetch, formatSseFrames, GREETING, startHttpServer, WIRES } from "./server.ts";

const fuzzOptions = {
  numRuns: Number(process.env.TEST_FUZZ_RUNS ?? 300),
  seed: Number(process.env.TEST_FUZZ_SEED ?? 1),
};

function parseAsList(text) {
  try {
    return [JSON.parse(text)];
  } catch {
    return [];
  }
}

/** Every [object, key] in `value`. */
const listProperties = (value) =>
  typeof value === "object" && value
    ? Object.keys(value).flatMap((key) => [[value, key], ...listProperties(value[key])])
    : [];

const bytes = fc.uint8Array({ maxLength: 60 }).map((list) => Buffer.from(list));

describe.each(WIRES)("%s", (wire) => {
  const samples = wireCases.filter((wireCase) => wireCase.wire === wire).map(({ body }) => body);
  const documents = samples.map((body) => [
    ...parseAsList(body),
    ...body.split(/^data: ?/m).flatMap((event) => parseAsList(event.split(/\r?\n/)[0])),
  ]);
  const knownProperties = listProperties(documents);
  const specialKeys =
    "refusal reasoning reasoning_details function_call extra_content finishMessage encrypted_content error";
  const key = fc.constantFrom(
    ...new Set(knownProperties.map(([, name]) => name)),
    ...specialKeys.split(" "),
    "__proto__",
    "toString",
  );
  const value = fc.oneof(
    fc.constantFrom(...knownProperties.map(([owner, name]) => owner[name])),
    fc.constantFrom(null, -1, 1e308, "", "constructor", "\ud800", [null], [[]], { toString: 1 }),
    fc.jsonValue({ maxDepth: 2 }),
  );

  /** Fixture responses with replaced, added and removed fields. */
  const mutatedBody = fc
    .tuple(
      fc.constantFrom(...documents),
      fc.array(fc.tuple(fc.nat(), fc.option(key, { freq: 2 }), fc.option(value, { nil: undefined })), { maxLength: 6 }),
      fc.boolean(),
    )
    .map(([originalValue, changes, asStream]) => {
      const events = structuredClone(originalValue);
      for (const [randomIndex, name, replacement] of changes) {
        const properties = listProperties(events);
        const [owner, existingKey] = properties[randomIndex % properties.length] ?? [events, 0];
        const field = { value: structuredClone(replacement), enumerable: true, configurable: true };
        Object.defineProperty(owner, Array.isArray(owner) ? existingKey : (name ?? existingKey), field);
      }
      return Buffer.from(asStream || events.length !== 1 ? formatSseFrames(events) : (JSON.stringify(events[0]) ?? ""));
    });
  const shuffledBody = fc
    .array(fc.constantFrom(...documents.flat()), { maxLength: 20 })
    .map((events) => Buffer.from(formatSseFrames(events)));
  const splicedBody = fc
    .tuple(fc.constantFrom(...samples), fc.nat(), fc.nat(40), bytes)
    .map(([body, randomIndex, deleteCount, insertedBytes]) => {
      const originalValue = Buffer.from(body);
      const offset = randomIndex % originalValue.length;
      return Buffer.concat([
        originalValue.subarray(0, offset),
        insertedBytes,
        originalValue.subarray(offset + deleteCount),
      ]);
    });
  const anyReply = fc.record({
    body: fc.oneof({ weight: 5, arbitrary: mutatedBody }, { weight: 2, arbitrary: shuffledBody }, splicedBody, bytes),
    status: fc.constantFrom(200, 200, 200, 200, 200, 200, 400, 500),
    stream: fc.boolean(),
  });

  test("any response yields a ProviderError or a replayable result", async () => {
    let reply: { body: Buffer; status: number };
    const { llm } = await startHttpServer((serverResponse) => serverResponse.writeHead(reply.status).end(reply.body));
    const provider = llm(wire);
    const replayProvider = llm(wire, { fetch: (url, init) => createRecordingFetch().fetch(url, init) });
    const outcomeCounts = { responses: 0, errors: 0 };

    async function callProvider(stream) {
      if (!stream) return provider.generate(GREETING);
      const events = await collectItems(provider.streamEvents(GREETING));
      const { response } = events.pop();
      const streamedText = events.map((event) => event.text).join("");
      // A closing tag without an opening one is recognized only at the end of the first such response.
      if (!streamedText.includes("</think>"))
        expect(streamedText).toHaveLength(response.content.length + response.thinking.length);
      return response;
    }

    const property = fc.asyncProperty(anyReply, async (generatedReply) => {
      reply = generatedReply;
      const response = await callProvider(generatedReply.stream).catch((error) => {
        if (!(error instanceof ProviderError)) throw error;
      });
      outcomeCounts[response ? "responses" : "errors"]++;
      if (!response) return;
      const { content, model, toolCalls, finishReason, usage = {} } = response;
      expect([typeof content, typeof model]).toEqual(["string", "string"]);
      expect(finishReason === "tool_calls").toBe(toolCalls.length > 0);
      expect(new Set(toolCalls.map(({ id }) => id)).size).toBe(toolCalls.length);
      expect(Object.values(usage).filter((count) => !(Number.isInteger(count) && count >= 0))).toEqual([]);
      await replayProvider.generate([...GREETING, JSON.parse(JSON.stringify(Message.ai(response))), ...GREETING]);
    });
    await fc.assert(property, fuzzOptions);
    expect(Math.min(outcomeCounts.responses, outcomeCounts.errors)).toBeGreaterThan(fuzzOptions.numRuns / 20);
  }, 600_000);
});
