import { mkdirSync, readdirSync, readFileSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { Agent, builtinTools, ConfigurationError, loadSession, Message, saveSession } from "anyharness";
import { ScriptedLLM } from "anyharness/testing";
import { expect, test } from "vitest";
import { createTempDirectory, PNG } from "../support/files.ts";
import { createCallReply, createServedLLM, createStubTool, getToolResults, MODELS } from "./support.ts";

// Never edit this file: every release must open it.
const VERSION_1_PATH = "test/fixtures/sessions/version-1.json";
const version1Json = readFileSync(VERSION_1_PATH, "utf8");
const createSessionFile = (content) => join(createTempDirectory({ "chat.json": content }), "chat.json");
const overrideFields = (fields) => JSON.stringify({ ...JSON.parse(version1Json), ...fields });

const plotTool = createStubTool("plot", (_, { state }) => {
  state.plots = (state.plots ?? 0) + 1;
  return { type: "image", mediaType: "image/png", data: PNG };
});
const tools = [plotTool, ...builtinTools({ allowed: ["tasks"] })];

test.each(MODELS)("a run on %s is saved with mode 0600 and resumes from the file", async (model) => {
  const firstReply = { thinking: "Hm.", ...createCallReply("plot", ["TaskCreate", { subject: "Größe 😀" }]) };
  const { llm, server } = await createServedLLM(model, [firstReply, "One.", createCallReply("plot"), "Two."], {
    reasoningEffort: "low",
  });
  const agent = new Agent(llm, { tools });
  const path = join(createTempDirectory(), "new", "chat.json");

  expect(await loadSession(path)).toEqual({ messages: [] });
  const result = await agent.run("Plot.", { from: await loadSession(path) });
  await saveSession(path, result);
  expect(statSync(path).mode & 0o777).toBe(0o600);

  const from = await loadSession(path);
  expect(from).toEqual({ messages: result.messages, state: result.state, tasks: result.tasks });
  expect(await agent.run("Again.", { from })).toMatchObject({ output: "Two.", state: { plots: 2 } });
  expect(server.errors).toEqual([]);
});

test.each(MODELS)("a version 1 file loads and resumes on %s", async (model) => {
  const { llm, server } = await createServedLLM(model, [createCallReply("plot", "TaskList"), "Done."]);
  const result = await new Agent(llm, { tools }).run("Again.", { from: await loadSession(VERSION_1_PATH) });
  expect(result).toMatchObject({ output: "Done.", state: { plots: 2 } });
  expect(getToolResults(result).at(-1).content).toBe("#1 [pending] Label the axes");
  expect(JSON.stringify(server.requests[0].messages)).toContain(PNG);
});

test("loadSession ignores a BOM and CRLF", async () => {
  const path = createSessionFile(`\ufeff${version1Json.replaceAll("\n", "\r\n")}`);
  expect(await loadSession(path)).toEqual(await loadSession(VERSION_1_PATH));
});

test.each([
  ["empty", "", /corrupt/],
  ["truncated", version1Json.slice(0, -20), /corrupt/],
  ["not UTF-8", Buffer.from(version1Json.replace("Label", "Läbel"), "latin1"), /corrupt/],
  ["other JSON", '{"messages": []}', /not a saved session/],
  ["newer", overrideFields({ version: 3 }), /format 3.*Upgrade/],
  ["without messages", overrideFields({ messages: null }), /messages is not an array/],
  [
    "with an invalid message",
    overrideFields({ messages: [Message.human("A"), { role: "tool", content: "" }] }),
    /message 2/,
  ],
  ["with an invalid state", overrideFields({ state: [] }), /state/],
  ["with an invalid journal", overrideFields({ journal: [1] }), /journal/],
  ["with an invalid task", overrideFields({ tasks: [null] }), /tasks/],
])("loadSession throws ConfigurationError with the path for a file that is %s", async (_, content, message) => {
  const path = createSessionFile(content);
  const error = await loadSession(path).catch((error) => error);
  expect(error).toBeInstanceOf(ConfigurationError);
  expect(error.message).toContain(path);
  expect(error.message).toMatch(message);
});

test("a directory path is an error, and a failed save leaves no temporary file", async () => {
  const rootDirectory = createTempDirectory({ "chat.json/inside": "" });
  await expect(loadSession(join(rootDirectory, "chat.json"))).rejects.toThrow(/Cannot read the session/);
  await expect(saveSession(join(rootDirectory, "chat.json"), { messages: [] })).rejects.toThrow(/EISDIR/);
  expect(readdirSync(rootDirectory)).toEqual(["chat.json"]);
});

test.each([
  [[Message.human("A")], /needs the result of a run/],
  [{ messages: [{ content: "No role" }] }, /message 1/],
  [{ messages: [], state: { when: new Date() } }, /state\.when is a Date/],
])("an invalid session does not replace the file (%#)", async (session, message) => {
  const path = createSessionFile(version1Json);
  await expect(saveSession(path, session)).rejects.toThrow(message);
  expect(readFileSync(path, "utf8")).toBe(version1Json);
});

test("malformed tool arguments and lone surrogates are saved", async () => {
  const llm = new ScriptedLLM([
    createCallReply(["plot", '{"n": 1e999}'], ["plot", "{"], ["", '{"__proto__": 1}']),
    "\ud83d",
  ]);
  const path = join(createTempDirectory(), "chat.json");
  const result = await new Agent(llm, { tools }).run("Plot.");
  await saveSession(path, result);
  expect(JSON.stringify((await loadSession(path)).messages)).toBe(JSON.stringify(result.messages));
});

test("a reader concurrent with writers always reads a complete session", async () => {
  const rootDirectory = createTempDirectory();
  const path = join(rootDirectory, "chat.json");
  const createSession = (letter) => ({ messages: [Message.human(letter.repeat(1_000_000))], state: { letter } });
  await saveSession(path, createSession("a"));
  let isWriting = true;
  const writePromises = [..."bcd"].map(async (letter) => {
    for (let saveIndex = 0; saveIndex < 5; saveIndex++) await saveSession(path, createSession(letter));
  });
  const writesPromise = Promise.all(writePromises).finally(() => (isWriting = false));
  while (isWriting) {
    const savedSession = JSON.parse(await readFile(path, "utf8"));
    expect({ messages: savedSession.messages, state: savedSession.state }).toEqual(
      createSession(savedSession.state.letter),
    );
  }
  await writesPromise;
  expect(readdirSync(rootDirectory)).toEqual(["chat.json"]);
});

const HOST_MESSAGES = [
  ["Go on from where you stopped.", "continue"],
  ["The task is not finished: no call of submit has been accepted. Go on working, then call submit.", "nudge"],
  ["You have 1 turn left, counting this one. Call submit before they run out.", "turns_low"],
  ["The limit has been raised. You now have 20 turns left.", "turns_raised"],
  ["Go on from where you stopped. Then summarize.", undefined],
];

test.each(HOST_MESSAGES)("the origin of %j is migrated in version 1 files only", async (content, origin) => {
  const messages = [
    { role: "user", content },
    { role: "assistant", content },
  ];
  const path = createSessionFile(overrideFields({ messages }));
  expect((await loadSession(path)).messages).toEqual([{ role: "user", content, origin }, messages[1]]);
  await saveSession(path, { messages });
  expect(JSON.parse(readFileSync(path, "utf8")).version).toBe(2);
  expect((await loadSession(path)).messages).toEqual(messages);
});

test("origin and journal survive a round trip", async () => {
  const path = createSessionFile(version1Json);
  const messages = [{ role: "user", content: "Note.", origin: "notice" }];
  const session = { messages, state: {}, journal: [{ type: "reply", calls: [{ id: "a" }] }] };
  await saveSession(path, session);
  expect(await loadSession(path)).toEqual(session);
});

test("overlapping saves and a later load apply in call order", async () => {
  const path = createSessionFile(version1Json);
  const savePromises = [2_000_000, 1_000, 1].map((length) =>
    saveSession(path, { messages: [Message.human("x".repeat(length))] }),
  );
  expect((await loadSession(path)).messages).toEqual([Message.human("x")]);
  await Promise.all(savePromises);
});

const echoAgent = new Agent(new ScriptedLLM(({ messages }) => `Echo: ${messages.at(-1).content}`));
const runTurn = async (path, prompt) => echoAgent.run(prompt, { from: { state: {}, ...(await loadSession(path)) } });
const readLastReply = async (path) => (await loadSession(path)).messages.at(-1).content;
const createMissingPath = () => join(createTempDirectory(), "chat.json");

test.each([
  ["an existing file", () => createSessionFile(version1Json)],
  ["a missing file", createMissingPath],
])("of two runs loaded from %s, the second save throws and the first turn is kept", async (_, createPath) => {
  const path = createPath();
  const firstResult = await runTurn(path, "A");
  const secondResult = await runTurn(path, "B");
  await saveSession(path, firstResult);
  expect(await readLastReply(path)).toBe("Echo: A");
  for (let attempt = 0; attempt < 2; attempt++) {
    await expect(saveSession(path, secondResult)).rejects.toThrow(/has changed since this session was loaded/);
  }
  expect(await readLastReply(path)).toBe("Echo: A");
  expect(readdirSync(join(path, ".."))).toEqual(["chat.json"]);

  await saveSession(`${path}.copy`, secondResult);
  await saveSession(path, await runTurn(path, "B"));
  expect(await readLastReply(path)).toBe("Echo: B");
});

test("saveSession throws after another process has written the file", async () => {
  const path = createSessionFile(version1Json);
  const result = await runTurn(path, "A");
  writeFileSync(path, overrideFields({ state: { plots: 9 } }));
  await expect(saveSession(path, result)).rejects.toThrow(ConfigurationError);
  expect((await loadSession(path)).state).toEqual({ plots: 9 });
});

test("one conversation can be saved repeatedly, trimmed and reset without reloading", async () => {
  const path = createMissingPath();
  let result = await runTurn(path, "A");
  for (const prompt of ["B", "C"]) {
    await Promise.all([saveSession(path, result), saveSession(path, result)]);
    result = await echoAgent.run(prompt, { from: result });
  }
  await saveSession(path, result);
  await saveSession(path, { messages: result.messages.slice(-2) });
  expect((await loadSession(path)).messages).toHaveLength(2);
  await saveSession(path, await echoAgent.run("New"));
  expect(await readLastReply(path)).toBe("Echo: New");
});

test("a stale lock from a crashed process does not block saveSession", async () => {
  const path = createSessionFile(version1Json);
  mkdirSync(`${path}.lock`);
  utimesSync(`${path}.lock`, 0, 0);
  await saveSession(path, await runTurn(path, "A"));
  expect(await readLastReply(path)).toBe("Echo: A");
});

test("a session over the size limit is rejected with an error that names the limit, and the file is unchanged", async () => {
  const path = createSessionFile(version1Json);
  const messages = Array(51).fill(Message.human("x".repeat(10 * 2 ** 20)));
  await expect(saveSession(path, { messages })).rejects.toThrow(/size limit of 500 MiB/);
  expect(readFileSync(path, "utf8")).toBe(version1Json);
});

test("of two deep copies of a loaded session, the second save throws and the first turn is kept", async () => {
  const path = createSessionFile(version1Json);
  const runOnCopy = async (prompt) => echoAgent.run(prompt, { from: structuredClone(await loadSession(path)) });
  const [firstResult, secondResult] = [await runOnCopy("A"), await runOnCopy("B")];
  await saveSession(path, firstResult);
  await expect(saveSession(path, secondResult)).rejects.toThrow(/has changed since this session was loaded/);
  expect(await readLastReply(path)).toBe("Echo: A");
  await saveSession(path, await runOnCopy("B"));
  expect(await readLastReply(path)).toBe("Echo: B");
});
