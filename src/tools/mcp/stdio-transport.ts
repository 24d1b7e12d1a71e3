import type { ChildProcessWithoutNullStreams } from "node:child_process";
import { once } from "node:events";
import { statSync } from "node:fs";
import {
  deserializeMessage,
  type JSONRPCMessage,
  serializeMessage,
  type Transport,
} from "@modelcontextprotocol/client";
import { getDefaultEnvironment } from "@modelcontextprotocol/client/stdio";
import spawn from "cross-spawn";
import type { StdioServer } from "./connect-mcp.ts";
import { readMessageLines } from "./message-lines.ts";
import { getProcessTree, terminateProcesses } from "./processes.ts";

const MAX_STDERR_CHARS = 4000;

/**
 * Replaces the client's stdio transport, which buffers a message in quadratic time, disconnects on an oversized one,
 * and on closing signals only its direct child, often a launcher such as `npx`.
 */
export class StdioTransport implements Transport {
  onmessage: Transport["onmessage"];
  onclose: Transport["onclose"];
  readonly #server: StdioServer;
  #child: ChildProcessWithoutNullStreams | undefined;
  #stderr = "";
  #closePromise: Promise<void> | undefined;

  constructor(server: StdioServer) {
    this.#server = server;
  }

  /** The last lines of the server's stderr. A truncated first line is dropped: it may hold part of a secret. */
  get stderrTail(): string {
    return (this.#stderr.length < MAX_STDERR_CHARS ? this.#stderr : this.#stderr.replace(/^.*/, "")).trim();
  }

  async start(): Promise<void> {
    const { command, args = [], cwd, env = {} } = this.#server;
    // Node would report a missing directory as a missing command.
    if (cwd !== undefined && !statSync(cwd, { throwIfNoEntry: false })?.isDirectory()) {
      throw new Error(`cwd must be a directory, received ${JSON.stringify(cwd)}`);
    }
    const variables = Object.fromEntries(Object.entries(env).filter(([, value]) => value !== undefined));
    const options = { cwd, env: { ...getDefaultEnvironment(), ...variables }, windowsHide: true };
    const child = spawn(command, args, options) as ChildProcessWithoutNullStreams;
    this.#child = child;
    // Errors after the spawn, such as EPIPE, are followed by "close", which fails the pending requests.
    child.on("error", () => {});
    await once(child, "spawn");
    child.stdin.on("error", () => {});
    child.stderr.setEncoding("utf8").on("data", (text: string) => {
      this.#stderr = (this.#stderr + text).slice(-MAX_STDERR_CHARS);
    });
    void Promise.allSettled([this.#readMessages(child), once(child, "close")]).then(() => this.onclose?.());
  }

  async send(message: JSONRPCMessage): Promise<void> {
    this.#child?.stdin.write(serializeMessage(message));
  }

  close(): Promise<void> {
    this.#closePromise ??= this.#terminateServer();
    return this.#closePromise;
  }

  async #readMessages(child: ChildProcessWithoutNullStreams): Promise<void> {
    for await (const line of readMessageLines(child.stdout)) {
      try {
        this.onmessage?.(deserializeMessage(line));
      } catch {
        // Servers also write banners and logs to stdout.
      }
    }
  }

  async #terminateServer(): Promise<void> {
    const child = this.#child;
    if (!child?.pid) return;
    // The pid of a process that has exited may have been reused.
    const isRunning = child.exitCode === null && child.signalCode === null;
    const pids = isRunning ? await getProcessTree(child.pid) : [];
    child.stdin.end();
    await terminateProcesses(pids);
    // An orphan that inherited the pipes would keep this process alive.
    child.stdout.destroy();
    child.stderr.destroy();
  }
}
