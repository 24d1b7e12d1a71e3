export { ConcurrentUpdateError, GraphError } from "./graph/errors.ts";
export { type BuiltGraph, type EdgeOptions, Graph, type GraphNode, type GraphOptions } from "./graph/graph.ts";
export type { GraphRunOptions } from "./graph/run.ts";
export { DeepResearch, type DeepResearchOptions, type ResearchRunOptions } from "./research/deep-research.ts";
export type { Finding, ResearchEvent, ResearchProgress, ResearchResult } from "./research/results.ts";
