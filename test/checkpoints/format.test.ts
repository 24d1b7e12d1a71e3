import { appendFileSync, readFileSync, rmSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { CheckpointError, createFileStore } from "anyharness";
import fc from "fast-check";
import { expect, test } from "vitest";
import { createCall, createCallReply, getToolResults } from "../conformance/suite.ts";
import { createTempDirectory, PNG } from "../support/files.ts";
import { createCheckpointPath, readRecords } from "./support.ts";
import { createTask } from "./task.ts";

// Written by format version 1. Never regenerate these files: every release must open them.
const readVersion1Fixture = (name) => readFileSync(`test/fixtures/checkpoints/v1-${name}.jsonl`);

function writeCheckpoint(content) {
  const path = createCheckpointPath();
  writeFileSync(path, content);
  return path;
}

/** Calls `keep` for the pieces that have no result in the request. */
function createModelReply({ messages }) {
  const missingPieces = ["één", "二", "c"].filter((piece) => !JSON.stringify(messages).includes(`kept ${piece}`));
  if (missingPieces.length === 0) return createCallReply(createCall("submit", { name: "all" }));
  return createCallReply(
    createCall("plot"),
    ...missingPieces.slice(0, 2).map((piece) => createCall("keep", { piece })),
  );
}

test("version 1: a finished run opens", async () => {
  const result = await createTask([], { checkpoint: writeCheckpoint(readVersion1Fixture("finished")) }).runTask();
  expect(result).toMatchObject({ submitted: { name: "all" }, turns: 7, state: { pieces: ["één", "二", "c"] } });
  expect(result.usage).toMatchObject({ promptTokens: 600, completionTokens: 60 });
});

test("version 1: an unfinished run resumes with its image and reasoning", async () => {
  const { runTask, llm } = createTask(createModelReply, {
    checkpoint: writeCheckpoint(readVersion1Fixture("unfinished")),
  });
  expect((await runTask()).state.pieces).toEqual(["één", "二", "c"]);
  const sentMessages = JSON.stringify(llm.requests[0].messages);
  expect(sentMessages).toContain(PNG);
  expect(sentMessages).toContain("Two more to go.");
  expect(getToolResults(llm.requests[0])).toContain("kept 二");
});

test("a file with a newer format version is rejected and not modified", async () => {
  const content = readVersion1Fixture("unfinished").toString().replace('"version":1', '"version":3');
  const checkpoint = writeCheckpoint(content);
  await expect(createTask([], { checkpoint }).runTask()).rejects.toMatchObject({
    reason: "newer_format",
    message: expect.stringMatching(/Upgrade/),
  });
  expect(readFileSync(checkpoint, "utf8")).toBe(content);
});

test.each([
  ["a byte order mark", (text) => `\ufeff${text}`],
  ["CRLF", (text) => text.replaceAll("\n", "\r\n")],
  ["blank lines", (text) => text.replaceAll("\n", "\n\n")],
  ["no final line break", (text) => text.trimEnd()],
  ["trailing NULs from a power loss", (text) => text + "\0".repeat(4096)],
])("a file with %s resumes, and can be reopened", async (_name, transformText) => {
  const { runTask, llm } = createTask(createModelReply, {
    checkpoint: writeCheckpoint(transformText(readVersion1Fixture("unfinished").toString())),
  });
  const result = await runTask();
  expect(result.state.pieces).toEqual(["één", "二", "c"]);
  expect(await runTask()).toEqual(result);
  expect(llm.requests).toHaveLength(2);
});

async function recordJournal() {
  const path = createCheckpointPath();
  await createTask(createModelReply, { checkpoint: path }).runTask();
  const originalBytes = readFileSync(path);
  const lineEnds = [...originalBytes.entries()].flatMap(([index, byte]) => (byte === 0x0a ? index : []));
  return { originalBytes, lineEnds, records: readRecords(path) };
}

test("a journal truncated at any byte is repaired to its complete records", async () => {
  const { originalBytes, lineEnds, records } = await recordJournal();
  const directory = createTempDirectory({ run: "" });
  const path = join(directory, "run");
  const store = createFileStore(directory);
  const writerOptions = { task: records[0].task, signal: new AbortController().signal, onFailure() {} };

  for (let length = 0; length <= originalBytes.length; length++) {
    const retainedLength = Math.min(statSync(path).size, length);
    truncateSync(path, retainedLength);
    appendFileSync(path, originalBytes.subarray(retainedLength, length));
    const writer = await store.openWriter("run", { ...writerOptions, previous: await store.readJournal("run") });
    await writer.close();

    // A torn header is written again.
    const lineCount = Math.max(lineEnds.filter((lineEnd) => lineEnd <= length).length, 1);
    const expectedBytes = originalBytes.subarray(0, lineEnds[lineCount - 1] + 1);
    const eventCount = records.slice(1, lineCount).filter(({ type }) => type !== "attachment").length;
    const actual = [readFileSync(path).equals(expectedBytes), writer.journal.records.length];
    expect(actual, `truncated to ${length} bytes`).toEqual([true, eventCount]);
  }
});

// By the test above, any other length is repaired to the same file as one of these.
test("a journal truncated in or after any line resumes to the same answer, with a result for every call", async () => {
  const { originalBytes, lineEnds, records } = await recordJournal();

  async function expectResumable(checkpoint, length) {
    writeFileSync(checkpoint, originalBytes.subarray(0, length));
    const retainedRecords = records.filter((_, line) => lineEnds[line] <= length);
    const getCallIds = (type, predicate = () => true) =>
      retainedRecords.flatMap((record) => (record.type === type && predicate(record) ? record.callId : []));
    const { runTask, llm, handlerCalls } = createTask(createModelReply, { checkpoint });
    const result = await runTask();

    const assertionLabel = `truncated to ${length} bytes`;
    expect(result.state.pieces.toSorted(), assertionLabel).toEqual(["c", "één", "二"]);
    const nonRepeatableIds = [
      ...getCallIds("tool_finished"),
      ...getCallIds("tool_started", ({ readOnly }) => !readOnly),
    ];
    expect(
      handlerCalls.filter((id) => nonRepeatableIds.includes(id)),
      assertionLabel,
    ).toEqual([]);
    expect(llm.requests.length + getCallIds("turn_finished", () => true).length, assertionLabel).toBeLessThanOrEqual(4);
    for (const { messages } of llm.requests) {
      const requestedIds = messages.flatMap(({ toolCalls = [] }) => toolCalls.map(({ id }) => id));
      expect(
        messages.flatMap(({ callId }) => callId ?? []),
        assertionLabel,
      ).toEqual(requestedIds);
    }
    expect(await runTask(), assertionLabel).toEqual(result);
  }

  const lengths = [0, 1, ...lineEnds.flatMap((lineEnd) => [-40, -1, 0, 1, 2].map((offset) => lineEnd + offset))];
  await Promise.all(lengths.map((length) => expectResumable(createCheckpointPath(), length)));
});

test("corruption before the last line throws CheckpointError, and the file is not modified", async () => {
  const originalBytes = readVersion1Fixture("unfinished");
  const lines = originalBytes.toString().split(/(?<=\n)/);
  const offset = fc.nat(originalBytes.lastIndexOf(0x0a, -2) - 1);
  const line = fc.nat(lines.length - 2);
  const spliceBytes = (start, deleteCount, bytes) =>
    Buffer.concat([originalBytes.subarray(0, start), bytes, originalBytes.subarray(start + deleteCount)]);
  const corruptContent = fc.oneof(
    fc
      .tuple(offset, fc.integer({ min: 1, max: 255 }))
      .map(([byteOffset, mask]) => spliceBytes(byteOffset, 1, Buffer.of(originalBytes[byteOffset] ^ mask))),
    fc.tuple(offset, fc.uint8Array({ minLength: 3 })).map(([byteOffset, bytes]) => spliceBytes(byteOffset, 0, bytes)),
    offset.map((byteOffset) => spliceBytes(byteOffset, 1, Buffer.of())),
    line.map((index) => lines.toSpliced(index, 1).join("")),
    line.map((index) => lines.toSpliced(index, 0, lines[index]).join("")),
    line.map((index) => lines.toSpliced(index, 2, lines[index + 1], lines[index]).join("")),
    fc.tuple(line, fc.json()).map(([index, json]) => lines.with(index, `${json}\n`).join("")),
  );
  const checkpoint = createCheckpointPath();
  const property = fc.asyncProperty(corruptContent, async (content) => {
    // Overwriting a file makes ext4 flush it, and creating one does not.
    rmSync(checkpoint, { force: true });
    writeFileSync(checkpoint, content);
    const error = await createTask([], { checkpoint })
      .runTask()
      .catch((error) => error);
    expect(error).toBeInstanceOf(CheckpointError);
    expect(error.reason).toBeOneOf(["damaged", "newer_format"]);
    expect(error.message).toContain(checkpoint);
    expect(readFileSync(checkpoint).equals(Buffer.from(content))).toBe(true);
  });
  await fc.assert(property, { seed: 4, numRuns: 1000 });
});

test("a line over the record size limit is rejected", async () => {
  const checkpoint = writeCheckpoint(readVersion1Fixture("unfinished"));
  truncateSync(checkpoint, 4 * 2 ** 30);
  await expect(createTask([], { checkpoint }).runTask()).rejects.toThrow(/over 128 MiB/);
});

test("version 1: a file that is continued gets the current version, so that an older release rejects it", async () => {
  const checkpoint = writeCheckpoint(readVersion1Fixture("unfinished"));
  const [{ task: fingerprint }, ...oldRecords] = readRecords(checkpoint);
  await createTask(createModelReply, { checkpoint }).runTask();
  const [header, ...records] = readRecords(checkpoint);
  const removeChecksum = ({ crc: _crc, ...record }) => record;
  expect(header).toMatchObject({ version: 2, task: fingerprint });
  expect(records.slice(0, oldRecords.length).map(removeChecksum)).toEqual(oldRecords.map(removeChecksum));
});

test("NULs in the unflushed tail lose only that tail, and NULs before a finished effect are corruption", async () => {
  const checkpoint = createCheckpointPath();
  const replies = [
    createCallReply(createCall("keep", { piece: "c" })),
    createCallReply(createCall("plot")),
    createCallReply(createCall("plot")),
  ];
  await expect(createTask(replies, { checkpoint, maxTurns: 3 }).runTask()).rejects.toMatchObject({
    reason: "maxTurns",
  });
  const bytes = readFileSync(checkpoint);
  const fillWithNuls = (text) =>
    writeCheckpoint(Buffer.from(bytes).fill(0, bytes.indexOf(text), bytes.indexOf(text) + 40));

  const { runTask, llm } = createTask(createModelReply, { checkpoint: fillWithNuls('"turn":2') });
  expect((await runTask()).state.pieces).toEqual(["c", "één", "二"]);
  expect(getToolResults(llm.requests[0])).toEqual(["kept c"]);
  await expect(createTask([], { checkpoint: fillWithNuls('"turn":1') }).runTask()).rejects.toMatchObject({
    reason: "damaged",
  });
});
