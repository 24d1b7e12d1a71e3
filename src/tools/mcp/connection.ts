import { Client, ProtocolError, SdkHttpError, type Tool } from "@modelcontextprotocol/client";
import type { StandardSchemaV1 } from "@standard-schema/spec";
import { MAX_TIMER_MS } from "../../core/async.ts";
import { asObject, type JsonObject } from "../../core/coerce-json.ts";
import { isRecord } from "../../core/json.ts";
import type { HttpServer, StdioServer } from "./connect-mcp.ts";
import { HttpTransport } from "./http-transport.ts";
import { StdioTransport } from "./stdio-transport.ts";

const MAX_TOOLS = 10_000;
/** A server that lacks `server/discover` may never respond to it. */
const DISCOVERY_TIMEOUT_MS = 30_000;

export type RemoteTool = JsonObject & { name: string };
export type CallContext = { signal: AbortSignal; onProgress(): void };

/** The client's own schemas would reject a whole list for one invalid tool, or a result for one unknown block type. */
const ANY_OBJECT_SCHEMA: StandardSchemaV1<unknown, JsonObject> = {
  "~standard": { version: 1, vendor: "anyharness", validate: (value) => ({ value: asObject(value) }) },
};

/** The server has discarded the session and has not run the call, which can be sent again on a new connection. */
export class SessionExpiredError extends Error {}

/** One MCP client on one server process or HTTP session. The caller applies the timeouts. */
export class Connection {
  readonly #client: Client;
  readonly #transport: HttpTransport | StdioTransport;
  readonly #progressListeners = new Map<unknown, () => void>();
  #nextProgressToken = 1;

  /** `negotiation` is "legacy" for the `initialize` handshake, and "auto" to try `server/discover` first. */
  constructor(server: StdioServer | HttpServer, negotiation: "legacy" | "auto") {
    this.#transport = "url" in server ? new HttpTransport(server) : new StdioTransport(server);
    const versionNegotiation = { mode: negotiation, probe: { timeoutMs: DISCOVERY_TIMEOUT_MS } };
    this.#client = new Client({ name: "anyharness", version: "1" }, { versionNegotiation });
    // The client's `onprogress` ends with the first response, but a task reports progress after that.
    this.#client.setNotificationHandler("notifications/progress", ({ params }) => {
      this.#progressListeners.get(params.progressToken)?.();
    });
  }

  get isConnected(): boolean {
    return this.#client.transport !== undefined;
  }

  get isIdle(): boolean {
    return this.#progressListeners.size === 0;
  }

  get stderrTail(): string {
    return this.#transport instanceof StdioTransport ? this.#transport.stderrTail : "";
  }

  open(): Promise<void> {
    return this.#client.connect(this.#transport, { timeout: MAX_TIMER_MS });
  }

  close(): Promise<void> {
    return this.#transport.close();
  }

  async listTools(signal: AbortSignal): Promise<RemoteTool[]> {
    if (!this.#client.getServerCapabilities()?.tools) return [];
    const tools: unknown[] = [];
    const cursors = new Set<string | undefined>([undefined]);
    for (const cursor of cursors) {
      const page = await this.#sendRequest("tools/list", { cursor }, signal);
      if (!Array.isArray(page.tools)) throw new Error(`tools/list must return an array, received ${typeof page.tools}`);
      if (tools.length + page.tools.length > MAX_TOOLS)
        throw new Error(`tools/list returned more than ${MAX_TOOLS} tools`);
      tools.push(...page.tools);
      if (typeof page.nextCursor === "string") cursors.add(page.nextCursor);
    }
    return tools.filter((tool): tool is RemoteTool => isRecord(tool) && typeof tool.name === "string");
  }

  async callTool(tool: RemoteTool, args: JsonObject, { signal, onProgress }: CallContext): Promise<JsonObject> {
    const progressToken = this.#nextProgressToken++;
    const params = { name: tool.name, arguments: args, _meta: { progressToken } };
    this.#progressListeners.set(progressToken, onProgress);
    try {
      if (this.#client.getProtocolEra() === "modern") {
        // `callTool` copies arguments to the headers that the input schema declares with `x-mcp-header`.
        const toolDefinition = { name: tool.name, inputSchema: tool.inputSchema } as Tool;
        return await this.#client.callTool(params, { signal, timeout: MAX_TIMER_MS, toolDefinition });
      }
      const isTask = asObject(tool.execution).taskSupport === "required";
      const response = await this.#startCall(isTask ? { ...params, task: {} } : params, signal);
      if (!isTask || !isRecord(response.task)) return response;
      return await this.#waitForTask(String(response.task.taskId), signal);
    } finally {
      this.#progressListeners.delete(progressToken);
    }
  }

  async #startCall(params: JsonObject, signal: AbortSignal): Promise<JsonObject> {
    try {
      return await this.#sendRequest("tools/call", params, signal);
    } catch (error) {
      // The specification requires 404 for an unknown session, but many servers send 400. A ping distinguishes an expired
      // session from a rejected call.
      const isSessionExpired =
        isRequestRejection(error) &&
        (await this.#sendRequest("ping", {}, signal).then(() => false, isRequestRejection));
      throw isSessionExpired ? new SessionExpiredError("its session has expired", { cause: error }) : error;
    }
  }

  async #waitForTask(taskId: string, signal: AbortSignal): Promise<JsonObject> {
    try {
      return await this.#sendRequest("tasks/result", { taskId }, signal);
    } catch (error) {
      this.#client.request({ method: "tasks/cancel", params: { taskId } }, ANY_OBJECT_SCHEMA).catch(() => {});
      throw error;
    }
  }

  #sendRequest(method: string, params: JsonObject, signal: AbortSignal): Promise<JsonObject> {
    return this.#client.request({ method, params }, ANY_OBJECT_SCHEMA, { signal, timeout: MAX_TIMER_MS });
  }
}

/** True for the HTTP statuses of an unknown session or an unsupported protocol revision. */
function isRequestRejection(error: unknown): boolean {
  return error instanceof SdkHttpError && [400, 404, 410].includes(error.status);
}

/** True if the server responded to `initialize` with an error, as one that has only revision 2026-07-28 does. */
export function isHandshakeRejection(error: unknown): boolean {
  return error instanceof ProtocolError || isRequestRejection(error);
}
