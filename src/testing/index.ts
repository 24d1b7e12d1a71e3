export type { ServerBatch } from "./batch-api/job.ts";
export type { BatchAction } from "./batch-api/service.ts";
export { type CallToolResult, callTool } from "./call-tool.ts";
export type { AnswerReply, FaultReply, Reply, Script, ScriptedCall, ScriptRequest } from "./script.ts";
export { ScriptedLLM } from "./scripted-llm.ts";
export { type ModelServer, type ServerRequest, startModelServer } from "./server.ts";
export { createStoreConformanceTests, type StoreConformanceTest } from "./store-conformance.ts";
