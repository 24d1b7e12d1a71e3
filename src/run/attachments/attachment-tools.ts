import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { formatDocumentText, isPagedDocument } from "../../documents/index.ts";
import { FILE_TOOL_FACTORIES } from "../../tools/builtin/file-tools.ts";
import type { AnyTool, ToolContext } from "../../tools/tool.ts";
import type { GrepInput, Query, ReadInput } from "../../workspace/query.ts";
import type { DocumentAttachment, ParsedAttachment } from "./attachment.ts";

/** Read and Grep over private copies of the attached documents, so that the model can reach no other file. */
export class AttachmentTools {
  readonly names: { read: string; grep: string };
  readonly tools: readonly AnyTool[];
  readonly #parseAttachments: () => Promise<ParsedAttachment[]>;
  /** Created by the first call. */
  #directory: Promise<string> | undefined;
  #copyNames: Promise<Map<string, string>> | undefined;

  constructor(parseAttachments: () => Promise<ParsedAttachment[]>, otherTools: ReadonlyMap<string, AnyTool>) {
    const suffix = otherTools.has("Read") || otherTools.has("Grep") ? "Attachment" : "";
    this.#parseAttachments = parseAttachments;
    this.names = { read: `Read${suffix}`, grep: `Grep${suffix}` };
    this.tools = [
      {
        ...FILE_TOOL_FACTORIES.grep({ cwd: "" }),
        name: this.names.grep,
        description: 'Search the attached documents, line by line. Returns up to 500 lines of "path:line:text".',
        run: (input: GrepInput, context: ToolContext) =>
          this.#runQuery(input.path, (path) => ({ tool: "Grep", input: { ...input, path } }), context),
      },
      {
        ...FILE_TOOL_FACTORIES.read({ cwd: "" }),
        name: this.names.read,
        description: "Read a part of an attached document, given its name. A part that is cut says how to continue.",
        run: (input: ReadInput, context: ToolContext) =>
          this.#runQuery(
            input.file_path,
            (path = "") => ({ tool: "Read", input: { ...input, file_path: path } }),
            context,
          ),
      },
    ];
  }

  async close(): Promise<void> {
    await this.#copyNames?.catch(() => {});
    const directory = await this.#directory?.catch(() => undefined);
    if (directory) await rm(directory, { recursive: true, force: true });
  }

  /** Records no evidence: the fingerprint covers the content. */
  async #runQuery(path: string | undefined, createQuery: (path?: string) => Query, { signal }: ToolContext) {
    this.#directory ??= mkdtemp(join(tmpdir(), "anyharness-attachments-"));
    this.#copyNames ??= this.#directory.then((directory) => this.#writeCopies(directory));
    const copyNames = await this.#copyNames;
    const { runQuery } = await import("../../workspace/run-query.ts");
    // The caller chose these files, so the credential rules do not apply to them.
    const options = { cwd: await this.#directory, allowPaths: ["*"] };
    return runQuery(options, createQuery(copyNames.get(path ?? "") ?? path), { signal });
  }

  /** Returns the file name of each attachment's copy. */
  async #writeCopies(directory: string): Promise<Map<string, string>> {
    const copyNames = new Map<string, string>();
    for (const attachment of await this.#parseAttachments()) {
      if (attachment.kind !== "document") continue;
      const { fileName, content } = createCopy(attachment);
      await writeFile(join(directory, fileName), content, { flag: "wx" });
      copyNames.set(attachment.name, fileName);
    }
    return copyNames;
  }
}

/** A paged document keeps its bytes, for Read's `pages`. Any other becomes the text that quotes are checked against. */
function createCopy({ name, bytes, document }: DocumentAttachment): { fileName: string; content: Buffer | string } {
  const isPaged = isPagedDocument(document);
  const extension = isPaged || document.format === "csv" ? `.${document.format}` : ".txt";
  // Grep skips hidden files.
  const visibleName = name.replace(/^\./, "_");
  return {
    fileName: name.toLowerCase().endsWith(extension) ? visibleName : visibleName + extension,
    content: isPaged ? bytes : formatDocumentText(document),
  };
}
