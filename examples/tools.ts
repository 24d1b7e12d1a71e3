// Tools that check an answer incrementally: `deps` holds what they check against, and `state` what has passed.
// Run: npx jiti examples/tools.ts
import assert from "node:assert/strict";
import { accept, runAgent, type ToolContext, tool } from "anyharness";
import { ScriptedLLM } from "anyharness/testing";
import { z } from "zod";

type State = { quotes: Record<string, string> };
type Deps = { papers: Map<string, string> };

const readPapers = tool({
  name: "read_papers",
  description: "Read every paper.",
  input: z.object({}),
  readOnly: true,
  run: (_input, { deps }: ToolContext<unknown, Deps>) => Object.fromEntries(deps.papers),
});

const saveQuote = tool({
  name: "keep_quote",
  description: "Keep the words in which a paper states its sample size.",
  input: z.object({ paper: z.string(), quote: z.string().min(1) }),
  run({ paper, quote }, { state, deps }: ToolContext<State, Deps>) {
    if (!deps.papers.get(paper)?.includes(quote)) throw new Error(`${paper} does not say "${quote}"`);
    state.quotes[paper] = quote;
    return "kept";
  },
});

const finishTask = tool({
  name: "finish",
  description: "Submit the quotes, once every paper has one.",
  input: z.object({}),
  run(_input, { state, deps }: ToolContext<State, Deps>) {
    const missingPapers = [...deps.papers.keys()].filter((paper) => !state.quotes[paper]);
    if (missingPapers.length > 0) throw new Error(`Still missing: ${missingPapers.join(", ")}`);
    return accept(state.quotes);
  },
});

// The scripted model misquotes one paper, tries to finish too soon, and then corrects itself.
const createQuoteCall = (paper: string, quote: string) => ({ name: "keep_quote", arguments: { paper, quote } });
const llm = new ScriptedLLM([
  { toolCalls: [{ name: "read_papers" }] },
  { toolCalls: [createQuoteCall("a", "48 mice"), createQuoteCall("b", "12 patients")] },
  { toolCalls: [{ name: "finish" }] },
  { toolCalls: [createQuoteCall("b", "Twelve patients"), { name: "finish" }] },
]);

const papers = new Map([
  ["a", "We studied 48 mice."],
  ["b", "Twelve patients took part."],
]);
const { submitted } = await runAgent({
  llm, // For a real model: model: "anthropic/claude-sonnet-5"
  prompt: "Quote the sample size of each paper.",
  tools: [readPapers, saveQuote, finishTask],
  submitTool: finishTask,
  state: { quotes: {} },
  deps: { papers },
});

console.log(submitted);
assert.deepEqual(submitted, { a: "48 mice", b: "Twelve patients" });
