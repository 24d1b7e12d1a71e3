import { SdkHttpError } from "@modelcontextprotocol/client";
import { addAbortListener, MAX_TIMER_MS, raceWithAbort } from "../../core/async.ts";
import type { JsonObject } from "../../core/coerce-json.ts";
import { ConfigurationError, getErrorMessage } from "../../core/errors.ts";
import { truncateText } from "../../core/text.ts";
import type { McpServer } from "./connect-mcp.ts";
import {
  type CallContext,
  Connection,
  isHandshakeRejection,
  type RemoteTool,
  SessionExpiredError,
} from "./connection.ts";
import { ServerRedactor } from "./redactor.ts";

const DEFAULT_CALL_TIMEOUT_MS = 120_000;
/** This timeout allows `npx` to download a server. */
const CONNECT_TIMEOUT_MS = 120_000;
const MAX_ERROR_CHARS = 6000;

/** The state behind `connectMcp`. Applies the timeouts, and replaces a connection that was lost. */
export class McpSession {
  readonly redactor: ServerRedactor;
  readonly #server: McpServer;
  readonly #closeController = new AbortController();
  /** The current connection, and replaced ones that still have calls in flight. */
  readonly #openConnections = new Set<Connection>();
  #connection: Connection | undefined;
  #connectPromise: Promise<Connection> | undefined;

  constructor(server: McpServer) {
    this.#server = server;
    this.redactor = new ServerRedactor(server);
  }

  async listTools(): Promise<RemoteTool[]> {
    try {
      const connection = await this.#getConnection();
      return await this.#runWithTimeout(CONNECT_TIMEOUT_MS, undefined, ({ signal }) =>
        connection.listTools(signal).catch((error) => Promise.reject(addExitDetails(error, connection))),
      );
    } catch (error) {
      throw new ConfigurationError(this.#formatError("could not be connected to", error));
    }
  }

  async callTool(tool: RemoteTool, args: JsonObject, signal: AbortSignal): Promise<JsonObject> {
    try {
      return await this.#sendCall(tool, args, signal).catch((error) => {
        if (error instanceof SessionExpiredError) return this.#sendCall(tool, args, signal);
        throw error;
      });
    } catch (error) {
      signal.throwIfAborted();
      throw new Error(this.#formatError("failed", error));
    }
  }

  async close(): Promise<void> {
    this.#closeController.abort(new Error("the connection is closed"));
    await Promise.all([...this.#openConnections].map((connection) => connection.close()));
  }

  async #sendCall(tool: RemoteTool, args: JsonObject, signal: AbortSignal): Promise<JsonObject> {
    const connection = this.#connection?.isConnected
      ? this.#connection
      : await raceWithAbort(this.#getConnection(), signal);
    const { timeoutMs = DEFAULT_CALL_TIMEOUT_MS } = this.#server;
    try {
      return await this.#runWithTimeout(timeoutMs, signal, (context) => connection.callTool(tool, args, context));
    } catch (error) {
      if (error instanceof SessionExpiredError) {
        if (this.#connection === connection) this.#connection = undefined;
        throw error;
      }
      if (error instanceof TimeoutError) error.message += ". The call may still have taken effect.";
      throw addExitDetails(error, connection);
    } finally {
      if (connection !== this.#connection && connection.isIdle) void this.#closeConnection(connection);
    }
  }

  /** Concurrent calls share one attempt to connect. After a failed attempt, the next call makes another. */
  #getConnection(): Promise<Connection> {
    if (this.#connection) void this.#closeConnection(this.#connection);
    this.#connection = undefined;
    this.#connectPromise ??= this.#negotiateConnection()
      .then((connection) => {
        this.#connection = connection;
        return connection;
      })
      .finally(() => {
        this.#connectPromise = undefined;
      });
    return this.#connectPromise;
  }

  /** Tries `initialize` first: some older servers exit or never respond when `server/discover` comes before it. */
  async #negotiateConnection(): Promise<Connection> {
    try {
      return await this.#openConnection("legacy");
    } catch (error) {
      if (!isHandshakeRejection(error)) throw error;
      return this.#openConnection("auto").catch((discoveryError) => {
        // Any other error means that the server lacks `server/discover`, so the first error is the relevant one.
        throw isHandshakeRejection(discoveryError) || discoveryError instanceof SdkHttpError ? discoveryError : error;
      });
    }
  }

  async #openConnection(negotiation: "legacy" | "auto"): Promise<Connection> {
    this.#closeController.signal.throwIfAborted();
    const connection = new Connection(this.#server, negotiation);
    this.#openConnections.add(connection);
    try {
      await this.#runWithTimeout(CONNECT_TIMEOUT_MS, undefined, () => connection.open());
      return connection;
    } catch (error) {
      await this.#closeConnection(connection);
      throw isHandshakeRejection(error) ? error : appendStderr(error, connection);
    }
  }

  async #closeConnection(connection: Connection): Promise<void> {
    await connection.close();
    this.#openConnections.delete(connection);
  }

  /** Aborts `operation` after `timeoutMs` without progress, when `callerSignal` aborts, and on `close()`. */
  async #runWithTimeout<Result>(
    timeoutMs: number,
    callerSignal: AbortSignal | undefined,
    operation: (context: CallContext) => Promise<Result>,
  ): Promise<Result> {
    const closeSignal = this.#closeController.signal;
    closeSignal.throwIfAborted();
    callerSignal?.throwIfAborted();
    const controller = new AbortController();
    const onTimeout = () => controller.abort(new TimeoutError(`timed out after ${timeoutMs / 1000} s`));
    const timer = setTimeout(onTimeout, Math.min(timeoutMs, MAX_TIMER_MS));
    // The reason is sent to the server, so it is not the caller's own.
    const removeCallerListener = addAbortListener(callerSignal, () => controller.abort("the caller aborted"));
    const removeCloseListener = addAbortListener(closeSignal, () => controller.abort(closeSignal.reason));
    try {
      const { signal } = controller;
      return await raceWithAbort(operation({ signal, onProgress: () => timer.refresh() }), signal);
    } finally {
      clearTimeout(timer);
      removeCallerListener();
      removeCloseListener();
    }
  }

  #formatError(summary: string, error: unknown): string {
    const text = `MCP server ${this.redactor.serverLabel} ${summary}: ${describeError(error)}`;
    return truncateText(this.redactor.redactError(text), MAX_ERROR_CHARS);
  }
}

class TimeoutError extends Error {}

function addExitDetails(error: unknown, connection: Connection): unknown {
  return connection.isConnected ? error : appendStderr("it has exited", connection);
}

function appendStderr(error: unknown, { stderrTail }: Connection): Error {
  return new Error(describeError(error) + (stderrTail && `\nstderr:\n${stderrTail}`));
}

/** Adds the HTTP status and the cause, which the client omits from its messages. */
function describeError(error: unknown): string {
  const status = error instanceof SdkHttpError ? `HTTP ${error.status}: ` : "";
  const cause = error instanceof Error && error.cause ? `: ${describeError(error.cause)}` : "";
  return status + getErrorMessage(error) + cause;
}
