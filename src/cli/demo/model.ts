import { extractText } from "../../core/blocks.ts";
import { getToolCalls, type Message } from "../../core/messages.ts";
import type { Reply, ScriptRequest } from "../../testing/script.ts";
import { parseSearchResults } from "./search-results.ts";
import { LICENCE_FILES, type LicenceAnswer, SUBMIT_TOOL_NAME } from "./task.ts";

const MANIFEST_FILE = /^(package\.json|composer\.json|Cargo\.toml|pyproject\.toml)$/;
const LICENCE_FILE = /^(licen[cs]e|copying)/i;
/** The files that may state a licence, in order of precedence. */
const CANDIDATE_FILE_PATTERNS = [MANIFEST_FILE, LICENCE_FILE, /^readme/i];
const MAX_SEARCHED_FILES = 3;

const MANIFEST_LICENCE = /(?:"license" *:|^license *=) *"([^"\n]{1,80})"/m;
const LICENCE_NAME =
  /SPDX-License-Identifier: *([\w.+-]+(?: (?:OR|AND|WITH) [\w.+-]+)*)|\b((?:MIT|ISC|Apache|BSD(?: \d-Clause)?|Boost Software|(?:GNU (?:Affero |Lesser )?General|Mozilla|Eclipse) Public) Licen[cs]e)/i;

type ToolStep = { name: string; path: unknown; text: string };

/**
 * A scripted model that uses only the request's content, and never reads the disk. Only its first submission
 * and the rate limit are staged.
 */
export function createDemoScript(): (request: ScriptRequest) => Reply {
  let hasRateLimited = false;
  return ({ messages, tools }) => {
    const steps = extractSteps(messages);
    const filterSteps = (name: string) => steps.filter((step) => step.name === name);

    const globSteps = filterSteps("Glob");
    if (globSteps.length === 0) return createGlobReply("*");
    if (globSteps.length === 1 && /^\[Cut|^\(.*(truncated|more)/m.test(globSteps[0]?.text ?? "")) {
      return createGlobReply(LICENCE_FILES, "{package.json,*.toml,README*}");
    }
    const files = selectCandidateFiles(globSteps.flatMap(({ text }) => parseSearchResults(text)));

    if (filterSteps(SUBMIT_TOOL_NAME).length === 0) {
      return createCallReply(SUBMIT_TOOL_NAME, {
        licence: "public domain",
        file: files[0] ?? "LICENSE",
        quote: "Free for all, probably",
      });
    }
    if (!hasRateLimited) {
      hasRateLimited = true;
      return { fault: "rate_limit", retryAfterMs: 1000 };
    }

    if (filterSteps("Grep").length === 0 && files.length > 0) {
      // Claude Code's Grep gives only file names unless it is asked for the lines.
      const hasModes = "output_mode" in Object(tools.find(({ name }) => name === "Grep")?.inputSchema.properties);
      const grepArguments = {
        pattern: "licen[cs]e|copyright",
        "-i": true,
        ...(hasModes && { output_mode: "content" }),
      };
      return { toolCalls: files.map((path) => ({ name: "Grep", arguments: { ...grepArguments, path } })) };
    }
    const answer = deriveAnswer(files, steps);
    const file = answer.file ?? files[0];
    if (file && !filterSteps("Read").some(({ path }) => path === file))
      return createCallReply("Read", { file_path: file });
    return createCallReply(SUBMIT_TOOL_NAME, answer);
  };
}

const createCallReply = (name: string, input: object): Reply => ({ toolCalls: [{ name, arguments: input }] });

/** Without "./", Claude Code's Glob would match at any depth. */
const createGlobReply = (...names: string[]): Reply => ({
  toolCalls: names.map((name) => ({ name: "Glob", arguments: { pattern: `./${name}` } })),
});

/** The tool calls in `messages`, with their results. */
function extractSteps(messages: Message[]): ToolStep[] {
  const calls = messages.flatMap(getToolCalls);
  return messages.flatMap((message) => {
    if (message.role !== "tool") return [];
    const { name = "", arguments: input = {} } = calls.find(({ id }) => id === message.callId) ?? {};
    return { name, path: input.path ?? input.file_path, text: extractText(message.content) };
  });
}

function selectCandidateFiles(files: string[]): string[] {
  const sortedFiles = files.toSorted();
  const candidates = new Set(
    CANDIDATE_FILE_PATTERNS.flatMap((pattern) => sortedFiles.filter((file) => pattern.test(file))),
  );
  return (candidates.size > 0 ? [...candidates] : sortedFiles.filter((file) => !file.startsWith("."))).slice(
    0,
    MAX_SEARCHED_FILES,
  );
}

function deriveAnswer(files: string[], steps: ToolStep[]): LicenceAnswer {
  const findResult = (tool: string, file: string) =>
    steps.find(({ name, path }) => name === tool && path === file)?.text;
  // Strips the file name and line number prefixes from tool results.
  const getReadText = (file: string) => findResult("Read", file)?.replace(/^ *\d+\t/gm, "") ?? "";
  const getMatchedLines = (file: string) => (findResult("Grep", file)?.match(/(?<=^(.*?:)?\d+:).*/gm) ?? []).join("\n");

  for (const file of files) {
    const [quote, ...names] =
      (MANIFEST_FILE.test(file) ? MANIFEST_LICENCE : LICENCE_NAME).exec(
        `${getReadText(file)}\n${getMatchedLines(file)}`,
      ) ?? [];
    if (quote) return { licence: names.find(Boolean) as string, file, quote };
  }
  for (const file of files.filter((name) => LICENCE_FILE.test(name))) {
    const quote = /(licen[cs]e|copyright)[^\n\r…\ufffd]{0,60}/iu.exec(getMatchedLines(file))?.[0].trim();
    if (quote) return { licence: "not one that the script knows", file, quote };
  }
  return { licence: null };
}
