import { truncateSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { ConfigurationError, Document, Image, Message } from "anyharness";
import { expect, test } from "vitest";
import { getRejection } from "../support/async.ts";
import { createTempDirectory, PNG } from "../support/files.ts";
import { captureRequest, GREETING, sendOkReply, startHttpServer, WIRES } from "./server.ts";

const image = { type: "image", mediaType: "image/png", data: PNG };
const pdf = { type: "document", mediaType: "application/pdf", data: "JVBERg==", name: "a.pdf" };
const remoteImage = Image.fromUrl("https://example.test/cat.WEBP?size=2");
const [imageUrl, pdfUrl] = [`data:image/png;base64,${PNG}`, "data:application/pdf;base64,JVBERg=="];
const getTurns = ({ body }) => body.messages ?? body.input ?? body.contents;

test("the file extension determines the media type, case-insensitively", async () => {
  const root = createTempDirectory({ "a.PNG": Buffer.from(PNG, "base64"), "b.JpG": "x", "a.pdf": "%PDF" });
  expect(await Image.fromPath(join(root, "a.PNG"))).toEqual(image);
  expect(await Image.fromPath(pathToFileURL(join(root, "b.JpG")))).toMatchObject({ mediaType: "image/jpeg" });
  expect(await Document.fromPath(join(root, "a.pdf"))).toEqual(pdf);
  expect(Image.fromUrl(imageUrl)).toEqual(image);
  expect(() => Image.fromUrl("cat.png")).toThrow("use Image.fromPath");
});

test.each([
  ["missing.png", "no such file"],
  ["bare", "file extension"],
  ["a.constructor", "file extension"],
  ["empty.png", "the file is empty"],
  ["a.pdf", "use Document.fromPath"],
  ["directory.png", "not a regular file"],
  ["big.png", "maximum of 50 MiB"],
])("Image.fromPath rejects %s", async (name, expectedMessage) => {
  const root = createTempDirectory({
    bare: "x",
    "a.constructor": "x",
    "empty.png": "",
    "a.pdf": "x",
    "directory.png/a": "",
    "big.png": "",
  });
  truncateSync(join(root, "big.png"), 50 * 2 ** 20 + 1);
  const error = await getRejection(Image.fromPath(join(root, name)));
  expect(error).toBeInstanceOf(ConfigurationError);
  expect(error.message).toContain(name);
  expect(error.message).toContain(expectedMessage);
});

test.each([
  ["chat", image, { type: "image_url", image_url: { url: imageUrl } }],
  ["chat", remoteImage, { type: "image_url", image_url: { url: remoteImage.url } }],
  ["chat", pdf, { type: "file", file: { filename: "a.pdf", file_data: pdfUrl } }],
  ["mistral/m", pdf, { type: "document_url", document_url: pdfUrl }],
  ["responses", image, { type: "input_image", image_url: imageUrl, detail: "auto" }],
  ["responses", pdf, { type: "input_file", filename: "a.pdf", file_data: pdfUrl }],
  ["anthropic", image, { type: "image", source: { type: "base64", media_type: "image/png", data: PNG } }],
  ["anthropic", remoteImage, { type: "image", source: { type: "url", url: remoteImage.url } }],
  [
    "anthropic",
    pdf,
    { type: "document", title: "a.pdf", source: { type: "base64", media_type: pdf.mediaType, data: pdf.data } },
  ],
  ["gemini", image, { inlineData: { mimeType: "image/png", data: PNG } }],
  ["gemini", remoteImage, { fileData: { mimeType: "image/webp", fileUri: remoteImage.url } }],
  ["gemini", pdf, { inlineData: { mimeType: "application/pdf", data: pdf.data } }],
])("%s encodes block %#", async (spec, block, part) => {
  const [turn] = getTurns(await captureRequest(spec, [Message.human(["", block])]));
  expect(turn.content ?? turn.parts).toEqual([part]);
});

test.each(WIRES)("%s decodes a text document in UTF-8 or UTF-16", async (wire) => {
  const encodeUtf16 = () => Buffer.from("\ufeffnaïve", "utf16le");
  const files = { "a.csv": "naïve", "b.csv": "\ufeffnaïve", "c.CSV": encodeUtf16(), "d.csv": encodeUtf16().swap16() };
  const root = createTempDirectory(files);
  for (const name of Object.keys(files)) {
    const { raw } = await captureRequest(wire, [Message.human(await Document.fromPath(join(root, name)))]);
    expect(raw).toMatch(/("|\\n)naïve("|\\n)/);
    expect(raw).toContain(name);
  }
});

test.each([
  ["gemini", Message.human(Image.fromUrl("http://example.test/a.png")), "not https"],
  ["deepseek/deepseek-v4-pro", Message.human(image), "does not support images on deepseek-v4-pro"],
  ["anthropic", Message.human(Image.fromUrl("gs://bucket/a.png")), "not http or https"],
  ...WIRES.map((wire) => [wire, Message.human({ ...image, mediaType: "image/svg+xml" }), "image/svg+xml"]),
  ...WIRES.map((wire) => [wire, Message.human({ ...pdf, mediaType: "application/zip" }), "application/zip"]),
  ["anthropic", Message.human({ ...pdf, mediaType: "text/plain", data: "6eno" }), "not UTF-8"],
  ["chat", { role: "system", content: image }, "system cannot contain a block of type image"],
  ["responses", { role: "assistant", content: [image] }, "assistant cannot contain a block of type image"],
  ["gemini", { role: "user", content: { type: "thinking", text: "Hm." } }, "user cannot contain"],
])("%s throws for unsupported block %#", async (wire, message, expectedMessage) => {
  const { llm, requests } = await startHttpServer(sendOkReply);
  const error = await getRejection(llm(wire).generate([...GREETING, message]));
  expect(error).toMatchObject({ name: "ConfigurationError", message: expect.stringContaining(expectedMessage) });
  expect(requests).toEqual([]);
});

test.each([
  ["responses", image, false, "inside"],
  ["anthropic", image, false, "inside"],
  ["gemini/gemini-3.8-flash", image, false, "inside"],
  ["chat", image, false, "after"],
  ["anthropic", image, true, "after"],
  ["gemini/gemini-2.5-flash", image, false, "after"],
  ["gemini/gemini-3.8-flash", { ...image, mediaType: "image/gif" }, false, "after"],
])("on %s, tool image %# is embedded in its result, or follows all results", async (spec, block, isError, position) => {
  const toolCalls = ["a", "b"].map((id) => ({ id, name: "look", arguments: {} }));
  const { raw } = await captureRequest(spec, [
    ...GREETING,
    { role: "assistant", content: "", toolCalls },
    Message.tool(["First.", block], { callId: "a", name: "look", isError }),
    Message.tool("Second.", { callId: "b", name: "look" }),
  ]);
  const order = raw.match(new RegExp(`First|Second|${PNG.slice(0, 8)}`, "g"));
  expect(order).toEqual(
    position === "inside" ? ["First", PNG.slice(0, 8), "Second"] : ["First", "Second", PNG.slice(0, 8)],
  );
});

test("an image's URL is never fetched", async () => {
  const host = await startHttpServer(sendOkReply);
  for (const wire of ["chat", "responses", "anthropic"])
    await captureRequest(wire, [Message.human(Image.fromUrl(`${host.url}/a.png`))]);
  expect(host.connections()).toBe(0);
});
