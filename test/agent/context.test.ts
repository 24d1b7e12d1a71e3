import { Agent, Message } from "anyharness";
import { ScriptedLLM } from "anyharness/testing";
import fc from "fast-check";
import { expect, test } from "vitest";
import { PNG } from "../support/files.ts";
import { createCallReply, createServedLLM, createStubTool, getToolResults, MODELS } from "./support.ts";

const imageBlock = { type: "image", mediaType: "image/png", data: PNG };
const fetchTool = createStubTool("fetch", ({ label = "", size = 0, imageCount = 0 }) => [
  { type: "text", text: `${label} ${"x".repeat(size)}` },
  ...Array(imageCount).fill(imageBlock),
]);
const countImages = (messages) =>
  messages.flatMap(({ content }) => content).filter(({ type }) => type === "image").length;
const getText = (messages) => JSON.stringify(messages.map(({ content }) => content));
const getLabels = (messages) => getText(messages).match(/page \d+/g) ?? [];

/** Fetches `pageCount` pages, one per turn, and returns the result with the messages of each request. */
async function fetchPages(pageCount, pageArguments, context, getUsage = (_request) => undefined) {
  let turn = 0;
  const llm = new ScriptedLLM((request) => ({
    ...(turn < pageCount
      ? createCallReply(["fetch", { label: `page ${turn++}`, ...pageArguments }])
      : { text: "Done." }),
    usage: getUsage(request),
  }));
  const result = await new Agent(llm, { system: "Rules.", tools: [fetchTool], context, maxTurns: 500 }).run("Task.");
  return { result, requestTranscripts: llm.requests.map(({ messages }) => messages) };
}

/** Selects requests that do not have the previous request as a prefix, and therefore miss the prompt cache. */
const getCacheMisses = (requestTranscripts) =>
  requestTranscripts
    .slice(1)
    .filter(
      (transcript, requestIndex) =>
        JSON.stringify(transcript.slice(0, requestTranscripts[requestIndex].length)) !==
        JSON.stringify(requestTranscripts[requestIndex]),
    );

test("each request fits the limit, old turns are dropped in large steps, and messages stays complete", async () => {
  const { result, requestTranscripts } = await fetchPages(100, { size: 1200 }, { maxTokens: 10_000 });
  for (const [turn, transcript] of requestTranscripts.entries()) {
    expect(getText(transcript).length / 3).toBeLessThan(10_000);
    expect(transcript.slice(0, 2)).toEqual([Message.system("Rules."), Message.human("Task.")]);
    const labels = getLabels(transcript);
    expect(labels).toEqual(getLabels(result.messages).slice(turn - labels.length, turn));
    expect(labels.length).toBeGreaterThanOrEqual(Math.min(turn, 10));
  }
  expect(getCacheMisses(requestTranscripts).length).toBeLessThanOrEqual(10);
  expect(getText(requestTranscripts.at(-1)).match(/Earlier turns were removed/g)).toHaveLength(1);
  expect(getLabels(result.messages)).toHaveLength(100);
  expect(getText(result.messages)).not.toContain("removed");
});

test.each([{ maxImages: 10 }, { maxTokens: 20_000 }])(
  "under %j old images are dropped and all turns are retained",
  async (context) => {
    const { result, requestTranscripts } = await fetchPages(40, { imageCount: 1 }, context);
    expect(Math.max(...requestTranscripts.map(countImages))).toBeLessThanOrEqual(context.maxImages ?? 12);
    expect(requestTranscripts.slice(1).map((transcript) => countImages(transcript.slice(-1)))).toEqual(
      Array(40).fill(1),
    );
    expect(getLabels(requestTranscripts.at(-1))).toHaveLength(40);
    expect(getText(requestTranscripts.at(-1))).toContain("An image was removed");
    expect(getCacheMisses(requestTranscripts).length).toBeLessThanOrEqual(8);
    expect(countImages(result.messages)).toBe(40);
  },
);

test("text documents count toward maxTokens", async () => {
  const data = Buffer.from("word ".repeat(1200)).toString("base64");
  const readTool = createStubTool("read", () => [{ type: "document", mediaType: "text/plain", data }]);
  const calls = Array.from({ length: 20 }, (_, page) => createCallReply(["read", { page }]));
  const llm = new ScriptedLLM([...calls, "Done."]);
  await new Agent(llm, { tools: [readTool], context: { maxTokens: 10_000 }, maxTurns: 30 }).run("Task.");
  const documentCounts = llm.requests.map(({ messages }) => getText(messages).split(data).length - 1);
  expect(documentCounts).toHaveLength(21);
  expect(Math.min(...documentCounts.slice(1))).toBeGreaterThanOrEqual(1);
  expect(Math.max(...documentCounts)).toBeLessThanOrEqual(6);
});

test("the vendor's token count overrides a lower estimate", async () => {
  const countVendorTokens = (messages) => JSON.stringify(messages).length;
  const getUsage = ({ messages }) => ({ promptTokens: countVendorTokens(messages) });
  const { requestTranscripts } = await fetchPages(60, { size: 1200 }, { maxTokens: 20_000 }, getUsage);
  expect(Math.max(...requestTranscripts.map(countVendorTokens))).toBeLessThanOrEqual(20_000);
});

test("the first and latest prompts are never truncated, including in a run resumed without a prompt", async () => {
  const toolCallReply = createCallReply(["fetch", { size: 3000 }]);
  const llm = new ScriptedLLM([
    toolCallReply,
    "First done.",
    toolCallReply,
    "Thinking aloud.",
    ...Array(10).fill(toolCallReply),
  ]);
  const options = { tools: [fetchTool], context: { maxTokens: 2500 }, maxTurns: 5 };
  const firstResult = await new Agent(llm, options).run(["Table.", "Task one."].map(Message.human));
  const agent = new Agent(llm, { ...options, output: { type: "object" } });
  const secondResult = await agent.run(["Chart.", "Task two."].map(Message.human), { from: firstResult });
  await agent.run([], { from: secondResult });
  expect(getText(llm.requests.at(-1).messages)).toMatch(/Table\..*Task one\..*removed.*Chart\..*Task two\./);
});

const pageArbitrary = fc.record({ size: fc.constantFrom(0, 300, 4000), imageCount: fc.nat(2) });
const stepArbitrary = fc.record({ hasThinking: fc.boolean(), pages: fc.array(pageArbitrary, { maxLength: 3 }) });
const policyArbitrary = fc.record(
  { maxTokens: fc.constantFrom(1, 2000, 6000, 15_000), maxImages: fc.nat(4) },
  { requiredKeys: [] },
);

test.each([...MODELS, "mistral/mistral-large"])("every trimmed transcript is accepted by %s", async (model) => {
  let replies = [];
  const { llm, server } = await createServedLLM(model, () => replies.shift(), { reasoningEffort: "low" });
  const property = fc.asyncProperty(
    fc.array(stepArbitrary, { maxLength: 10, size: "max" }),
    policyArbitrary,
    async (steps, context) => {
      // A step without pages is a final answer, followed by a new user prompt.
      replies = [...steps, { pages: [] }].map(({ hasThinking, pages }) => ({
        thinking: hasThinking ? "Hm." : "",
        ...(pages.length > 0 ? createCallReply(...pages.map((args) => ["fetch", args])) : { text: "Done." }),
      }));
      const agent = new Agent(llm, { system: "Rules.", tools: [fetchTool], context });
      let session = { messages: [] };
      for (let taskIndex = 0; replies.length > 0; taskIndex++) {
        session = await agent.run(`Task ${taskIndex}.`, { from: session });
        for (const { messages } of server.requests.splice(0)) {
          for (const requiredText of ["Rules.", "Task 0.", `Task ${taskIndex}.`])
            expect(getText(messages)).toContain(requiredText);
          expect(countImages(messages)).toBeLessThanOrEqual(context.maxImages ?? Infinity);
          // Providers insert these strings when they repair an orphaned tool call or tool result.
          expect(getText(messages)).not.toMatch(/has no result|Result from the tool/);
        }
      }
      expect(server.errors).toEqual([]);
      expect(getToolResults(session)).toHaveLength(steps.flatMap(({ pages }) => pages).length);
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 40 });
});

test("the vendor's token count still applies in the next run of a conversation", async () => {
  const countTokens = (messages) => JSON.stringify(messages).length;
  const llm = new ScriptedLLM(({ messages }) => ({
    text: "x".repeat(1500),
    usage: { promptTokens: countTokens(messages) },
  }));
  const agent = new Agent(llm, { context: { maxTokens: 10_000 } });
  let session;
  for (let index = 0; index < 20; index++)
    session = JSON.parse(JSON.stringify(await agent.run(`Question ${index}`, { from: session })));
  expect(Math.max(...llm.requests.map(({ messages }) => countTokens(messages)))).toBeLessThanOrEqual(10_000);
});
