import { ProviderError } from "anyharness";
import fc from "fast-check";
import { expect, test } from "vitest";
import { collectItems, getRejection } from "../support/async.ts";
import { wireCases } from "./cases.ts";
import { GREETING, startHttpServer } from "./server.ts";

test.each(wireCases)(
  "$id, in one chunk and in random chunks",
  async ({ wire, stream, status, headers, body, end, expect: expected }) => {
    const bytes = Buffer.from(body);
    let chunkSizes = [];
    const { llm } = await startHttpServer(async (serverResponse) => {
      serverResponse.writeHead(status, headers);
      for (let offset = 0, chunkIndex = 0; offset < bytes.length; chunkIndex++) {
        const chunk = bytes.subarray(offset, offset + chunkSizes[chunkIndex % chunkSizes.length]);
        offset += chunk.length;
        await new Promise((resolve) => serverResponse.write(chunk, resolve));
      }
      if (end === "reset") serverResponse.destroy();
      else serverResponse.end();
    });

    async function callProvider() {
      if (!stream) return llm(wire).generate(GREETING);
      const events = await collectItems(llm(wire).streamEvents(GREETING));
      const { response } = events.pop();
      const joinDeltas = (type) => events.flatMap((event) => (event.type === type ? event.text : [])).join("");
      expect([joinDeltas("text_delta"), joinDeltas("thinking_delta")]).toEqual([response.content, response.thinking]);
      return response;
    }

    const randomChunkSizes = fc.sample(fc.array(fc.integer({ min: 1, max: 90 }), { minLength: 3 }), {
      seed: 1,
      numRuns: 4,
    });
    for (chunkSizes of [[bytes.length], ...randomChunkSizes]) {
      if (expected.error) {
        const error = await getRejection(callProvider());
        expect(error).toBeInstanceOf(ProviderError);
        expect(error.kind).toBe(expected.error);
      } else {
        const response = await callProvider();
        expect(response).toMatchObject(expected);
        expect(response.toolCalls.map((call) => call.arguments)).toEqual(
          (expected.toolCalls ?? []).map((call) => call.arguments),
        );
      }
    }
  },
);
