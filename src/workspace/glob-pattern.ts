import picomatch from "picomatch";

const MAX_EXPANSIONS = 2000;
const MAX_BRACKET_VARIANTS = 64;

export type CompiledGlob = {
  matchesPath(path: string): boolean;
  /** Returns the equivalent of `matchesPath`, for use in another process. */
  toRegExps(): RegExp[];
  /** Whether a segment of the pattern starts with a dot. */
  includesHidden: boolean;
  /** The pattern's segments. An entry with exactly such a name counts as named explicitly. */
  segments: Set<string>;
};

export function compileGlob(pattern: string, options: { dot?: boolean; nocase?: boolean } = {}): CompiledGlob {
  if (pattern === "") throw new Error('pattern must not be empty. "**/*" matches every file.');
  const patterns = expandBraces(pattern).filter(Boolean);
  if (patterns.some((expandedPattern) => /^~?\/|(^|\/)\.\.(\/|$)/.test(expandedPattern))) {
    throw new Error(`${pattern} may lead outside the directory. Pass the directory as path, and a relative pattern.`);
  }
  const variants = patterns.map(escapeParentheses).flatMap(expandBrackets);
  const flags = options.nocase ? "is" : "s";
  const picomatchOptions = { ...options, nonegate: true, nobrace: true, posix: true, flags };
  return {
    matchesPath: picomatch(variants, picomatchOptions),
    toRegExps: () => variants.map((variant) => picomatch.makeRe(variant, picomatchOptions)),
    includesHidden: patterns.some((expandedPattern) => /(^|\/)\.[^/]/.test(expandedPattern)),
    segments: new Set(patterns.flatMap((expandedPattern) => expandedPattern.split("/"))),
  };
}

/** Compiles a glob of `allowPaths`, `denyPaths` or `protect`. One without a slash matches a name at any depth. */
export function compilePathRule(glob: string, { nocase }: { nocase: boolean }): CompiledGlob {
  const pattern = glob.replace(/\/$/, "");
  return compileGlob(pattern.includes("/") ? pattern : `**/${pattern}`, { dot: true, nocase });
}

/** Parentheses outside an extended glob are literal, as in "app/(auth)/page.tsx". picomatch would parse a group. */
function escapeParentheses(pattern: string): string {
  return pattern.replace(/(?<![?*+@!\\])\(([^()]*)\)/g, "\\($1\\)");
}

/** Each bracket expression matches as a character class and also literally, as in "app/[...slug]/*.[jt]s". */
function expandBrackets(pattern: string): string[] {
  let variants = [""];
  for (const [index, part] of pattern.split(/((?<!\\)\[[^\]/\\]*\]+)/).entries()) {
    const isExpandable = index % 2 === 1 && variants.length < MAX_BRACKET_VARIANTS;
    const choices = isExpandable ? [part, part.replace(/[[\]]/g, "\\$&")] : [part];
    variants = variants.flatMap((prefix) => choices.map((choice) => prefix + choice));
  }
  return variants;
}

/** picomatch's brace expansion omits files: it parses `**` inside braces as `*`, and {1..12} as [1-12]. */
export function expandBraces(pattern: string): string[] {
  const candidates = new Set([pattern]);
  const expandedPatterns: string[] = [];
  for (const candidate of candidates) {
    const braceMatch = /(?<!\\)\{(?:([^{}]*,[^{}]*)|(\d+)\.\.(\d+)|([a-z])\.\.([a-z]))\}/i.exec(candidate);
    if (!braceMatch) {
      expandedPatterns.push(candidate);
      continue;
    }
    const [expression, choiceList, firstNumber = "", lastNumber = "", firstLetter, lastLetter] = braceMatch;
    const sequence = firstLetter ? [`[${firstLetter}-${lastLetter}]`] : generateRange(firstNumber, lastNumber);
    for (const choice of choiceList?.split(",") ?? sequence) {
      candidates.add(
        candidate.slice(0, braceMatch.index) + choice + candidate.slice(braceMatch.index + expression.length),
      );
      if (candidates.size > MAX_EXPANSIONS) {
        throw new Error(`pattern has too many brace expansions: the maximum is ${MAX_EXPANSIONS}. Use * or ?.`);
      }
    }
  }
  return expandedPatterns;
}

function* generateRange(firstDigits: string, lastDigits: string): Generator<string> {
  const width = firstDigits.startsWith("0") ? firstDigits.length : 0;
  for (let step = 0; step <= Math.abs(+lastDigits - +firstDigits) && step <= MAX_EXPANSIONS; step++) {
    yield String(Math.min(+firstDigits, +lastDigits) + step).padStart(width, "0");
  }
}
