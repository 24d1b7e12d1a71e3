import type { Host } from "../../../agent/host.ts";
import { type Content, extractText } from "../../../core/blocks.ts";
import { asArray, asObject, asString } from "../../../core/coerce-json.ts";
import { type CompletionResponse, hitOutputLimit } from "../../../core/completion.ts";
import { parseJson } from "../../../core/json.ts";
import type { AdapterOptions } from "../harness.ts";
import { ClaudeCode } from "./claude-code.ts";
import { RelayClient } from "./relay-client.ts";
import { type RelayedRequest, RelayServer } from "./relay-server.ts";
import { formatReplyEvents } from "./reply-events.ts";
import { buildToolOptions } from "./tools.ts";

/**
 * Runs Claude Code against a loopback relay. On its own it repeats failed requests, drops the vendor's headers and sends
 * requests that trigger no hook. Here each request is a turn of the host, and Claude Code gets only complete replies.
 */
export class RelaySession {
  readonly #options: AdapterOptions;
  readonly #host: Host;
  readonly #claudeCode: ClaudeCode;
  readonly #server = new RelayServer();
  /** The client is created from Claude Code's first request. */
  #client: RelayClient | undefined;
  /** The reply to the last request since `send`. */
  #lastReply: CompletionResponse | undefined;

  constructor(options: AdapterOptions, host: Host) {
    this.#options = options;
    this.#host = host;
    this.#claudeCode = new ClaudeCode(options);
  }

  async start(): Promise<void> {
    const baseUrl = await this.#server.listen((request) =>
      this.#handleRequest(request).catch((error) => void this.#host.fail(error)),
    );
    // Claude Code only routes the calls: the relay sends the schemas and the media.
    const tools = this.#options.tools.map((tool) => ({ ...tool, inputSchema: {} }));
    const toolOptions = buildToolOptions(tools, this.#host);
    await this.#claudeCode.start({ ANTHROPIC_BASE_URL: baseUrl }, toolOptions);
  }

  async send(content?: Content): Promise<void> {
    this.#lastReply = undefined;
    // Claude Code derives a system block from its first message, so a continued transcript starts with the same one.
    const userContent = this.#client ? content : this.#host.state.conversation.messages[0]?.content;
    const result = await this.#claudeCode.sendMessage(extractText(userContent ?? "").trim() || "(no text)");
    // The vendor's errors never reach Claude Code, so `result` reports an error of its own, such as a context overflow.
    if (!this.#host.done && this.#needsReply) this.#host.fail(this.#claudeCode.getError(result));
  }

  async close(): Promise<{ costUsd?: number }> {
    this.#client?.close();
    const [closeResult] = await Promise.all([
      this.#claudeCode.close(this.#client?.billedTokenCount ?? 0),
      this.#server.close(),
    ]);
    return closeResult;
  }

  /** True if the conversation ends in a user message or in tool results. */
  get #needsReply(): boolean {
    return !this.#lastReply || this.#lastReply.toolCalls.length > 0;
  }

  async #handleRequest(request: RelayedRequest): Promise<string | undefined> {
    const host = this.#host;
    if (host.done) return undefined;
    if (this.#lastReply && !this.#needsReply) {
      // Claude Code may continue a cut-off reply. After any other reply without calls, the host decides what follows.
      if (!hitOutputLimit(this.#lastReply)) return undefined;
      host.addNotice(readLastMessageText(request));
    }
    if (!(await host.beginTurn())) return undefined;
    this.#client ??= new RelayClient(request, this.#options, host);
    this.#lastReply = await this.#client.requestReply();
    return this.#lastReply && formatReplyEvents(this.#lastReply);
  }
}

function readLastMessageText({ body }: RelayedRequest): string {
  const { content } = asObject(asArray(asObject(parseJson(body.toString())).messages).at(-1));
  return asString(content) || asString(asObject(asArray(content).at(-1)).text);
}
