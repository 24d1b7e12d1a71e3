import type { TokenUsage } from "../../core/usage.ts";

export type Finding = { question: string; usage: TokenUsage } & (
  | { status: "ok"; answer: string; error?: undefined }
  | { status: "failed"; error: string; answer?: undefined }
);

export type ResearchProgress = {
  query: string;
  subQuestions: string[];
  /** In the order of `subQuestions`. */
  findings: Finding[];
  /** The usage of every agent, failed researchers included. */
  usage: TokenUsage;
};

export type PreviousResearch = Pick<ResearchProgress, "subQuestions" | "findings"> & { query?: string };

export type ResearchResult = ResearchProgress & { report: string };

/** `index` is an index into `subQuestions`. The text deltas make up the report. */
export type ResearchEvent =
  | { type: "planned"; subQuestions: string[] }
  | { type: "research_started"; index: number; question: string }
  | { type: "tool_started"; index: number; name: string; arguments: Record<string, unknown> }
  | { type: "research_finished"; index: number; finding: Finding }
  | { type: "text_delta"; text: string }
  | { type: "finished"; result: ResearchResult };
