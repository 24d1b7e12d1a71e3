export { type ClientEvent, type EndEvent, toClientEvent } from "./client-event.ts";
export type { AgentStreamEvent } from "./event-feed.ts";
export { type EventStreamOptions, toEventStreamResponse } from "./event-stream-response.ts";
export { type AgentStream, streamAgent } from "./stream-agent.ts";
