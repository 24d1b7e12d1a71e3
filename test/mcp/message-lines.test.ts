import { Readable } from "node:stream";
import fc from "fast-check";
import { expect, test } from "vitest";
import { readMessageLines } from "../../src/tools/mcp/message-lines.ts";
import { collectItems } from "../support/async.ts";

test("readMessageLines returns the same lines for any chunk size", async () => {
  const lineArbitrary = fc.string({ unit: "grapheme" }).map((text) => JSON.stringify({ text }));
  const property = fc.asyncProperty(
    fc.array(lineArbitrary),
    fc.integer({ min: 1, max: 40 }),
    async (lines, chunkSize) => {
      const bytes = Buffer.from(lines.join("\n"));
      const chunks = [];
      for (let offset = 0; offset < bytes.length; offset += chunkSize)
        chunks.push(bytes.subarray(offset, offset + chunkSize));
      expect(await collectItems(readMessageLines(Readable.from(chunks)))).toEqual(lines);
    },
  );
  await fc.assert(property, { seed: 7, numRuns: 100 });
});
