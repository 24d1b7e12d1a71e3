import { toToolSchema } from "../../core/completion.ts";
import type { AttachmentMode } from "../../journal/events.ts";
import { computeJsonDigest } from "../../journal/fingerprint.ts";
import type { ModelDescription } from "../../providers/describe-model.ts";
import { estimateTextTokens } from "../../providers/media/estimate-tokens.ts";
import { createToolRegistry, type ToolRegistry } from "../../tools/registry.ts";
import type { ResolvedRunOptions } from "../resolve-options.ts";
import { type LoadedAttachment, loadAttachments, type ParsedAttachment, parseAttachment } from "./attachment.ts";
import { AttachmentTools } from "./attachment-tools.ts";
import { type Rendering, renderAttachments } from "./render.ts";

/** Assumed for a model whose context window is not listed. If it is smaller, the vendor's refusal lowers the mode. */
const DEFAULT_WINDOW_TOKENS = 128_000;
/** The rest of the window is left for the reply, and for further turns. */
const WINDOW_FRACTION = 0.75;

export type AttachmentRendering = Rendering & { mode: AttachmentMode };

/** The attachments of one run. They are parsed on first use, so a stored answer is returned without parsing. */
export class AttachmentSet {
  /** Covers the names and the content, but not the files' directories. */
  readonly digest: string;
  readonly #attachments: readonly LoadedAttachment[];
  readonly #options: ResolvedRunOptions;
  readonly #tools: AttachmentTools;
  #parsedAttachments: Promise<ParsedAttachment[]> | undefined;

  private constructor(attachments: readonly LoadedAttachment[], options: ResolvedRunOptions) {
    this.digest = computeJsonDigest(attachments.map(({ name, digest }) => [name, digest]));
    this.#attachments = attachments;
    this.#options = options;
    this.#tools = new AttachmentTools(() => this.parseAttachments(), options.registry.byName);
  }

  static async loadFiles(options: ResolvedRunOptions, signal: AbortSignal): Promise<AttachmentSet> {
    return new AttachmentSet(await loadAttachments(options.attachments ?? [], signal), options);
  }

  parseAttachments(): Promise<ParsedAttachment[]> {
    this.#parsedAttachments ??= Promise.all(this.#attachments.map(parseAttachment)).then((lists) => lists.flat());
    return this.#parsedAttachments;
  }

  /** Throws `DocumentError`, whose reason is `unsupported` if another model may accept the attachments. */
  async renderBlocks(models: readonly ModelDescription[], mode: AttachmentMode): Promise<AttachmentRendering> {
    const attachments = await this.parseAttachments();
    const { prompt, system, registry, context } = this.#options;
    const { findContextWindow } = await import("../../agent/cost/context-window.ts");
    const windowSizes = models.map((model) => findContextWindow(model) ?? DEFAULT_WINDOW_TOKENS);
    const windowTokens = Math.min(...windowSizes, context?.maxTokens ?? Infinity);
    const taskTokens = estimateTextTokens(JSON.stringify([prompt, system, registry.tools.map(toToolSchema)]));
    const maxTokens = windowTokens * WINDOW_FRACTION - taskTokens;
    const rendering = await renderAttachments(attachments, { models, maxTokens, toolNames: this.#tools.names }, mode);
    return { ...rendering, mode };
  }

  /** Returns `registry` with the tools that read the attachments. */
  addTools(registry: ToolRegistry): ToolRegistry {
    const tools = [...registry.tools, ...this.#tools.tools].sort((a, b) => (a.name < b.name ? -1 : 1));
    return { ...registry, ...createToolRegistry(tools, registry.submitTool, registry.maxResultChars) };
  }

  /** Deletes the copies that the tools have made. */
  close(): Promise<void> {
    return this.#tools.close();
  }
}
