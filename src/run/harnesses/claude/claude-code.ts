import { PassThrough } from "node:stream";
import {
  type Options,
  type Query,
  query,
  type SDKResultMessage,
  type SDKUserMessage,
} from "@anthropic-ai/claude-agent-sdk/core";
import { createDeferred, type Deferred, raceWithAbort } from "../../../core/async.ts";
import { getErrorMessage, type ProviderError } from "../../../core/errors.ts";
import type { Env } from "../../../core/options.ts";
import { redactSecrets } from "../../../core/redact.ts";
import type { AdapterOptions } from "../harness.ts";
import { type AuthSettings, buildAuth } from "./auth.ts";
import { ClaudeCodeProcess } from "./child-process.ts";
import { getReportedCost, toProviderError } from "./result-message.ts";
import { buildQueryOptions } from "./settings.ts";
import { assertToolsListed } from "./tools.ts";

/** The SDK searches for its binary in every query, with a blocking call of `process.report.getReport()`. */
let cachedExecutablePath: string | undefined;

/** One query of the SDK. For each user message, Claude Code runs its loop and sends a `result` message. */
export class ClaudeCode {
  readonly #authSettings: AuthSettings;
  readonly #options: AdapterOptions;
  readonly #inputStream = new PassThrough({ objectMode: true });
  readonly #process = new ClaudeCodeProcess();
  #query: Query | undefined;
  #nextResult: Deferred<SDKResultMessage | Error> = createDeferred();
  #lastResult: SDKResultMessage | undefined;

  constructor(options: AdapterOptions) {
    this.#options = options;
    this.#authSettings = buildAuth(options.model, options.env);
  }

  async start(variables: Env, sdkOptions: Options): Promise<void> {
    await this.#process.createDirectory();
    this.#query = startQuery({
      prompt: this.#inputStream,
      options: {
        ...buildQueryOptions(this.#options, this.#process.directory, { ...this.#authSettings.variables, ...variables }),
        ...sdkOptions,
        pathToClaudeCodeExecutable: cachedExecutablePath,
        spawnClaudeCodeProcess: (spawnOptions) => {
          cachedExecutablePath = spawnOptions.command;
          return this.#process.spawn(spawnOptions);
        },
      },
    });
    void this.#readMessages(this.#query);
  }

  async sendMessage(content: string): Promise<SDKResultMessage> {
    const message: SDKUserMessage = { type: "user", message: { role: "user", content }, parent_tool_use_id: null };
    this.#inputStream.write(message);
    const result = await raceWithAbort(this.#nextResult.promise, this.#options.signal);
    if (result instanceof Error) throw result;
    this.#nextResult = createDeferred();
    return result;
  }

  /** Returns the error that `result` reports. */
  getError(result: SDKResultMessage): ProviderError {
    return toProviderError(result, {
      vendor: this.#options.model.vendor.name,
      secrets: this.#authSettings.secrets,
    });
  }

  /** Returns Claude Code's cost, if it covers all of `billedTokenCount`. */
  async close(billedTokenCount: number): Promise<{ costUsd?: number }> {
    await this.#process.close();
    this.#inputStream.end();
    this.#query?.close();
    const costUsd = getReportedCost(this.#lastResult, billedTokenCount);
    return costUsd === undefined ? {} : { costUsd };
  }

  async #readMessages(messages: Query): Promise<void> {
    let exitReason = "it exited";
    try {
      for await (const message of messages) {
        if (message.type === "system" && message.subtype === "init") assertToolsListed(message.tools, this.#options);
        if (message.type === "result") {
          this.#lastResult = message;
          this.#nextResult.resolve(message);
        }
      }
    } catch (error) {
      exitReason = getErrorMessage(error);
    }
    const errorMessage = `Claude Code stopped: ${exitReason} ${this.#process.stderrTail}`.trim();
    this.#nextResult.resolve(new Error(redactSecrets(errorMessage, this.#authSettings.secrets)));
  }
}

/** The SDK's first query adds a permanent exit listener that kills its children. `ClaudeCodeProcess` does that itself. */
function startQuery(parameters: Parameters<typeof query>[0]): Query {
  const previousListeners = process.listeners("exit");
  const startedQuery = query(parameters);
  for (const listener of process.listeners("exit")) {
    if (!previousListeners.includes(listener)) process.off("exit", listener);
  }
  return startedQuery;
}
