import { accept, tool } from "../../tools/tool.ts";
import { runQuery } from "../../workspace/run-query.ts";

export const PROMPT = "Which licence is this directory under? Quote the words that say so.";

export const SUBMIT_TOOL_NAME = "submit_answer";

export const LICENCE_FILES = "{LICEN[CS]E,[Ll]icen[cs]e,COPYING}*";

export type LicenceAnswer = { licence: string | null; file?: string; quote?: string };

/** The submit tool verifies the quotation, in the same way for the scripted model and a real one. */
export function createSubmitTool(cwd: string) {
  return tool({
    name: SUBMIT_TOOL_NAME,
    description: "Submit the licence with a quotation that shows it, or null if the directory states none.",
    input: {
      type: "object",
      properties: {
        licence: { type: ["string", "null"] },
        file: { type: "string", description: "The file that states it." },
        quote: { type: "string", description: "Exact words from one line of that file." },
      },
      required: ["licence"],
      additionalProperties: false,
    },
    async run(input, { signal }) {
      const { licence, file, quote } = input as LicenceAnswer;
      if (licence === null) {
        const files = String(await runQuery({ cwd }, { tool: "Glob", input: { pattern: LICENCE_FILES } }, { signal }));
        for (const path of files.split("\n").filter((line) => /^(licen|copying)/i.test(line))) {
          const matchLine = await findFirstMatchLine(cwd, path, "(?i)licen[cs]e|copyright", signal).catch(
            () => undefined,
          );
          if (matchLine) throw new Error(`${path} has terms. Read it.`);
        }
        return accept({ licence });
      }
      if (!file || !quote?.trim()) throw new Error("file and quote are required unless licence is null");
      const line = await findFirstMatchLine(cwd, file, quote.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), signal);
      if (!line) throw new Error(`${file} does not say that`);
      return accept({ licence, file, line, quote });
    },
  });
}

/** Uses the built-in Grep, so that the check is confined to `cwd` as the model is. */
async function findFirstMatchLine(
  cwd: string,
  path: string,
  pattern: string,
  signal: AbortSignal,
): Promise<number | undefined> {
  const matches = String(await runQuery({ cwd }, { tool: "Grep", input: { pattern, path } }, { signal }));
  return Number(/^.*?:(\d+):/.exec(matches)?.[1]) || undefined;
}
