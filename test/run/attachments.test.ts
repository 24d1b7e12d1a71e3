import { copyFileSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { configureLogging, Document, ModelPool, parseModelPool, readDocument, runAgent, Text, tool } from "anyharness";
import { startModelServer } from "anyharness/testing";
import { describe, expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { encodePng } from "../../src/documents/pdf/encode-png.ts";
import { createZip, formatRelationships } from "../documents/support.ts";

configureLogging({ level: "silent" });

const getFixturePath = (name) => join(import.meta.dirname, "../fixtures/documents", name);
const createSubmitReply = (answer) => ({ toolCalls: [{ name: "submit_answer", arguments: answer }] });
const createToolCallReply = (name, input) => ({ toolCalls: [{ name, arguments: input }] });
const QUOTE_SCHEMA = { type: "string", "x-quote": true };
const OBJECT_SCHEMA = { type: "object" };
const QUOTE_OBJECT_SCHEMA = { type: "object", properties: { quote: QUOTE_SCHEMA }, required: ["quote"] };

/** `requests` has each request in normalized form, with its wire body. */
async function setUpAttachments(replies) {
  const requests = [];
  const server = await startModelServer((request) => {
    requests.push(request);
    return replies[requests.length - 1];
  });
  const directory = mkdtempSync(join(tmpdir(), "attachments-test-"));
  onTestFinished(async () => {
    await server.close();
    rmSync(directory, { recursive: true });
  });
  const writeFile = (name, content) => {
    writeFileSync(join(directory, name), content);
    return join(directory, name);
  };
  const runExtraction = (options) =>
    runAgent({
      prompt: "Extract.",
      output: OBJECT_SCHEMA,
      env: server.env,
      model: options.pool ? undefined : "groq/text",
      ...options,
    });
  const getBody = (index) => JSON.stringify(server.requests[index].body);
  return { server, requests, directory, writeFile, runExtraction, getBody };
}

const PDF_PATH = getFixturePath("libreoffice.pdf");
const PDF_BASE64 = readFileSync(PDF_PATH, "base64");
const PDF_LINE = (await readDocument(PDF_PATH)).pages[0].trim().split("\n")[0];

describe("output", () => {
  test("creates the submit tool beside other tools, and applies check", async () => {
    const { runExtraction, requests } = await setUpAttachments([
      createSubmitReply({ total: 1 }),
      createSubmitReply({ total: 2 }),
    ]);
    const lookupTool = tool({ name: "lookup", description: "", input: OBJECT_SCHEMA, run: () => "" });
    const check = ({ total }) => (total === 2 ? undefined : "total is too low");
    const result = await runExtraction({ output: z.object({ total: z.number() }), tools: [lookupTool], check });
    expect(result.submitted).toEqual({ total: 2 });
    expect(result).not.toHaveProperty("quotes");
    expect(requests[0].tools.map(({ name }) => name)).toEqual(["lookup", "submit_answer"]);
    expect(requests[1].messages.at(-1).content).toContain("total is too low");
  });

  test("a stored answer that the current check rejects is stale", async () => {
    const { runExtraction, directory } = await setUpAttachments([createSubmitReply({})]);
    const checkpoint = join(directory, "run.jsonl");
    await runExtraction({ checkpoint });
    await expect(runExtraction({ checkpoint, check: () => false })).rejects.toMatchObject({ reason: "stale" });
  });

  test.each([
    [{ submitTool: "submit_answer" }, "either output or submitTool"],
    [{ attachments: "a.pdf" }, "attachments must be a list"],
    [{ attachments: ["http://localhost/a.pdf"] }, "nothing is downloaded"],
    [{ attachments: ["missing.pdf"] }, "Cannot attach missing.pdf: it does not exist"],
    [{ temperature: "0" }, "temperature"],
    [{ output: { type: "object", properties: { a: { type: "number", "x-quote": true } } } }, "#/properties/a"],
    [{ output: { type: "object", properties: { a: { type: "string", "x-quote": "true" } } } }, "#/properties/a"],
    [{ output: QUOTE_OBJECT_SCHEMA, cwd: "." }, "Attach the source"],
  ])("rejects %j before any request", async (options, message) => {
    const { runExtraction, requests } = await setUpAttachments([]);
    await expect(runExtraction(options)).rejects.toThrow(message);
    expect(requests).toEqual([]);
  });
});

describe.each([
  ["native", "anthropic/claude-sonnet-5", true],
  ["native", "gemini/gemini-2.5-flash", true],
  ["native", "groq/text", false],
  ["openai", "openai/gpt-6-luna", true],
  ["deepseek", "deepseek/deepseek-chat", false],
  ["claude", "anthropic/claude-sonnet-5", true],
])("%s:%s", (harness, model, isNative) => {
  test("sends attachments and temperature in one request, without the quote keyword", { timeout: 60_000 }, async () => {
    const { runExtraction, requests, getBody, writeFile } = await setUpAttachments([
      createSubmitReply({ quote: PDF_LINE }),
    ]);
    const attachments = [PDF_PATH, pathToFileURL(writeFile("note.html", "<p>Paid <b>late</b></p>"))];
    const { quotes } = await runExtraction({
      harness,
      model,
      attachments,
      output: QUOTE_OBJECT_SCHEMA,
      temperature: 0.25,
    });
    expect(requests).toHaveLength(1);
    expect(getBody(0).includes(PDF_BASE64)).toBe(isNative);
    expect(getBody(0).includes("[Page 1]")).toBe(!isNative);
    expect(getBody(0)).toContain("Paid late");
    expect(getBody(0)).toContain('"temperature":0.25');
    expect(getBody(0)).not.toContain("x-quote");
    expect(quotes).toMatchObject([{ path: ["quote"], source: "libreoffice.pdf", page: 1 }]);
  });
});

describe("attachments", () => {
  test("Office files, HTML, CSV and email are sent as text with their tables, and an image as an image", async () => {
    const { runExtraction, requests, getBody, writeFile } = await setUpAttachments([createSubmitReply({})]);
    const names = ["libreoffice.docx", "libreoffice.pptx", "libreoffice.html", "python.eml", "libreoffice.xlsx"];
    const attachments = [...names, "image.png"].map(getFixturePath);
    await runExtraction({ attachments: [...attachments, writeFile("rows.csv", "a;b\n1;2\n")] });
    expect(requests).toHaveLength(1);
    expect(getBody(0).split("| Shipping |  | €4.00 |")).toHaveLength(5);
    expect(getBody(0)).toContain("| 00123 | 00501 |");
    expect(getBody(0)).toContain("a;b\\n1;2");
    expect(getBody(0)).toContain(`data:image/png;base64,${readFileSync(getFixturePath("image.png"), "base64")}`);
  });

  test("a fallback to a model without PDF input gets the text", async () => {
    const { runExtraction, getBody } = await setUpAttachments([{ fault: "auth" }, createSubmitReply({})]);
    const pool = new ModelPool(parseModelPool("native:anthropic/claude-sonnet-5,native:groq/text"));
    await runExtraction({ pool, attachments: [await Document.fromPath(PDF_PATH)] });
    expect(getBody(0)).toContain(PDF_BASE64);
    expect(getBody(1)).not.toContain(PDF_BASE64);
    expect(getBody(1)).toContain("[Page 1]");
  });

  test("an overflow reduces a PDF to text and then to tools, and a restart keeps that transcript", async () => {
    const overflowFault = { fault: "context_length" };
    const replies = [
      overflowFault,
      overflowFault,
      createToolCallReply("Read", { file_path: "libreoffice.pdf", pages: "1" }),
      createSubmitReply({}),
    ];
    const { runExtraction, requests, getBody, directory } = await setUpAttachments(replies);
    const options = { model: "openai/gpt-6-luna", attachments: [PDF_PATH], checkpoint: join(directory, "run.jsonl") };
    await expect(runExtraction({ ...options, maxTurns: 1 })).rejects.toMatchObject({ reason: "maxTurns" });
    expect((await runExtraction(options)).turns).toBe(2);
    expect(getBody(1)).toContain("[Page 1]");
    expect(getBody(2)).toContain("too large to include");
    expect(requests[3].messages.find(({ role }) => role === "tool").content).toContain(PDF_LINE);
  });

  test("a document larger than the context window is fully searchable, and its sibling files are not", async () => {
    const { runExtraction, requests, writeFile, directory } = await setUpAttachments([
      createToolCallReply("Grep", { pattern: "needle" }),
      createToolCallReply("Read", { file_path: "sibling.txt" }),
      createToolCallReply("Read", { file_path: "../sibling.txt" }),
      createSubmitReply({ quote: "the needle" }),
    ]);
    writeFile("sibling.txt", "private needle");
    const largePath = writeFile("large.txt", `${"filler text\n".repeat(50_000)}the needle\n`);
    const { quotes } = await runExtraction({ attachments: [largePath], output: QUOTE_OBJECT_SCHEMA });
    const results = requests[3].messages.filter(({ role }) => role === "tool").map(({ content }) => content);
    expect(results).toEqual([
      "large.txt:50001:the needle",
      expect.stringContaining("does not exist"),
      expect.stringContaining("outside"),
    ]);
    expect(JSON.stringify(requests)).not.toContain(directory);
    expect(quotes[0].line).toBe(50_001);
  });

  test("a run with cwd keeps its own Read, and gets the attachment tools under other names", async () => {
    const { runExtraction, requests, writeFile, directory } = await setUpAttachments([
      createToolCallReply("GrepAttachment", { pattern: "end" }),
      createSubmitReply({}),
    ]);
    const attachments = [writeFile("page.html", `${"<p>filler</p>".repeat(1000)}<p>The <b>end</b></p>`)];
    await runExtraction({ attachments, cwd: directory, context: { maxTokens: 3000 } });
    expect(requests[0].tools.map(({ name }) => name)).toEqual(expect.arrayContaining(["Read", "ReadAttachment"]));
    expect(requests[1].messages.at(-1).content).toMatch(/^page\.html\.txt:\d+:The end$/);
  });

  test.each([
    ["encrypted.pdf", "anthropic/claude-sonnet-5", "encrypted"],
    ["encrypted.docx", "groq/text", "encrypted"],
    ["scan.pdf", "deepseek/deepseek-v4-pro", "unsupported"],
    ["predefined-cmap.pdf", "groq/vision", "unsupported"],
    ["image.png", "deepseek/deepseek-v4-pro", "unsupported"],
  ])("%s on %s fails as %s before any request", async (name, model, reason) => {
    const { runExtraction, requests } = await setUpAttachments([]);
    const expected = { name: "DocumentError", reason, message: expect.stringContaining(name) };
    await expect(runExtraction({ model, attachments: [getFixturePath(name)] })).rejects.toMatchObject(expected);
    expect(requests).toEqual([]);
  });

  test.each(["libreoffice.pdf", "image.png"])("a truncated %s is corrupt", async (name) => {
    const { runExtraction, writeFile } = await setUpAttachments([]);
    const attachments = [writeFile(name, readFileSync(getFixturePath(name)).subarray(0, 60))];
    await expect(runExtraction({ model: "openai/gpt-6-luna", attachments })).rejects.toMatchObject({
      reason: "corrupt",
    });
  });

  test("a scan skips a text-only candidate, the pool is unchanged, and its quote is unverified", async () => {
    const { runExtraction, requests } = await setUpAttachments([createSubmitReply({ quote: "Total" })]);
    const pool = new ModelPool(parseModelPool("native:deepseek/deepseek-v4-pro,native:anthropic/claude-sonnet-5"));
    const result = await runExtraction({
      pool,
      attachments: [getFixturePath("scan.pdf")],
      output: QUOTE_OBJECT_SCHEMA,
    });
    expect(result.effectiveConfig.model).toBe("anthropic/claude-sonnet-5");
    expect(result.quotes).toMatchObject([{ match: "Total", unverified: true }]);
    expect([requests.length, pool.current.model]).toEqual([1, "deepseek/deepseek-v4-pro"]);
  });

  test("a vision model without PDF input gets the text, and an image of each scanned page", async () => {
    const { runExtraction, requests, getBody } = await setUpAttachments([createSubmitReply({ quote: "Example Ltd" })]);
    const attachments = [getFixturePath("reportlab.pdf")];
    const { quotes } = await runExtraction({ model: "groq/vision", attachments, output: QUOTE_OBJECT_SCHEMA });
    expect(requests).toHaveLength(1);
    expect(getBody(0)).toMatch(/Example Ltd.*Page 3 of \\"reportlab\.pdf\\", as an image.*data:image\/png;base64,/);
    expect(getBody(0).match(/data:image/g)).toHaveLength(1);
    expect(quotes).toEqual([expect.not.objectContaining({ unverified: true })]);
  });

  test("a scan that the vendor rejects as a PDF is sent as images, and never without them", async () => {
    const { runExtraction, server, getBody } = await setUpAttachments(Array(5).fill({ fault: "invalid_request" }));
    const pendingRun = runExtraction({ model: "openai/gpt-6-luna", attachments: [getFixturePath("scan.pdf")] });
    await expect(pendingRun).rejects.toMatchObject({ kind: "invalid_request" });
    const mediaTypes = server.requests.map((_, index) => getBody(index).match(/data:([\w/]+)/)?.[1]);
    expect(mediaTypes).toEqual(["application/pdf", "image/png"]);
  });

  test("a scan that is attached to an email is sent, or fails the run on a model without vision", async () => {
    const { runExtraction, getBody, writeFile } = await setUpAttachments([createSubmitReply({})]);
    const scan = readFileSync(getFixturePath("scan.pdf"), "base64");
    const headers = "Subject: Scan\nContent-Type: application/pdf\nContent-Transfer-Encoding: base64";
    const attachments = [writeFile("mail.eml", `${headers}\n\n${scan}`)];
    await runExtraction({ model: "openai/gpt-6-luna", attachments });
    expect(getBody(0)).toContain("Subject: Scan");
    expect(getBody(0)).toContain(scan);
    await expect(runExtraction({ model: "deepseek/deepseek-v4-pro", attachments })).rejects.toThrow("has no vision");
  });

  test.each([
    ["", true],
    ["Receipt", true],
    ["Terms of payment. ".repeat(10), false],
  ])("the photo in a DOCX with the text %j is sent: %s", async (text, isSent) => {
    const { runExtraction, getBody, writeFile } = await setUpAttachments([createSubmitReply({})]);
    const png = await encodePng({ width: 400, height: 400, pixels: new Uint8Array(400 * 400 * 3) });
    const file = createZip({
      "_rels/.rels": formatRelationships("officeDocument"),
      "officeDocument.xml": `<document><p><t>${text}</t></p></document>`,
      "word/media/image1.png": png,
    });
    await runExtraction({ attachments: [writeFile("receipt.docx", file)] });
    expect(getBody(0).includes(png.toString("base64"))).toBe(isSent);
    expect(getBody(0).includes("[Not included: 1 embedded image]")).toBe(!isSent);
  });

  test("a scan moves to the next candidate if an unlisted text-only model rejects its images", async () => {
    const { runExtraction } = await setUpAttachments([{ fault: "invalid_request" }, createSubmitReply({})]);
    const pool = new ModelPool(parseModelPool("native:groq/text,native:anthropic/claude-sonnet-5"));
    const { effectiveConfig } = await runExtraction({ pool, attachments: [getFixturePath("scan.pdf")] });
    expect([effectiveConfig.model, pool.current.model]).toEqual(["anthropic/claude-sonnet-5", "groq/text"]);
  });

  test("the checkpoint fingerprint depends on attachment content, not on the directory", async () => {
    const { runExtraction, requests, directory, writeFile } = await setUpAttachments([
      createSubmitReply({ quote: PDF_LINE }),
    ]);
    const options = { output: QUOTE_OBJECT_SCHEMA, checkpoint: join(directory, "run.jsonl") };
    const firstResult = await runExtraction({ ...options, attachments: [PDF_PATH] });
    const copyPath = join(directory, "libreoffice.pdf");
    copyFileSync(PDF_PATH, copyPath);
    expect((await runExtraction({ ...options, attachments: [copyPath] })).quotes).toEqual(firstResult.quotes);
    writeFile("libreoffice.pdf", readFileSync(getFixturePath("reportlab.pdf")));
    await expect(runExtraction({ ...options, attachments: [copyPath] })).rejects.toMatchObject({
      differences: ["attachments"],
    });
    expect(requests).toHaveLength(1);
  });
});

describe("x-quote", () => {
  const SOURCE = Text("Invoice 7\nWidgets   10.00\nGadgets 5.00");

  test("checks nested fields through references, and names each missing quote to the model", async () => {
    const output = {
      type: "object",
      properties: {
        lines: { type: "array", items: { $ref: "#/$defs/line" } },
        note: { anyOf: [QUOTE_SCHEMA, { type: "null" }] },
      },
      $defs: { line: QUOTE_OBJECT_SCHEMA },
    };
    const createAnswer = (quote) => ({ lines: [{ quote: "Widgets 10.00" }, { quote }], note: null });
    const replies = ["Gadgets 6.00", " ", "Gadgets\n5.00"].map((quote) => createSubmitReply(createAnswer(quote)));
    const { runExtraction, requests } = await setUpAttachments(replies);
    const { quotes } = await runExtraction({ output, attachments: [SOURCE] });
    expect(requests[1].messages.at(-1).content).toContain('- lines.1.quote: "Gadgets 6.00"');
    expect(quotes).toMatchObject([
      { path: ["lines", 0, "quote"], line: 2, before: "Invoice 7\n", match: "Widgets   10.00" },
      { path: ["lines", 1, "quote"], line: 3 },
    ]);
  });

  test("beside an image, a quote that is not in the text is accepted as unverified once it is confirmed", async () => {
    const { runExtraction, requests } = await setUpAttachments([
      createSubmitReply({ quote: "Paid" }),
      createSubmitReply({ quote: "Paid" }),
    ]);
    const { quotes } = await runExtraction({
      output: QUOTE_OBJECT_SCHEMA,
      attachments: [SOURCE, getFixturePath("image.png")],
    });
    expect(requests[1].messages.at(-1).content).toContain("only if it is from a scanned page or an image");
    expect(quotes).toMatchObject([{ source: "image.png", unverified: true }]);
  });

  test("checks a Zod list against the prompt, before its transform", async () => {
    const { runExtraction } = await setUpAttachments([createSubmitReply({ answer: ["Extract"] })]);
    const output = z.array(z.string().toUpperCase().meta({ "x-quote": true }));
    expect(await runExtraction({ output })).toMatchObject({
      submitted: ["EXTRACT"],
      quotes: [{ path: [0], source: "prompt" }],
    });
  });

  test.each([
    ["a missing quote", { quote: "absent" }, 5],
    ["a schema error", { quote: [1] }, 5],
    ["a repeated error without a limit", { quote: "absent" }, 0],
  ])("%s escalates one run, and not the pool", async (_name, answer, maxRejectedSubmissions) => {
    const { runExtraction } = await setUpAttachments([
      ...Array(5).fill(createSubmitReply(answer)),
      createSubmitReply({ quote: "Invoice 7" }),
    ]);
    const pool = new ModelPool(parseModelPool("native:groq/cheap,native:groq/strong"));
    const result = await runExtraction({
      pool,
      output: QUOTE_OBJECT_SCHEMA,
      attachments: [SOURCE],
      limits: { maxRejectedSubmissions },
    });
    expect([result.effectiveConfig.model, pool.current.model]).toEqual(["groq/strong", "groq/cheap"]);
  });
});
