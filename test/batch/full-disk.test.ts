import { expect, test, vi } from "vitest";
import { createNumberedItems, readIds, setUpBatch } from "./support.ts";
import "./disable-pacing.ts";

/** A write that matches `disk.failingPattern` is half completed, then fails with ENOSPC. */
const disk = vi.hoisted(() => ({ failingPattern: undefined }));
vi.mock("node:fs", async (importOriginal) => {
  const fs = await importOriginal();
  const failOnMatch = (write) => (file, text, options) => {
    if (!disk.failingPattern?.test(text)) return write(file, text, options);
    write(file, text.slice(0, text.length / 2), options);
    throw Object.assign(new Error("ENOSPC: no space left on device, write"), { code: "ENOSPC" });
  };
  return { ...fs, writeFileSync: failOnMatch(fs.writeFileSync), appendFileSync: failOnMatch(fs.appendFileSync) };
});

test.each([
  ["a checkpoint", /"type":"turn_finished"/, 1],
  ["the log", /"result":\{"id"/, 0],
])("ENOSPC while writing %s stops the batch, and the next pass resumes", async (_, failingPattern, lostReplies) => {
  const { run, out, server } = await setUpBatch();
  await run(createNumberedItems(2));
  disk.failingPattern = failingPattern;
  await expect(run(createNumberedItems(6), { concurrency: 1 })).rejects.toThrow("no space left");
  expect(readIds(out).slice(0, 2)).toEqual([0, 1]);
  disk.failingPattern = undefined;
  expect(await run(createNumberedItems(6))).toMatchObject({ done: 6 });
  expect(readIds(out)).toEqual([0, 1, 2, 3, 4, 5]);
  expect(server.requests).toHaveLength(6 + lostReplies);
});
