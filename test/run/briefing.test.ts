import { tool } from "anyharness";
import { expect, test } from "vitest";
import { z } from "zod";
import { createCall, createCallReply, createKeepReply, createSubmitReply, getUserText } from "../conformance/suite.ts";
import { createTempDirectory, PNG } from "../support/files.ts";
import { setUpFixture } from "./native-fixture.ts";

const noteTool = tool({
  name: "note",
  description: "Note.",
  input: z.object({ text: z.string(), id: z.number() }),
  run: () => "noted",
});

async function getBriefing(replies, options) {
  const { run, requests } = await setUpFixture([...replies, { fault: "context_length" }, createSubmitReply("right")]);
  await run({ tools: [noteTool], ...options });
  expect(requests.at(-1).messages).toHaveLength(1);
  return getUserText(requests.at(-1));
}

const createNoteReplies = (count) =>
  createCallReply(...Array.from({ length: count }, (_, id) => createCall("note", { text: "x".repeat(1000), id })));

test("the briefing has the task list, completed calls and recent reads, and no image", async () => {
  const cwd = createTempDirectory({ "table.csv": "id,value\n7,42\n", "plot.png": Buffer.from(PNG, "base64") });
  const text = await getBriefing(
    [
      createCallReply(createCall("TaskCreate", { subject: "Check row 7", description: "It looks odd" })),
      createKeepReply("two\nlines"),
      createKeepReply("bad"),
      createCallReply(createCall("Read", { file_path: "plot.png" })),
      createCallReply(createCall("Read", { file_path: "table.csv" })),
    ],
    { cwd, allowedBuiltin: ["read", "tasks"] },
  );
  const [, completedSection, readSection] = text.split(/These calls succeeded|What you last looked at/);
  expect(text).toMatch(/^Find the answer\..*task list.*pending.*Check row 7/s);
  expect(completedSection).toContain('- keep({"piece":"two\\nlines"}) -> kept two\\nlines\n');
  expect(completedSection).not.toMatch(/bad|Read/);
  expect(readSection).toMatch(/does not fit.*plot\.png.*table\.csv.*7,42/s);
  expect(text).not.toContain(PNG);
});

test("truncation drops details before it drops lines", async () => {
  const text = await getBriefing([createNoteReplies(600)]);
  expect(text.match(/"id":\d+/g)).toHaveLength(600);
  expect(text.length).toBeLessThan(50_000);
});

test("no effect is omitted, and the caller's text is never truncated", async () => {
  const callerText = "y".repeat(100_000);
  const text = await getBriefing([createNoteReplies(2000)], { briefing: async () => callerText });
  expect(new Set(text.match(/"id":\d+/g)).size).toBe(2000);
  expect(text.endsWith(callerText)).toBe(true);
});

test.each([
  ["a long URL", (id) => `https://example.invalid/${"section/".repeat(60)}${id}/view`],
  ["a title", (id) => `The minutes of the meeting on the budget of the department, part ${id}`],
  ["prose that differs only at its end", (id) => `${"The same words again. ".repeat(20)}Number ${id}.`],
])("an effect stays identifiable by %s, among 400 calls", async (_name, createText) => {
  const texts = Array.from({ length: 400 }, (_, id) => createText(id));
  const text = await getBriefing([
    createCallReply(...texts.map((value) => createCall("note", { text: value, id: 0 }))),
  ]);
  // The first of several calls whose truncated arguments are equal is the only one that may be truncated.
  expect(texts.slice(1).filter((value) => !text.includes(value))).toEqual([]);
});

test("the first session receives only the prompt", async () => {
  const { run, requests } = await setUpFixture([createSubmitReply("right")]);
  await run({ briefing: () => "Not yet." });
  expect(requests[0].messages).toEqual([{ role: "user", content: "Find the answer." }]);
});
