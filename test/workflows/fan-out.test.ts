import { Agent, createLLM, tool } from "anyharness";
import { startModelServer } from "anyharness/testing";
import { DeepResearch, Graph } from "anyharness/workflows";
import { describe, expect, onTestFinished, test } from "vitest";
import { createResearchScript } from "./research-script.ts";

/** A provider with `maxConcurrency` 8, on a server that varies the usage of each reply and counts open connections. */
async function createMeteredLLM(vendor, script, shouldDelay = (_request) => true) {
  const serverMetrics = { promptTokens: 0, completionTokens: 0, maxConnections: 0 };
  let onSaturated = () => {};
  const saturationPromise = new Promise((resolve) => {
    onSaturated = resolve;
  });
  const server = await startModelServer(async (request) => {
    serverMetrics.maxConnections = Math.max(serverMetrics.maxConnections, server.connections());
    // The first replies wait until every slot is taken, and then for 50 ms, so that a ninth request would be counted.
    if (server.connections() === 8) setTimeout(onSaturated, 50);
    if (shouldDelay(request)) await saturationPromise;
    const reply = script(request);
    if (reply.fault) return reply;
    const usage = {
      promptTokens: 10 + (serverMetrics.promptTokens % 7),
      completionTokens: 1 + (serverMetrics.promptTokens % 5),
    };
    serverMetrics.promptTokens += usage.promptTokens;
    serverMetrics.completionTokens += usage.completionTokens;
    return { ...(typeof reply === "string" ? { text: reply } : reply), usage };
  });
  const readVariable = (name) => server.env[`${vendor.toUpperCase()}_${name}`];
  const options = { baseUrl: readVariable("BASE_URL"), apiKey: readVariable("API_KEY"), maxConcurrency: 8 };
  const llm = createLLM(`${vendor}/model`, options);
  onTestFinished(() => Promise.all([llm.close(), server.close()]));
  return { llm, meter: serverMetrics, server };
}

describe.each(["openai", "anthropic", "gemini"])("over %s with maxConcurrency 8", (vendor) => {
  test("a wave of 200 branches has eight requests in flight, and its usage is what the server counted", async () => {
    const { llm, meter: serverMetrics } = await createMeteredLLM(
      vendor,
      ({ messages }) => `re: ${messages[0].content}`,
    );
    const agent = new Agent(llm);
    const addNumbers = (a, b) => a + b;
    const graph = new Graph({
      reducers: { answers: (a, b) => [...a, ...b], promptTokens: addNumbers, completionTokens: addNumbers },
    });
    graph.add("split", () => {}, { start: true });
    const names = Array.from({ length: 200 }, (_, index) => `branch ${index}`);
    for (const name of names) {
      const runBranch = async (_state, { signal }) => {
        const { output, usage } = await agent.run(name, { signal });
        return { answers: [output], promptTokens: usage.promptTokens, completionTokens: usage.completionTokens };
      };
      graph.add(name, runBranch).connect("split", name);
    }
    const { answers, ...usage } = await graph.build().run({});
    expect(answers).toEqual(names.map((name) => `re: ${name}`));
    expect(serverMetrics).toEqual({ ...usage, maxConnections: 8 });
  });

  test("a streamed research of 30 questions, one of which fails, has eight requests in flight and exact usage", async () => {
    const searchTool = tool({
      name: "search",
      description: "Search.",
      input: { type: "object" },
      run: () => "a source",
    });
    const plan = Array.from({ length: 30 }, (_, index) => `question ${index}`);
    const research = (question, results) => {
      if (results.length === 0) return { toolCalls: [{ name: "search" }] };
      return question === plan[4] ? { fault: "invalid_request" } : "found";
    };
    const isResearcher = ({ tools }) => tools[0]?.name === "search";
    const {
      llm,
      meter: serverMetrics,
      server,
    } = await createMeteredLLM(vendor, createResearchScript({ plan, research }), isResearcher);
    const events = [];
    for await (const event of new DeepResearch(llm, { tools: [searchTool], maxSubQuestions: 30 }).streamEvents(
      "Why?",
    )) {
      events.push(event);
    }
    const { findings, usage } = events.at(-1).result;
    expect(findings.map(({ status }) => status)).toEqual(plan.map((_, index) => (index === 4 ? "failed" : "ok")));
    expect(serverMetrics).toEqual({
      promptTokens: usage.promptTokens,
      completionTokens: usage.completionTokens,
      maxConnections: 8,
    });
    expect(server.errors).toEqual([]);
  });
});
