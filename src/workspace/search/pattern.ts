import { getErrorMessage } from "../../core/errors.ts";
import { createPrefilter, type Prefilter } from "./prefilter.ts";

export type CompiledPattern = Prefilter & {
  /** Tests one line. */
  unicodeRegExp: RegExp;
  /** Equivalent to `unicodeRegExp` on an ASCII line, and several times faster. */
  asciiRegExp: RegExp;
  /** Tests a segment of a line that continues, at whose end `$` must not match. */
  segmentRegExp: RegExp;
  isAsciiSource: boolean;
};

const ESCAPE = String.raw`\\(?:[pPu]\{[^}]*\}|u[\da-fA-F]{4}|x[\da-fA-F]{2}|c[a-zA-Z]|k<[^>]*>|\d+|.)`;
const CLASS = String.raw`\[\^?(?:\[:\w+:\]|\\.|[^\]\\])*\]`;
const GROUP = String.raw`\((?:\?(?:<?[=!]|P?<[^>]*>|[a-z-]*:))?`;
const QUANTIFIER = String.raw`(?:[*+?]|\{\d+(?:,\d*)?\})\??`;
const TOKEN = new RegExp([ESCAPE, CLASS, GROUP, QUANTIFIER, "."].join("|"), "gsu");

const WORD = String.raw`\p{L}\p{M}\p{N}_`;

/** JavaScript's `\w` and `\b` are ASCII-only, so "café" does not end at a word boundary. */
const UNICODE_WORD_ESCAPES: Record<string, string> = {
  "\\w": `[${WORD}]`,
  "\\W": `[^${WORD}]`,
  "\\b": `(?:(?<![${WORD}])(?=[${WORD}])|(?<=[${WORD}])(?![${WORD}]))`,
  "\\B": `(?:(?<=[${WORD}])(?=[${WORD}])|(?<![${WORD}])(?![${WORD}]))`,
};

const POSIX_CLASSES: Record<string, string> = {
  alnum: "\\p{L}\\p{N}",
  alpha: "\\p{L}",
  blank: " \\t",
  digit: "0-9",
  lower: "\\p{Ll}",
  punct: "\\p{P}\\p{S}",
  space: "\\s",
  upper: "\\p{Lu}",
  xdigit: "0-9a-fA-F",
};

/** Accepts JavaScript syntax, and the grep and Python syntax that models use: `(?i)`, `[[:digit:]]`, `\-`. */
export function compilePattern(source: string, ignoreCase: boolean): CompiledPattern {
  const flags = ignoreCase || source.startsWith("(?i)") ? "gi" : "g";
  // A leading ".*" selects the same lines, but takes time quadratic in the line length.
  const trimmedSource = source.replace(/^(\(\?i\))?(\.\*\??(?![*+?{]))?/, "");
  const tokens = (trimmedSource.match(TOKEN) ?? []).map(toUnicodeSyntax);
  if (tokens.includes("\n") || tokens.includes("\\n")) {
    if (!tokens.some((token) => /^[|?*]|^\(\?<?!/.test(token))) {
      throw new Error("Grep matches one line at a time, so pattern cannot contain a line break");
    }
  }
  const expression = tokens.map((token) => UNICODE_WORD_ESCAPES[token] ?? token).join("");
  try {
    return {
      unicodeRegExp: new RegExp(expression, `${flags}su`),
      asciiRegExp: new RegExp(tokens.join(""), `${flags}su`),
      segmentRegExp: new RegExp(`(?:${expression})(?=.{64})`, `${flags}su`),
      isAsciiSource: /^\p{ASCII}*$/u.test(source),
      ...createPrefilter(tokens, flags === "gi"),
    };
  } catch (error) {
    const reason = getErrorMessage(error).split(": ").at(-1);
    throw new Error(`Invalid regular expression: ${reason}. To match one of ()[]{}.*+?|^$ itself, put \\ before it.`);
  }
}

/** Rewrites `token` for the `u` flag, which rejects escapes such as `\z` instead of matching a literal "z". */
function toUnicodeSyntax(token: string): string {
  if (token.startsWith("(?P<")) return token.replace("P", "");
  if (/^[{}\]]$/.test(token)) return `\\${token}`;
  if (!token.startsWith("[")) return normalizeEscape(token);
  return token.replace(/\[:(\w+):\]|(\\[wds])-|-(?=\\[wds])|\\./gisu, (part, posixName, beforeDash) => {
    if (posixName) return POSIX_CLASSES[posixName] ?? "\\p{Unknown}";
    const convertMember = (text: string) => (text === "\\w" ? WORD : normalizeEscape(text));
    if (beforeDash) return `${convertMember(beforeDash)}\\x2d`;
    return part === "-" ? "\\x2d" : convertMember(part);
  });
}

function normalizeEscape(token: string): string {
  if (!/^\\[^a-zA-Z\d]$/u.test(token)) return token;
  const code = token.codePointAt(1) ?? 0;
  return code < 0x80 ? `\\x${code.toString(16).padStart(2, "0")}` : token.slice(1);
}
