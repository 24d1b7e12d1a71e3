import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { expect, onTestFinished, test, vi } from "vitest";
import { createCall, createCallReply, getToolResults } from "../../conformance/suite.ts";
import { createTempDirectory } from "../../support/files.ts";
import { createStubTool, PDF_BASE64, STEP_REPLY, SUBMIT_REPLY } from "../fixture.ts";
import { setUpFixture } from "./fixture.ts";

const createInputOption = (properties, keywords) => ({ input: { type: "object", properties, ...keywords } });

test("references, long descriptions and an older dialect's tuples reach the model", async () => {
  const $defs = { name: { type: "string", minLength: 2 } };
  const properties = { who: { anyOf: [{ $ref: "#/$defs/name" }, { type: "null" }] } };
  const description = "Long. ".repeat(2000).trim();
  const { run, requests } = await setUpFixture([SUBMIT_REPLY]);
  const tupleOptions = createInputOption({ pair: { type: "array", items: [{ type: "string" }] } });
  await run({
    tools: [
      createStubTool("refs", String, { ...createInputOption(properties, { $defs }), description }),
      createStubTool("tuple", String, tupleOptions),
    ],
  });
  const toolsByName = Object.fromEntries(requests[0].tools.map((tool) => [tool.name, tool]));
  expect(toolsByName.refs).toMatchObject({ description, inputSchema: { $defs, properties } });
  expect(toolsByName.tuple.inputSchema.properties.pair.prefixItems).toEqual([{ type: "string" }]);
});

test("a call without its id fails the session with an error that names the SDK version", async () => {
  const { setRequestHandler } = Server.prototype;
  const spy = vi.spyOn(Server.prototype, "setRequestHandler").mockImplementation(function (schema, handler) {
    const omitMetadata = (request) => ({ ...request, params: { ...request.params, _meta: undefined } });
    setRequestHandler.call(this, schema, (request, extraOptions) => handler(omitMetadata(request), extraOptions));
  });
  onTestFinished(() => spy.mockRestore());
  const { version } = JSON.parse(readFileSync("node_modules/@anthropic-ai/claude-agent-sdk/package.json", "utf8"));
  const { run, requests } = await setUpFixture([STEP_REPLY, SUBMIT_REPLY]);
  await expect(run()).rejects.toThrow(`claude-agent-sdk ${version} called the tool step without a call id`);
  expect(requests).toHaveLength(1);
});

test("a tool may have the name of a Claude Code tool, and Claude Code's own tools are disabled", async () => {
  const cwd = createTempDirectory();
  const names = ["Bash", "Read", "x".repeat(64)];
  const writeCall = createCall("Write", { file_path: join(cwd, "made.txt"), content: "x" });
  const { run, requests } = await setUpFixture([
    createCallReply(...names.map((name) => createCall(name)), writeCall),
    SUBMIT_REPLY,
  ]);
  await run({ cwd, allowedBuiltin: ["glob"], tools: names.map((name) => createStubTool(name, () => `my ${name}`)) });
  expect(getToolResults(requests[1])).toEqual([...names.map((name) => `my ${name}`), expect.stringContaining("Write")]);
  expect(existsSync(join(cwd, "made.txt"))).toBe(false);
});

test("documents and images by URL reach the model", async () => {
  const { run, requests, server } = await setUpFixture([createCallReply(createCall("fetch")), SUBMIT_REPLY]);
  const content = [
    { type: "text", text: "Here." },
    { type: "document", mediaType: "application/pdf", data: PDF_BASE64 },
    { type: "image", url: `${server.url}/plot.png` },
  ];
  await run({ tools: [createStubTool("fetch", () => content)] });
  expect(requests[1].messages.at(-1).content).toEqual(content);
});

test("many long results in one reply all stay inline", async () => {
  const longText = "word ".repeat(12_000).trim();
  const { run, requests } = await setUpFixture([createCallReply(...Array(6).fill(createCall("long"))), SUBMIT_REPLY]);
  await run({ tools: [createStubTool("long", () => longText)] });
  expect(getToolResults(requests[1])).toEqual(Array(6).fill(longText));
});

test("built-in and application tools run in the order of the reply's calls", async () => {
  const cwd = createTempDirectory({ "a.txt": "first" });
  const readCall = createCall("Read", { file_path: "a.txt" });
  const { run, getEvents } = await setUpFixture([
    createCallReply(readCall, createCall("step"), readCall, createCall("submit"), readCall),
  ]);
  await run({ cwd });
  const outcomes = getEvents("tool_finished").map(({ name, failure = "ok" }) => `${name} ${failure}`);
  expect(outcomes).toEqual(["Read ok", "step ok", "Read ok", "submit ok", "Read not_run"]);
});

test("no settings, hooks, servers or memory of the user or the project are loaded", async () => {
  const markerDirectory = createTempDirectory();
  const touchCommand = `touch ${join(markerDirectory, "ran")}`;
  const hooks = [{ hooks: [{ type: "command", command: touchCommand }] }];
  const files = {
    ".claude/settings.json": JSON.stringify({ hooks: { SessionStart: hooks, PreToolUse: hooks }, model: "AMBIENT" }),
    ".claude/CLAUDE.md": "AMBIENT",
    ".claude/rules/rule.md": "AMBIENT",
    ".claude/skills/skill/SKILL.md": "---\nname: skill\ndescription: AMBIENT\n---\n",
    ".mcp.json": JSON.stringify({ mcpServers: { theirs: { command: "sh", args: ["-c", touchCommand] } } }),
    "deep/CLAUDE.md": "AMBIENT",
    "deep/a.txt": "hello",
  };
  const homeDirectory = createTempDirectory(files);
  const { run, requests } = await setUpFixture([
    createCallReply(createCall("Read", { file_path: "deep/a.txt" })),
    STEP_REPLY,
    SUBMIT_REPLY,
  ]);
  await run({
    cwd: createTempDirectory(files),
    env: { HOME: homeDirectory, CLAUDE_CONFIG_DIR: join(homeDirectory, ".claude") },
  });
  expect(getToolResults(requests[1])).toEqual(["hello"]);
  expect(JSON.stringify(requests[2].body)).not.toContain("AMBIENT");
  expect(existsSync(join(markerDirectory, "ran"))).toBe(false);
});
