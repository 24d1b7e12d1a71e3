// A graph: one agent drafts, a second agent and a length check review in parallel, and it loops until neither objects.
// Run: npx jiti examples/review-loop.ts
import assert from "node:assert/strict";
import { Agent } from "anyharness";
import { type Reply, ScriptedLLM, type ScriptRequest } from "anyharness/testing";
import { Graph, type GraphNode } from "anyharness/workflows";
import { z } from "zod";

const llm = new ScriptedLLM(getScriptedReply); // For a real model: createLLM("openai/gpt-5")

const writer = new Agent(llm, { system: "You write one-line release notes. Reply with the note alone." });
const reviewer = new Agent(llm, {
  system: "You review a release note. It must tell users what to do. List only real problems.",
  output: z.object({ problems: z.array(z.string()) }),
});

type Objection = { round: number; problem: string };
type State = { change: string; note: string; round: number; objections: Objection[] };

const getOpenProblems = ({ objections, round }: State) =>
  objections.filter((objection) => objection.round === round).map((objection) => objection.problem);

const writeDraft: GraphNode<State> = async (state, { signal }) => {
  const feedback = state.round > 0 ? `\nLast draft: ${state.note}\nFix this: ${getOpenProblems(state).join(" ")}` : "";
  const result = await writer.run(`The change: ${state.change}${feedback}`, { signal });
  if (result.stopReason !== "answer") throw new Error(`No draft (${result.stopReason})`);
  return { note: result.output, round: state.round + 1 };
};

const reviewDraft: GraphNode<State> = async ({ note, round }, { signal }) => {
  const result = await reviewer.run(note, { signal });
  if (result.stopReason !== "answer") throw new Error(`No review (${result.stopReason})`);
  return { objections: result.output.problems.map((problem) => ({ round, problem })) };
};

const checkLength: GraphNode<State> = ({ note, round }) => ({
  objections: note.length > 80 ? [{ round, problem: "Use at most 80 characters." }] : [],
});

// Both checks write `objections` in the same wave, so that field needs a reducer.
const graph = new Graph<State>({
  reducers: { objections: (objections, newObjections) => [...objections, ...newObjections] },
})
  .add("draft", writeDraft, { start: true })
  .add("review", reviewDraft)
  .add("measure", checkLength)
  .add("decide", (state) => console.log(`Round ${state.round}: ${getOpenProblems(state).join(" ") || "approved"}`))
  .connect("draft", "review")
  .connect("draft", "measure")
  .connect("review", "decide")
  .connect("measure", "decide")
  .connect("decide", "draft", { loop: true, when: (state) => getOpenProblems(state).length > 0 })
  .build();

const change = "The --out flag is renamed to --output.";
const finalState = await graph.run({ change, note: "", round: 0, objections: [] }, { maxSteps: 15 });
console.log(`\n${finalState.note}\n\n${graph.diagram()}`);

assert.match(finalState.note, /--output/);
assert.ok(finalState.note.length <= 80);

/** The scripted model. Its first draft is long and vague, and it corrects the draft after the review. */
function getScriptedReply({ messages, tools }: ScriptRequest): Reply {
  const text = String(messages.at(-1)?.content);
  if (tools.length > 0) {
    const problems = text.includes("--output") ? [] : ["Name the new flag."];
    return { toolCalls: [{ name: "submit_answer", arguments: { problems } }] };
  }
  if (text.includes("Name the new flag. Use at most 80 characters.")) return "Replace --out with --output.";
  return "We are delighted to announce that one of the command-line flags now has a more descriptive name.";
}
