import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { createFileStore, getBatchStatus, ModelPool, parseModelPool } from "anyharness";
import { expect, test } from "vitest";
import { runCli } from "../cli/cli.ts";
import { getCheckpointPath } from "../report/samples.ts";
import { createTempDirectory } from "../support/files.ts";
import { createSubmitReply, INVALID_REQUEST, runScriptedBatch, USAGE, writeTempFile } from "./support.ts";

test("prints counts, cost and failures by cause, as text or JSON", async () => {
  const out = await runScriptedBatch({ a: { n: 1 }, "b\u001b[2J": INVALID_REQUEST, c: { n: 3 }, d: INVALID_REQUEST });
  const status = JSON.parse((await runCli(["status", out, "--json"])).stdout);
  expect(status).toMatchObject({ total: 4, counts: { ok: 2, failed: 2 }, tokens: 2000, costUsd: 0.02 });
  expect(status.failures).toMatchObject([{ title: "Invalid request", count: 2, ids: ["b\u001b[2J", "d"] }]);

  const { code, stdout } = await runCli(["status", out]);
  expect(code).toBe(0);
  expect(stdout).toContain("4 items: 2 ok, 2 failed\n2,000 tokens, cost $0.02\n");
  expect(stdout).toContain("2 failed: Invalid request (b\\u001b[2J, d)");
});

test("includes the requests of an item that is still running", async () => {
  const out = join(createTempDirectory(), "out");
  let status;
  async function replyToSecondItem({ messages }) {
    if (!messages.some(({ role }) => role === "assistant")) return { text: "Reading.", usage: USAGE };
    status = await getBatchStatus(out);
    return createSubmitReply({});
  }
  await runScriptedBatch({ a: {}, b: replyToSecondItem, c: {} }, { out, concurrency: 1 });
  expect(status).toMatchObject({ total: 3, counts: { ok: 1, unfinished: 1, pending: 1 }, tokens: 2000, costUsd: 0.02 });
});

test("divides the cost of an escalated item between its models", async () => {
  const replyByModel = ({ model }) => (model === "cheap" ? { text: "No.", usage: USAGE } : createSubmitReply({}));
  const pool = new ModelPool(parseModelPool("native:groq/cheap,native:groq/strong"));
  const { models, costUsd } = await getBatchStatus(
    await runScriptedBatch({ a: replyByModel }, { taskOptions: { pool } }),
  );
  expect(models).toMatchObject([
    { model: "groq/cheap", itemCount: 1, answerCount: 0 },
    { model: "groq/strong", itemCount: 1, answerCount: 1, costUsd: 0.1 },
  ]);
  expect(models[0].costUsd).toBeCloseTo(models[0].tokens / 1e5);
  expect(costUsd).toBeCloseTo(models[0].costUsd + 0.1);
});

test("reports no cost for a model without a price", async () => {
  const status = await getBatchStatus(
    await runScriptedBatch({ a: {}, b: INVALID_REQUEST }, { model: "groq/unlisted" }),
  );
  expect(status.costUsd).toBeUndefined();
  expect(status.unpricedCount).toBe(1);
});

test("takes the totals of a corrupt checkpoint from its result line", async () => {
  const out = await runScriptedBatch({ a: {} });
  writeFileSync(getCheckpointPath(out, "a"), "corrupt\ncorrupt\n");
  expect(await getBatchStatus(out)).toMatchObject({ counts: { ok: 1 }, costUsd: 0.01, unreadableCount: 1 });
});

test("reads a batch whose checkpoints are in a store, and reports on it and on one of its runs", async () => {
  const directory = createTempDirectory();
  const store = createFileStore(directory);
  const out = await runScriptedBatch({ a: { n: 1 }, b: INVALID_REQUEST }, { store });
  expect(await getBatchStatus(out, { store })).toMatchObject({
    counts: { ok: 1, failed: 1 },
    models: [{ itemCount: 1 }],
  });

  // The pages need the bundled script.
  const bundledModule = await import("../../dist/index.js");
  const options = { store: bundledModule.createFileStore(directory) };
  expect(await bundledModule.renderReport(out, options)).toContain('"transcriptCount":2');
  expect(await bundledModule.renderReport(getCheckpointPath(out, "a"), options)).toContain("Item 0");
});

test("groups unreadable documents by reason, whatever their names", async () => {
  const createAttachments = (name) => [writeTempFile(name, "%PDF-1.7 truncated")];
  const out = await runScriptedBatch(
    { a: {}, b: {} },
    { taskOptions: ({ id }) => ({ attachments: createAttachments(`${id}.pdf`) }) },
  );
  expect((await getBatchStatus(out)).failures).toMatchObject([{ title: "Corrupt document", count: 2 }]);
});

test("rejects a directory that is not a batch", async () => {
  await expect(getBatchStatus(createTempDirectory())).rejects.toThrow("is not a batch directory");
});
