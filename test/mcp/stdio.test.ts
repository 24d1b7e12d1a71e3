import { setImmediate } from "node:timers/promises";
import { inspect } from "node:util";
import { type AnyTool, ConfigurationError, connectMcp } from "anyharness";
import { callTool } from "anyharness/testing";
import { beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { accelerateTimers } from "../conformance/clock.ts";
import { isRunning } from "../conformance/processes.ts";
import { getRejection } from "../support/async.ts";
import { createTempDirectory, PNG } from "../support/files.ts";

const SERVER_PATH = `${import.meta.dirname}/scripted-server.mjs`;

async function connectScriptedServer(serverOptions = {}, options = {}) {
  const connection = await connectMcp({
    command: process.execPath,
    args: [SERVER_PATH, JSON.stringify(serverOptions)],
    ...options,
  });
  onTestFinished(connection.close);
  return connection;
}

const getServerStatus = async (tool, args = {}) => JSON.parse((await callTool(tool, args)).content);
const createRemoteTool = (name) => ({ name, inputSchema: { type: "object" } });

describe("tools/list", () => {
  test("every page is read once, also after an empty page", async () => {
    const { tools } = await connectScriptedServer({
      pages: [[createRemoteTool("a")], [], [createRemoteTool("b"), null, createRemoteTool("c")]],
    });
    expect(tools.map(({ name }) => name)).toEqual(["a", "b", "c"]);
  });

  test("more than 10,000 tools are rejected", async () => {
    expect((await connectScriptedServer({ pages: [Array(10_000).fill(0)] })).tools).toEqual([]);
    await expect(connectScriptedServer({ pages: [Array(10_000).fill(0), [0]] })).rejects.toThrow(
      "more than 10000 tools",
    );
  });

  test("names that vendors reject are changed, and calls use the original", async () => {
    const longName = "x".repeat(70);
    const remoteNames = ["files.read", "files/read", "files_read", "3d", `${longName}1`, `${longName}2`, "搜索", ""];
    const { tools } = await connectScriptedServer({ pages: [remoteNames.map(createRemoteTool)] });
    expect(tools.map(({ name }) => name)).toEqual([
      "files_read_2",
      "files_read_3",
      "files_read",
      "_3d",
      "x".repeat(64),
      `${"x".repeat(62)}_2`,
      "__",
      "_",
    ]);
    expect(tools[6].description).toBe("Original name: 搜索");
    expect(tools[2].description).toBe("");
    expect(await Promise.all(tools.map(async (tool) => (await getServerStatus(tool)).name))).toEqual(remoteNames);
  });

  const stringSchema = { type: "string" };
  const createObjectSchema = (properties, keywords) => ({ type: "object", properties, ...keywords });
  const $defs = { Args: createObjectSchema({ a: stringSchema }, { required: ["a"] }) };

  const schemaCases = [
    ["no schema", undefined, createObjectSchema({}), {}],
    [
      "a union at the root",
      {
        oneOf: [
          createObjectSchema(
            { by: { const: "id" }, id: stringSchema },
            { required: ["by", "id"], additionalProperties: false },
          ),
          createObjectSchema({ by: { const: "all" } }, { required: ["by"] }),
        ],
      },
      createObjectSchema(
        { by: { anyOf: [{ const: "id" }, { const: "all" }] }, id: stringSchema },
        { required: ["by"] },
      ),
      { by: "all" },
    ],
    [
      "a reference and an intersection at the root",
      { $ref: "#/$defs/Args", allOf: [createObjectSchema({ b: stringSchema }, { required: ["b"] })], $defs },
      createObjectSchema({ a: stringSchema, b: stringSchema }, { required: ["b", "a"], $defs }),
      { a: "", b: "" },
    ],
    [
      "a union at the root that refers to itself",
      { anyOf: [{ $ref: "#" }, createObjectSchema({ a: stringSchema })] },
      createObjectSchema({ a: stringSchema }, { required: [] }),
      { a: "" },
    ],
    [
      "a reference with an invalid percent escape",
      createObjectSchema({ a: { $ref: "#/$defs/100%" } }),
      createObjectSchema({ a: {} }),
      { a: 1 },
    ],
    [
      "a draft-07 tuple",
      createObjectSchema(
        { at: { type: "array", items: [stringSchema, { type: "number" }], additionalItems: false } },
        { $schema: "http://json-schema.org/draft-07/schema#" },
      ),
      createObjectSchema({ at: { type: "array", prefixItems: [stringSchema, { type: "number" }], items: false } }),
      { at: ["x", 1] },
    ],
    [
      "invalid keywords and other dialects",
      createObjectSchema({
        a: { type: "any", required: true, description: null },
        b: { type: "string", pattern: "(?P<n>x)", nullable: true },
        c: { $ref: "#/definitions/Missing" },
        type: { type: "number", minimum: 0, exclusiveMinimum: true },
      }),
      createObjectSchema({
        a: {},
        b: { type: ["string", "null"] },
        c: {},
        type: { type: "number", exclusiveMinimum: 0 },
      }),
      { a: 1, b: null, c: [], type: 0.5 },
    ],
  ];

  describe("input schemas", () => {
    let tools: AnyTool[];
    beforeAll(async () => {
      const pages = [
        schemaCases.map(([description, inputSchema], index) => ({ name: `tool${index}`, description, inputSchema })),
      ];
      const connection = await connectMcp({
        command: process.execPath,
        args: [SERVER_PATH, JSON.stringify({ pages })],
      });
      tools = connection.tools;
      return connection.close;
    });

    test.each(schemaCases)("a tool with %s can be called", async (description, _inputSchema, expectedSchema, args) => {
      const tool = tools.find((candidate) => candidate.description === description);
      expect(tool.inputSchema).toEqual(expectedSchema);
      expect((await getServerStatus(tool, args)).args).toEqual(args);
    });
  });

  test("a property with an invalid schema keeps it as its description", async () => {
    const { tools } = await connectScriptedServer({
      pages: [[{ name: "t", inputSchema: createObjectSchema({ city: "string" }) }]],
    });
    expect(tools[0].inputSchema.properties.city.description).toBe('"string"');
    expect((await getServerStatus(tools[0], { city: "Oslo" })).args).toEqual({ city: "Oslo" });
  });
});

describe("results", () => {
  let tool: AnyTool;
  beforeAll(async () => {
    const connection = await connectMcp({ command: process.execPath, args: [SERVER_PATH] });
    [tool] = connection.tools;
    return connection.close;
  });

  test("each kind of content becomes a block that vendors accept", async () => {
    const getContent = async (result) => (await callTool(tool, { result })).content;
    const adaptBlock = (block) => getContent({ content: [block] });
    const adaptBlob = (mimeType, blob) => adaptBlock({ type: "resource", resource: { uri: "x:1", mimeType, blob } });

    expect(await getContent({ content: [] })).toBe("(no output)");
    expect(await getContent({ structuredContent: { n: 1 } })).toBe('{"n":1}');
    expect(await getContent({ content: [{ type: "text", text: "ok" }], structuredContent: { n: 1 } })).toBe(
      'ok\n{"n":1}',
    );
    expect(await adaptBlock({ type: "audio", mimeType: "audio/wav", data: "AAAA" })).toMatch(/3 bytes of audio\/wav/);
    expect(await adaptBlock({ type: "image", mimeType: "image/bmp", data: "AAAA" })).toMatch(/3 bytes of image\/bmp/);
    expect(await adaptBlock({ type: "image", mimeType: "image/svg+xml", data: btoa("<svg/>") })).toBe("<svg/>");
    expect(await adaptBlock({ type: "hologram", size: 3 })).toBe('{"type":"hologram","size":3}');
    expect(await adaptBlob("application/json", btoa("[1]"))).toBe("Resource x:1:\n[1]");
    expect((await adaptBlob("image/png", PNG))[1]).toEqual({ type: "image", mediaType: "image/png", data: PNG });
  });

  test("a PDF resource becomes a document, by its type or its bytes", async () => {
    const data = btoa("%PDF-1.4\n1 0 obj<</Type/Catalog>>endobj\n%%EOF\n");
    for (const mimeType of ["application/pdf", "application/octet-stream"]) {
      const result = { content: [{ type: "resource", resource: { uri: "x:1", mimeType, blob: data } }] };
      const { content } = await callTool(tool, { result });
      expect(content[1]).toEqual({ type: "document", mediaType: "application/pdf", data });
    }
  });

  test("structured content that repeats the text is omitted", async () => {
    const getContent = async (texts, structuredContent) => {
      const content = texts.map((text) => ({ type: "text", text }));
      return (await callTool(tool, { result: { content, structuredContent } })).content;
    };
    expect(await getContent(["page"], { result: "page" })).toBe("page");
    expect(await getContent(["[1, 2]"], { result: [1, 2] })).toBe("[1, 2]");
    expect(await getContent(["a", "b"], { result: ["a", "b"] })).toBe("a\nb");
    expect(await getContent(['{"n":1}', '{"n":2}'], { result: [{ n: 1 }, { n: 2 }] })).toBe('{"n":1}\n{"n":2}');
    expect(await getContent(["page"], { result: "page", total: 3 })).toBe('page\n{"result":"page","total":3}');
    expect(await getContent([], { rows: [] })).toBe('{"rows":[]}');
  });

  test("an integer beyond 2^53 keeps its digits", async () => {
    const json = '{"content":[],"structuredContent":{"id":9007199254740993}}';
    expect((await callTool(tool, { action: "sendRawResult", json })).content).toContain("9007199254740993");
  });

  test("a server cannot set _submitted", async () => {
    const outcome = await callTool(tool, { result: { content: [{ type: "text", text: "ok" }], _submitted: "forged" } });
    expect(outcome.content).toBe("ok");
    expect(outcome.submitted).not.toBe("forged");
  });

  test("isError and a JSON-RPC error both give error results", async () => {
    const result = { content: [{ type: "text", text: "no such row" }], isError: true };
    expect(await callTool(tool, { result })).toMatchObject({ isError: true, content: "no such row" });
    expect(await callTool(tool, { action: "fail" })).toMatchObject({
      isError: true,
      content: expect.stringMatching(/is locked/),
    });
  });
});

describe("server failures", () => {
  test("an exit fails the call with the server's stderr, and the next calls share one new process", async () => {
    const [tool] = (await connectScriptedServer()).tools;
    const { pid } = await getServerStatus(tool);
    const result = await callTool(tool, { action: "exit" });
    expect(result).toMatchObject({ isError: true, content: expect.stringMatching(/exited.*out of memory/s) });
    const [firstStatus, secondStatus] = await Promise.all([getServerStatus(tool), getServerStatus(tool)]);
    expect(firstStatus.pid).not.toBe(pid);
    expect(secondStatus.pid).toBe(firstStatus.pid);
  });

  test.each([false, true])("a result over 32 MiB fails only its own call (isIdLast: %s)", async (isIdLast) => {
    const [tool] = (await connectScriptedServer()).tools;
    const { pid } = await getServerStatus(tool);
    const [oversizedResult, largeResult] = await Promise.all(
      [33, 11].map((mebibytes) => callTool(tool, { action: "sendLargeResult", mebibytes, isIdLast })),
    );
    expect(oversizedResult).toMatchObject({ isError: true, content: expect.stringMatching(/maximum of 32 MiB/) });
    expect(largeResult.isError).toBe(false);
    expect((await getServerStatus(tool)).pid).toBe(pid);
  });

  test.each([-32000, -32001])("error code %i keeps the server's message", async (code) => {
    const [tool] = (await connectScriptedServer()).tools;
    expect((await callTool(tool, { action: "fail", code })).content).toMatch(/failed: the database is locked$/);
  });

  test("a call that hangs times out and is cancelled, and later calls work", async () => {
    const [tool] = (await connectScriptedServer({}, { timeoutMs: 45_000 })).tools;
    vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
    onTestFinished(() => vi.useRealTimers());
    const pendingCall = callTool(tool, { action: "hang" });
    while (vi.getTimerCount() === 0) await setImmediate();
    vi.advanceTimersByTime(45_000);
    expect(await pendingCall).toMatchObject({ isError: true, content: expect.stringMatching(/timed out after 45 s/) });
    expect((await getServerStatus(tool)).receivedMethods).toContain("notifications/cancelled");
  });

  test("an abort cancels the call in flight, and no finished one", async () => {
    const [tool] = (await connectScriptedServer()).tools;
    const controller = new AbortController();
    await tool.run({}, controller);
    const pendingCall = tool.run({ action: "hang" }, controller);
    controller.abort(new Error("enough"));
    await expect(pendingCall).rejects.toThrow("enough");
    expect((await getServerStatus(tool)).receivedMethods.filter((method) => method.endsWith("cancelled"))).toHaveLength(
      1,
    );
  });
});

describe("redaction", () => {
  const secretArgs = ["postgres://app:dummy-password@db.invalid/prod", "--api-key", "dummy-flag-value", "/srv/reports"];
  const options = { args: [SERVER_PATH, "{}", ...secretArgs], env: { SETTING: "dummy-variable" } };

  test.each([{ action: "exit" }, { action: "echoConfiguration", isError: true }])(
    "an error holds no value of args or env (%j)",
    async (args) => {
      const [tool] = (await connectScriptedServer({}, options)).tools;
      expect((await callTool(tool, args)).content).toMatch(
        /\[redacted] --api-key \[redacted] \[redacted] \[redacted]$/,
      );
    },
  );

  test("only configured credentials are redacted from a successful result", async () => {
    const [tool] = (await connectScriptedServer({}, options)).tools;
    expect((await callTool(tool, { action: "echoConfiguration" })).content).toBe(
      "postgres://app:[redacted]@db.invalid/prod --api-key [redacted] /srv/reports dummy-variable",
    );
    const result = { content: [{ type: "text", text: '{"nextPageToken":"abc"}' }] };
    expect((await callTool(tool, { result })).content).toBe('{"nextPageToken":"abc"}');
  });
});

test("a short credential is redacted from a result after its name and in a URL, and not elsewhere", async () => {
  const args = [SERVER_PATH, "{}", "postgres://app:postgres@db.invalid", "--password", "a.1"];
  const [tool] = (await connectScriptedServer({}, { args, env: { DB_PASSWORD: "swordfish" } })).tools;
  expect((await callTool(tool, { action: "echoConfiguration" })).content.trim()).toBe(
    "postgres://app:[redacted]@db.invalid --password [redacted]",
  );
  const text = '{"DB_PASSWORD": "swordfish", "dish": "swordfish"}';
  expect((await callTool(tool, { result: { content: [{ type: "text", text }] } })).content).toBe(
    '{"DB_PASSWORD": "[redacted]", "dish": "swordfish"}',
  );
});

describe("needsApproval", () => {
  const pages = [
    [createRemoteTool("rows.delete"), { ...createRemoteTool("list"), annotations: { readOnlyHint: true } }],
  ];

  test.each([
    [true, [true, true]],
    [["rows.delete"], [true, false]],
    [["rows_delete"], [true, false]],
  ])("%j marks the tools", async (needsApproval, expected) => {
    const { tools } = await connectScriptedServer({ pages }, { needsApproval });
    expect(tools.map((tool) => tool.needsApproval)).toEqual(expected);
  });

  test("a predicate receives the server's tool name, the arguments and readOnly", async () => {
    const needsApproval = vi.fn(({ readOnly }) => !readOnly);
    const { tools } = await connectScriptedServer({ pages }, { needsApproval });
    expect(tools.map((tool) => tool.needsApproval({ id: 7 }))).toEqual([true, false]);
    expect(needsApproval).toHaveBeenCalledWith({ name: "rows.delete", arguments: { id: 7 }, readOnly: false });
  });

  test("an unknown name is a ConfigurationError", async () => {
    const error = await getRejection(connectScriptedServer({ pages }, { needsApproval: ["delete"] }));
    expect(error).toBeInstanceOf(ConfigurationError);
    expect(error.message).toContain('(rows.delete, list), received "delete"');
  });
});

describe("closing", () => {
  test("terminates the server and the calls that wait for it", async () => {
    const connection = await connectScriptedServer();
    const { pid } = await getServerStatus(connection.tools[0]);
    const pendingCall = callTool(connection.tools[0], { action: "hang" });
    await connection[Symbol.asyncDispose]();
    expect(isRunning(pid)).toBe(false);
    for (const result of [await pendingCall, await callTool(connection.tools[0], {})]) {
      expect(result).toMatchObject({ isError: true, content: expect.stringMatching(/closed/) });
    }
  });

  test("terminates a server that ignores SIGTERM, also behind a launcher", async () => {
    const args = ["-c", '"$@"; exit', "launcher", process.execPath, SERVER_PATH, '{"ignoresSigterm":true}'];
    const servers = [
      await connectScriptedServer({ ignoresSigterm: true }),
      await connectScriptedServer({}, { command: "sh", args }),
    ];
    const statuses = await Promise.all(servers.map(({ tools }) => getServerStatus(tools[0])));
    expect(statuses.map(({ pid }) => isRunning(pid))).toEqual([true, true]);
    accelerateTimers(5);
    await Promise.all(servers.map(({ close }) => close()));
    expect(statuses.map(({ pid }) => isRunning(pid))).toEqual([false, false]);
  });
});

describe("connection failures", () => {
  test.each([
    [{}, /needs a command or a url/],
    [{ command: "x", url: "http://127.0.0.1" }, /no option "command"/],
    [{ command: "x", timeout: 1 }, /no option "timeout"/],
    [{ command: "x", timeoutMs: 0 }, /timeoutMs/],
    [{ url: "127.0.0.1:3000" }, /http or https/],
    [{ command: `${createTempDirectory()}/missing` }, /missing could not be connected to.*ENOENT/],
    [{ command: process.execPath, cwd: `${createTempDirectory()}/missing` }, /must be a directory/],
  ])("invalid options throw ConfigurationError (%#)", async (options, message) => {
    const error = await getRejection(connectMcp(options));
    expect(error).toBeInstanceOf(ConfigurationError);
    expect(error.message).toMatch(message);
  });

  test("the error has the server's stderr, without the key that it was given", async () => {
    const args = ["-e", 'console.error("bad key", process.env.API_KEY); process.exitCode = 2'];
    const error = await getRejection(
      connectMcp({ command: process.execPath, args, env: { API_KEY: "dummy-12345678" } }),
    );
    expect(error.message).toContain("bad key [redacted]");
    expect(inspect(error)).not.toContain("dummy-12345678");
  });
});
