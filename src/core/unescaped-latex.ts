// Detects a LaTeX command whose backslash a model did not escape: JSON reads `\frac` as a form feed and "rac".

/** Commands that begin like `\n`, `\r` or `\t`, and whose remaining letters are implausible after that character. */
const DISTINCT_COMMANDS = (
  "nabla notin nonumber noindent nolimits normalsize newline newpage newcommand nleq ngeq " +
  "nsubseteq nrightarrow nearrow rho right[a-z]* rangle rceil rfloor rbrace rbrack rvert rVert rtimes rm ref " +
  "renewcommand theta times tilde tanh therefore thinspace triangle[a-z]* " +
  "text(?:bf|it|rm|tt|sf|sc|style|color|width|degree|superscript|subscript)"
).split(" ");
/** Commands that can also be a line break or a tab before a short word, as in `x = 1\nu = 2`. */
const AMBIGUOUS_COMMANDS = "nu|ne|neg|ni|not|neq|nexists|nmid|nparallel|to|top|tan|tau|text|tag|tfrac|tbinom";
/** No text has a backspace before a letter, and a page seldom starts in lower case, so `\b` and `\f` need no list. */
const COMMAND_SOURCE = String.raw`\\(?:b[a-zA-Z]+|f[a-z]+|${DISTINCT_COMMANDS.join("|")}|(${AMBIGUOUS_COMMANDS}))(?![a-zA-Z]|\.[a-zA-Z])`;
const ANY_COMMAND = new RegExp(String.raw`\\[bf][a-zA-Z]|${COMMAND_SOURCE}`);
/** The first alternative consumes escaped backslashes, so that `\\frac` does not match. */
const ESCAPE_OR_COMMAND = new RegExp(String.raw`\\\\|\\b[a-zA-Z]+|\\f[a-z]+|${COMMAND_SOURCE}`, "g");
const CONTEXT_CHARS = 200;

/**
 * Returns the first LaTeX command in `json` that has a single backslash, such as `\frac`. A `\uXXXX` escape never
 * matches, so a model can always write the control character itself.
 */
export function findUnescapedCommand(json: string): string | undefined {
  if (!ANY_COMMAND.test(json)) return undefined;
  for (const { 0: command, 1: ambiguousName, index } of json.matchAll(ESCAPE_OR_COMMAND)) {
    if (command === "\\\\") continue;
    const end = index + command.length;
    const textBefore = json.slice(Math.max(index - CONTEXT_CHARS, 0), index);
    if (!ambiguousName || isFormulaContext(ambiguousName, textBefore, json.slice(end, end + CONTEXT_CHARS)))
      return command;
  }
  return undefined;
}

/** The distinct commands, as they read after `JSON.parse` has turned their first two characters into one. */
const PARSED_COMMANDS = [...DISTINCT_COMMANDS, "frac", "forall", "flat", "fbox", "frown", "footnote", "text(?=\\{)"];
const PARSED_COMMAND = new RegExp(`[\\b][a-zA-Z]{2,}|(?:\\${PARSED_COMMANDS.join("|\\")})(?![a-zA-Z])`);
/** An ambiguous command in a `$...$` formula of one line, which has no space inside either dollar sign. */
const PARSED_INLINE_COMMAND = new RegExp(
  String.raw`(?<![\w$])\$(?! )[^$\n\t"'\x60;]{0,80}(${AMBIGUOUS_COMMANDS.replace(/\w+/g, "\\$&")})` +
    String.raw`(?![a-zA-Z.])[^$\n\t"'\x60;]{0,80}(?<![\s=])\$(?![\w({])`,
);

/** Like `findUnescapedCommand`, for a string that a vendor or an SDK has already parsed. */
export function findParsedCommand(text: string): string | undefined {
  const command = PARSED_COMMAND.exec(text)?.[0] ?? PARSED_INLINE_COMMAND.exec(text)?.[1];
  return command && JSON.stringify(command).slice(1, -1);
}

const WHITESPACE_ESCAPE = new RegExp(String.raw`(?<!\\)\\(?!(?:${AMBIGUOUS_COMMANDS})(?![a-zA-Z]))[nt]`);
const UNESCAPED_QUOTE = /(?<!\\)"/;
/** Without delimiters or an argument, these are far more often whitespace before `i`, `ext` or `ag`. */
const DELIMITED_COMMANDS = new Set(["ni", "text", "tag"]);
/** What follows a variable in source code, and never a command in a formula. */
const STATEMENT_CONTINUATION = /^\s*(:=|[-+*/=]=|\+\+|--)|^\s*=.*;$/;

/** Decides from the JSON text on both sides of an ambiguous command whether the command is part of a formula. */
function isFormulaContext(name: string, jsonBefore: string, jsonAfter: string): boolean {
  const linesBefore = (jsonBefore.split(UNESCAPED_QUOTE).at(-1) ?? "").split(WHITESPACE_ESCAPE);
  const linesAfter = (jsonAfter.split(UNESCAPED_QUOTE)[0] ?? "").split(WHITESPACE_ESCAPE);
  const [textBefore, textAfter] = [linesBefore.at(-1) ?? "", linesAfter[0] ?? ""];
  // Indentation: the escape directly follows a line break or a tab.
  if (textBefore === "" && linesBefore.length > 1) return false;

  // A dollar sign before a name or a bracket starts a shell variable, and does not end a formula.
  const isBetweenDollars = textBefore.split(/\$+/).length % 2 === 0 && /^[^$]*\$(?![\w({])/.test(textAfter);
  const isBetweenBrackets = /\\[([]/.test(textBefore) && /\\[)\]]/.test(textAfter);
  if (isBetweenDollars || isBetweenBrackets || /^(\{|\^|_\{)/.test(textAfter)) return true;

  if (DELIMITED_COMMANDS.has(name) || STATEMENT_CONTINUATION.test(textAfter)) return false;
  const followsOperand = /[^ ,.;:!?] $|[=^_/]$/.test(textBefore);
  const isOnlyLine = linesBefore.length === 1 && linesAfter.length === 1;
  if (!isOnlyLine) return followsOperand;
  return (
    followsOperand || /(^|[({+-])$/.test(textBefore) || (/=.*[a-zA-Z]$/.test(textBefore) && /^($|[_/])/.test(textAfter))
  );
}
