import { Caching, ConfigurationError, tool } from "anyharness";
import { ScriptedLLM } from "anyharness/testing";
import { DeepResearch } from "anyharness/workflows";
import { expect, test, vi } from "vitest";
import { createResearchScript } from "./research-script.ts";

const searchTool = tool({
  name: "search",
  description: "Search the library.",
  input: { type: "object" },
  readOnly: true,
  run: (_input, { deps }) => deps?.shelf ?? "nothing",
});
const searchReply = { toolCalls: [{ name: "search" }] };

/** Every reply costs one token, so usage counts the replies. */
function createScriptedLLM(roles) {
  const script = createResearchScript(roles);
  return new ScriptedLLM(async (request) => {
    const reply = await script(request);
    if (reply.fault) return reply;
    return { ...(typeof reply === "string" ? { text: reply } : reply), usage: { completionTokens: 1 } };
  });
}

test("plans, gives each sub-question to its own agent, and writes from all findings", async () => {
  const llm = createScriptedLLM({
    plan: ["a", "b"],
    research: (question, results) => (results.length ? `${question} is on ${results[0]}` : searchReply),
  });
  const result = await new DeepResearch(llm, { tools: [searchTool] }).run("Why?", { deps: { shelf: "shelf 3" } });
  expect(result).toMatchObject({
    subQuestions: ["a", "b"],
    findings: [
      { question: "a", status: "ok", answer: "a is on shelf 3", usage: { totalTokens: 2 } },
      { question: "b", status: "ok", answer: "b is on shelf 3" },
    ],
    usage: { totalTokens: 6 },
  });
  expect(result.report).toMatch(/Why\?.*a is on shelf 3.*b is on shelf 3/s);
  expect(llm.requests[0].messages[0].content).toContain("search: Search the library.");
});

test("a long plan is truncated to maxSubQuestions, after duplicates are removed", async () => {
  const research = new DeepResearch(createScriptedLLM({ plan: ["a", " a ", "b", "c"] }), { maxSubQuestions: 2 });
  expect((await research.run("Why?")).subQuestions).toEqual(["a", "b"]);
});

test.each([[[]], [[" "]]])("the plan %j is rejected, and nothing is researched", async (plan) => {
  const run = new DeepResearch(createScriptedLLM({ plan })).run("Why?");
  await expect(run).rejects.toThrow("The planner gave no answer");
  expect(run.soFar()).toMatchObject({ findings: [], usage: { totalTokens: 4 } });
});

test("researchers that fail are reported, their tokens count, and the other findings are kept", async () => {
  const finalReplies = {
    fault: { fault: "invalid_request" },
    endless: searchReply,
    truncated: { text: "Half", finishReason: "length" },
    empty: "",
    ...Object.fromEntries([..."abcd"].map((question) => [question, "found"])),
  };
  const research = (question, results) => (results.length ? finalReplies[question] : searchReply);
  const llm = createScriptedLLM({ plan: Object.keys(finalReplies), research });
  const { findings, report, usage } = await new DeepResearch(llm, {
    tools: [searchTool],
    maxTurns: 3,
    maxSubQuestions: 8,
  }).run("Why?");
  expect(findings.map(({ status, answer, error, usage }) => [status, answer ?? error, usage.totalTokens])).toEqual([
    ["failed", "Scripted fault: invalid_request", 1],
    ["failed", "The researcher gave no answer (max_turns)", 3],
    ["failed", "The researcher gave no answer (truncated)", 2],
    ["failed", "The researcher's answer was empty", 2],
    ...Array(4).fill(["ok", "found", 2]),
  ]);
  expect(usage.totalTokens).toBe(18);
  expect(report).toMatch(/max_turns.*found/s);
});

test("no report is written when every researcher fails", async () => {
  const llm = createScriptedLLM({ plan: ["a", "b"], research: () => ({ fault: "quota" }) });
  await expect(new DeepResearch(llm).run("Why?")).rejects.toMatchObject({ cause: { kind: "quota" } });
  expect(llm.requests).toHaveLength(3);
});

test("the run rejects when most researchers fail, and soFar() keeps the other findings", async () => {
  const research = (question) => (question === "a" ? "found" : { fault: "invalid_request" });
  const write = vi.fn();
  const run = new DeepResearch(createScriptedLLM({ plan: [..."abc"], research, write })).run("Why?");
  await expect(run).rejects.toThrow("2 of 3 researchers failed");
  expect(run.soFar().findings[0]).toMatchObject({ answer: "found" });
  expect(write).not.toHaveBeenCalled();
});

test("a researcher retries after a rate limit", async () => {
  const replies = [{ fault: "rate_limit", retryAfterMs: 1 }, "found"];
  const llm = createScriptedLLM({ plan: ["a"], research: () => replies.shift() });
  const { findings } = await new DeepResearch(llm).run("Why?");
  expect(findings).toMatchObject([{ status: "ok", answer: "found" }]);
});

test("a researcher is asked to conclude on its last turn", async () => {
  const research = (_question, results, messages) =>
    results.length > 0 && messages.at(-1).role === "user" ? `from ${results.length} results` : searchReply;
  const llm = createScriptedLLM({ plan: ["a"], research });
  const { findings } = await new DeepResearch(llm, { tools: [searchTool], maxTurns: 3 }).run("Why?");
  expect(findings).toMatchObject([{ status: "ok", answer: "from 2 results", usage: { totalTokens: 3 } }]);
});

test("a from of another query is rejected before any request", async () => {
  const from = JSON.parse(JSON.stringify(await new DeepResearch(createScriptedLLM({ plan: ["a"] })).run("Why?")));
  const run = new DeepResearch(new ScriptedLLM([])).run("How?", { from });
  await expect(run).rejects.toThrow('from must be a run of the query "How?", received a run of "Why?"');
});

test("after the writer fails, a run with from requests only what is missing", async () => {
  let isFailing = true;
  const llm = createScriptedLLM({
    plan: ["a", "b"],
    research: (question) => (isFailing && question === "a" ? { fault: "invalid_request" } : `found ${question}`),
    write: () => (isFailing ? { text: "Half a rep", finishReason: "length" } : "report"),
  });
  const research = new DeepResearch(llm);
  const firstRun = research.run("Why?");
  await expect(firstRun).rejects.toThrow("The writer gave no answer (truncated)");
  isFailing = false;
  expect(await research.run("Why?", { from: firstRun.soFar() })).toMatchObject({
    findings: [{ answer: "found a" }, { answer: "found b" }],
    report: "report",
    usage: { totalTokens: 2 },
  });
});

test("concurrency limits the active researchers", async () => {
  let activeCount = 0;
  let maxActiveCount = 0;
  const research = async () => {
    maxActiveCount = Math.max(maxActiveCount, ++activeCount);
    await new Promise(setImmediate);
    activeCount--;
    return "found";
  };
  await new DeepResearch(createScriptedLLM({ plan: [..."abcde"], research }), { concurrency: 2 }).run("Why?");
  expect(maxActiveCount).toBe(2);
});

test("streamEvents yields the plan, each researcher's events and the report's deltas", async () => {
  const research = (_question, results) => (results.length ? "found" : searchReply);
  const llm = createScriptedLLM({ plan: ["a"], research, write: () => "R" });
  const events = [];
  for await (const event of new DeepResearch(llm, { tools: [searchTool] }).streamEvents("Why?")) events.push(event);
  expect(events).toMatchObject([
    { type: "planned", subQuestions: ["a"] },
    { type: "research_started", index: 0, question: "a" },
    { type: "tool_started", index: 0, name: "search" },
    { type: "research_finished", index: 0, finding: { answer: "found" } },
    { type: "text_delta", text: "R" },
    { type: "finished", result: { report: "R" } },
  ]);
});

const createStallingLLM = () =>
  createScriptedLLM({ plan: [..."abc"], research: (question) => (question === "b" ? { fault: "stall" } : "found") });

test("an abort rejects, records no failed finding, starts no researcher, and keeps the findings", async () => {
  const llm = createStallingLLM();
  const controller = new AbortController();
  const run = new DeepResearch(llm, { concurrency: 1 }).run("Why?", { signal: controller.signal });
  await vi.waitUntil(() => llm.requests.length === 3, { timeout: 30_000 });
  controller.abort("stop");
  await expect(run).rejects.toBe("stop");
  expect(run.soFar()).toMatchObject({ findings: [{ question: "a" }], usage: { totalTokens: 2 } });
  expect(llm.requests).toHaveLength(3);
});

test("ending the iteration aborts the research", async () => {
  const events = new DeepResearch(createStallingLLM(), { concurrency: 1 }).streamEvents("Why?");
  for await (const event of events) if (event.question === "b") break;
  expect(events.soFar().findings).toMatchObject([{ question: "a" }]);
});

test("the same research behind a cache makes no second request", async () => {
  const research = (_question, results) => (results.length ? "found" : searchReply);
  const llm = new Caching(createScriptedLLM({ plan: ["a", "b"], research }));
  const run = () => new DeepResearch(llm, { tools: [searchTool] }).run("Why?");
  const { findings, report } = await run();
  expect(await run()).toMatchObject({
    findings: findings.map(({ answer }) => ({ answer })),
    report,
    usage: { totalTokens: 0 },
  });
  expect([llm.misses, llm.hits]).toEqual([6, 6]);
});

test("invalid options are rejected before any request", async () => {
  const llm = new ScriptedLLM([]);
  for (const options of [{ maxSubQuestions: 0 }, { concurrency: 1.5 }, { tools: [null] }, { depth: 2 }]) {
    expect(() => new DeepResearch(llm, options)).toThrow(ConfigurationError);
  }
  for (const args of [[" "], ["Why?", { abort: true }], ["Why?", { state: [] }], ["Why?", { from: {} }]]) {
    await expect(new DeepResearch(llm).run(...args)).rejects.toThrow(ConfigurationError);
  }
  expect(llm.requests).toEqual([]);
});
