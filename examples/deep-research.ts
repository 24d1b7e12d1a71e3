// Researches a directory: a planner splits the query, one agent per sub-question searches the files, and a writer reports.
// Run: npx jiti examples/deep-research.ts
import assert from "node:assert/strict";
import { fileURLToPath } from "node:url";
import { builtinTools } from "anyharness";
import { type Reply, ScriptedLLM, type ScriptRequest } from "anyharness/testing";
import { DeepResearch } from "anyharness/workflows";

const llm = new ScriptedLLM(getScriptedReply); // For a real model: createLLM("anthropic/claude-sonnet-5")

const cwd = fileURLToPath(new URL("data/incidents", import.meta.url));
const research = new DeepResearch(llm, { tools: builtinTools({ cwd }), maxSubQuestions: 3 });

let report = "";
for await (const event of research.streamEvents("What caused our incidents, and what did we change?")) {
  if (event.type === "research_started") console.log(`[${event.index}] ${event.question}`);
  if (event.type === "tool_started") console.log(`[${event.index}] ${event.name} ${JSON.stringify(event.arguments)}`);
  if (event.type === "research_finished") console.log(`[${event.index}] ${event.finding.status}`);
  if (event.type === "finished") report = event.result.report;
}
console.log(`\n${report}`);

for (const fact of [/certificate/i, /disk/i, /renew/i, /rotat/i]) assert.match(report, fact);

/** The scripted model, in all three roles. All that it reports comes from what Grep finds. */
function getScriptedReply({ messages, tools }: ScriptRequest): Reply {
  const toolNames = tools.map((tool) => tool.name);
  const lastMessage = messages.at(-1);
  const text = String(lastMessage?.content);
  if (toolNames.includes("submit_answer")) {
    const subQuestions = ["What was the cause of each incident?", "What was the fix for each incident?"];
    return { toolCalls: [{ name: "submit_answer", arguments: { subQuestions } }] };
  }
  if (lastMessage?.role === "tool") return text;
  if (toolNames.includes("Grep")) {
    return { toolCalls: [{ name: "Grep", arguments: { pattern: text.includes("the fix") ? "^Fix" : "^Cause" } }] };
  }
  const findings: { question: string; answer: string }[] = JSON.parse(text.slice(text.indexOf("[")));
  return findings.map(({ question, answer }) => `## ${question}\n${answer}`).join("\n\n");
}
