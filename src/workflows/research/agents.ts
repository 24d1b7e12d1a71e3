import { Agent } from "../../agent/agent.ts";
import type { LLM } from "../../providers/llm.ts";
import type { AnyTool } from "../../tools/tool.ts";

const PLAN_SCHEMA = {
  type: "object",
  properties: { subQuestions: { type: "array", items: { type: "string", pattern: "\\S" }, minItems: 1 } },
  required: ["subQuestions"],
} as const;

const RESEARCHER_PROMPT = `You research one sub-question of a larger query; others cover the rest.
Use your tools to find evidence. Then answer concisely, naming the source of each claim.
Say plainly what you could not find.`;

export const CONCLUSION_PROMPT =
  "This is your last turn. Call no more tools. Answer now from the evidence that you have, and say what is still unknown.";

const WRITER_PROMPT = `You write one report that answers a query from the findings of several researchers, given as JSON.
Use only those findings, keep their sources, and point out where they disagree.
Where a finding has an error in place of an answer, say that its question is still open.`;

function buildPlannerPrompt(maxSubQuestions: number, tools: readonly AnyTool[]): string {
  const toolList = tools.map(({ name, description }) => `- ${name}: ${description}`).join("\n");
  return `You plan research. Split the query into at most ${maxSubQuestions} sub-questions, the most important first.
Each goes to a researcher who sees no other, so make them self-contained and keep them from overlapping.
${toolList ? `The researchers have these tools:\n${toolList}` : "The researchers have no tools."}`;
}

export type ResearchAgents = ReturnType<typeof createResearchAgents>;

export function createResearchAgents(
  llm: LLM,
  { tools, maxSubQuestions, maxTurns }: { tools: readonly AnyTool[]; maxSubQuestions: number; maxTurns: number },
) {
  // `ResearchRunOptions` has matched the tools to `deps` and `state`.
  const researcherOptions = { system: RESEARCHER_PROMPT, tools: tools as AnyTool<unknown, unknown>[] };
  return {
    researcher: new Agent(llm, { ...researcherOptions, maxTurns: Math.max(maxTurns - 1, 1) }),
    /** Takes a researcher's last turn. It has the same prompt and tools, so the vendor's prompt cache still applies. */
    concluder: maxTurns > 1 ? new Agent(llm, { ...researcherOptions, maxTurns: 1 }) : undefined,
    planner: new Agent(llm, { system: buildPlannerPrompt(maxSubQuestions, tools), output: PLAN_SCHEMA, maxTurns: 4 }),
    writer: new Agent(llm, { system: WRITER_PROMPT, maxTurns: 4 }),
  };
}
