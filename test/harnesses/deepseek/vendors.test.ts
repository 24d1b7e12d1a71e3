import { backendCapabilities } from "anyharness";
import { describe, expect, test } from "vitest";
import { vendors } from "../../../src/providers/vendors.ts";
import {
  countReplies,
  createCall,
  createCallReply,
  createSubmitReply,
  getToolResults,
} from "../../conformance/suite.ts";
import { PNG } from "../../support/files.ts";
import { createStubTool, PDF_BASE64 } from "../fixture.ts";
import { createRunner, setUpFixture } from "./fixture.ts";

const plotTool = createStubTool("plot", () => ["the plot", { type: "image", data: PNG, mediaType: "image/png" }]);
const chatVendors = Object.values(vendors).flatMap(({ name, wires }) => (wires.includes("chat") ? name : []));

describe.each(chatVendors)("%s", (vendor) => {
  const model = `${vendor}/some-model`;

  test("receives its reasoning state, an image, a nudge and the turn notice", async () => {
    const { run, requests } = await setUpFixture([
      { thinking: "First a plot.", text: "Plotting.", ...createCallReply(createCall("plot"), createCall("plot")) },
      { thinking: "That will do.", text: "Done." },
      { thinking: "Once more.", ...createCallReply(createCall("plot")) },
      createSubmitReply("right"),
    ]);
    expect(await run({ model, tools: [plotTool], maxTurns: 4 })).toMatchObject({ turns: 4, usageComplete: true });
    const { body, messages } = requests[3];
    expect(messages.flatMap(({ content }) => content).filter(({ type }) => type === "image")).toHaveLength(3);
    expect(JSON.stringify(body)).toMatch(/First a plot.*That will do.*not finished.*Once more.*1 turn left/);
  });

  test.each([{}, { reasoningEffort: "medium", maxOutputTokens: 777 }, { reasoningEffort: "none" }])(
    "with %j receives the same requests as on the native harness",
    async (options) => {
      const plotReply = createCallReply({ ...createCall("plot", { title: "é" }), id: "abcdefghi" });
      const { run, requests } = await setUpFixture((request) =>
        countReplies(request) === 0 ? plotReply : createSubmitReply("right"),
      );
      for (const harness of ["deepseek", "native"]) {
        await run({
          harness,
          model,
          system: "Be brief.",
          tools: [plotTool],
          env: { OPENAI_AGENTS_API: "chat_completions" },
          ...options,
        });
      }
      const sentRequests = requests.map(({ body, headers }) => ({ body, headers }));
      expect(sentRequests).toHaveLength(4);
      expect(sentRequests.slice(0, 2)).toEqual(sentRequests.slice(2));
    },
  );
});

test("DeepSeek receives reasoningEffort and maxOutputTokens in its own fields, and no id of the user or the session", async () => {
  const { run, requests } = await setUpFixture([createSubmitReply("right")]);
  await run({ reasoningEffort: "medium", maxOutputTokens: 777 });
  const [{ body, headers }] = requests;
  expect(body).toMatchObject({ thinking: { type: "enabled" }, reasoning_effort: "medium", max_tokens: 777 });
  expect(Object.keys(headers).filter((name) => name.startsWith("x-"))).toEqual([]);
});

test.each([
  ["deepseek-flash", true],
  ["deepseek-v4-pro", false],
])("%s gets images (%s) or a note, as imageToolResults reports", async (model, acceptsImages) => {
  const { run, requests } = await setUpFixture([createCallReply(createCall("plot")), createSubmitReply("right")]);
  await run({ model, tools: [plotTool] });
  expect(JSON.stringify(requests[1].body).includes(PNG)).toBe(acceptsImages);
  expect(getToolResults(requests[1])).toEqual([
    acceptsImages ? "the plot" : expect.stringMatching(/^the plot\n.*cannot see images/),
  ]);
  expect(backendCapabilities({ harness: "deepseek", model }).imageToolResults).toBe(acceptsImages);
});

test("a local server needs no key", async () => {
  const { server, requests } = await setUpFixture([createSubmitReply("right")]);
  await createRunner({ OLLAMA_BASE_URL: server.env.OLLAMA_BASE_URL }).run({ model: "ollama/qwen3:8b" });
  expect(requests[0].model).toBe("qwen3:8b");
  expect(requests[0].headers).not.toHaveProperty("authorization");
});

test("cache reads count as prompt tokens, and a prompt of any size that the vendor answers is not an overflow", async () => {
  const usage = { promptTokens: 2_000_000, cachedTokens: 30, completionTokens: 20, reasoningTokens: 5 };
  const { run } = await setUpFixture([
    { text: "Hm.", usage },
    { ...createSubmitReply("right"), usage },
  ]);
  expect((await run({ model: "ark/doubao-seed", limits: { maxContextResets: 0 } })).usage).toMatchObject({
    promptTokens: 4_000_000,
    cachedTokens: 60,
    completionTokens: 40,
    reasoningTokens: 10,
  });
});

test("documents and linked images in a result reach the model", async () => {
  const url = "https://example.com/plot.png";
  const mediaBlocks = [
    { type: "image", url },
    { type: "document", mediaType: "application/pdf", data: PDF_BASE64, name: "a.pdf" },
  ];
  const { run, requests } = await setUpFixture([createCallReply(createCall("get")), createSubmitReply("right")]);
  await run({ model: "openai/gpt-6-luna", tools: [createStubTool("get", () => mediaBlocks)] });
  expect(getToolResults(requests[1])).toHaveLength(1);
  expect(requests[1].body.messages.at(-1).content.slice(1)).toEqual([
    { type: "image_url", image_url: { url } },
    { type: "file", file: { filename: "a.pdf", file_data: `data:application/pdf;base64,${PDF_BASE64}` } },
  ]);
});
