export type { ToolFailure, ToolResult } from "./outcome.ts";
export type { InferInput, Schema } from "./schema.ts";
export type { Accepted, AnyTool, McpResult, Submitted, Tool, ToolContext, ToolDefinition } from "./tool.ts";
export { accept, tool } from "./tool.ts";
export type { Task } from "./tool-state.ts";
