import { expect, test } from "vitest";
import { runPageExample } from "../support/page-examples.ts";

test.each([
  ["agent", 5, "Room 4 is booked for Monday.\nRoom 4 is booked for Monday.", 11],
  ["runs", 2, "MIT\n", 1],
  ["tools", 1, '{"symbol":"TP53","chromosome":"17"}\n', 2],
  ["checkpoints", 1, "MIT\n", 1],
  ["approvals", 1, "Refunded 50 for order 7\n", 2],
  ["sub-agents", 1, "Summarized.\n", 4],
  ["tracing", 1, "Hello.\n", 1],
])("the example of docs/%s.md runs as written", async (pageName, blockCount, stdout, requestCount) => {
  expect(await runPageExample(pageName, blockCount)).toEqual({ stdout, requestCount });
});
