// Decoding a file and testing each line is many times slower than grep. Most patterns have a required factor, which
// every match contains, such as "Error" in \w+Error. The factor is searched in the raw bytes of many lines at once.

export type Prefilter = {
  /** False if no line of `bytes` can match. It is faster still than `findCandidate`, and needs no string. */
  hasRequiredBytes(bytes: Buffer): boolean;
  /** Returns the next index from `start` whose line may match, or -1. `latin1` is UTF-8 decoded as Latin-1. */
  findCandidate(latin1: string, start: number): number;
};

/** `selectivity` estimates how rare the factor is. Every occurrence contains all of `requiredBytes`. */
type Factor = { source: string; selectivity: number; requiredBytes: string };

const MAX_REPETITIONS = 16;
const EMPTY_FACTOR: Factor = { source: "", selectivity: 0, requiredBytes: "" };

export function createPrefilter(tokens: string[], ignoreCase: boolean): Prefilter {
  const { source, requiredBytes } = findRequiredFactor(tokens, ignoreCase);
  const regExp = new RegExp(source, ignoreCase ? "gi" : "g");
  const distinctBytes = [...new Set(Buffer.from(requiredBytes, "latin1"))];
  return {
    hasRequiredBytes: (bytes) => distinctBytes.every((byte) => bytes.includes(byte)),
    findCandidate(latin1, start) {
      regExp.lastIndex = start;
      return regExp.exec(latin1)?.index ?? -1;
    },
  };
}

/** Returns the most selective required factor, by recursive descent over `tokens`. */
function findRequiredFactor(tokens: string[], ignoreCase: boolean): Factor {
  let tokenIndex = 0;

  function parseAlternation(): Factor {
    const branches = [parseSequence()];
    while (tokens[tokenIndex++] === "|") branches.push(parseSequence());
    const selectivity = Math.min(...branches.map((branch) => branch.selectivity));
    if (selectivity === 0) return EMPTY_FACTOR;
    const requiredBytes = branches.length === 1 ? (branches[0]?.requiredBytes ?? "") : "";
    return { source: branches.map((branch) => branch.source).join("|"), selectivity, requiredBytes };
  }

  function parseSequence(): Factor {
    let bestFactor = EMPTY_FACTOR;
    let currentFactor = EMPTY_FACTOR;
    for (let token = tokens[tokenIndex]; token && token !== "|" && token !== ")"; token = tokens[tokenIndex]) {
      tokenIndex++;
      const groupFactor = token.startsWith("(") ? parseAlternation() : undefined;
      const { minCount, isExact } = parseQuantifier();
      // A group's factor may be anywhere in the group, so it is not concatenated with adjacent atoms.
      const isRequiredGroup = groupFactor && minCount > 0 && /^\((\?:|\?<[^=!].*)?$/.test(token);
      if (isRequiredGroup) bestFactor = selectBetterFactor(bestFactor, groupFactor);
      const atom = groupFactor || minCount === 0 ? undefined : convertAtom(token, ignoreCase);
      if (!atom) {
        currentFactor = EMPTY_FACTOR;
        continue;
      }
      const count = Math.min(minCount, MAX_REPETITIONS);
      const repeatedFactor = { ...atom, source: atom.source.repeat(count), selectivity: atom.selectivity * count };
      currentFactor = concatenateFactors(currentFactor, repeatedFactor);
      bestFactor = selectBetterFactor(bestFactor, currentFactor);
      // In "ab+c", the factor "ab" ends at the quantifier, and the last "b" starts the factor "bc".
      if (!isExact || count < minCount) currentFactor = repeatedFactor;
    }
    return bestFactor;
  }

  function parseQuantifier(): { minCount: number; isExact: boolean } {
    const [quantifier, minimum, comma] = /^(?:[*+?]|\{(\d+)(,)?)/.exec(tokens[tokenIndex] ?? "") ?? [];
    if (!quantifier) return { minCount: 1, isExact: true };
    tokenIndex++;
    if (minimum) return { minCount: Number(minimum), isExact: !comma };
    return { minCount: quantifier === "+" ? 1 : 0, isExact: false };
  }

  return parseAlternation();
}

const selectBetterFactor = (firstFactor: Factor, secondFactor: Factor) =>
  secondFactor.selectivity > firstFactor.selectivity ? secondFactor : firstFactor;

function concatenateFactors(firstFactor: Factor, secondFactor: Factor): Factor {
  return {
    source: firstFactor.source + secondFactor.source,
    selectivity: firstFactor.selectivity + secondFactor.selectivity,
    requiredBytes: firstFactor.requiredBytes + secondFactor.requiredBytes,
  };
}

/** Converts a token that matches one character into a factor over bytes. Returns undefined for other tokens. */
function convertAtom(token: string, ignoreCase: boolean): Factor | undefined {
  const isAsciiLiteral = /^(?:(?![.^$])[ -~]|\\[t{}\]]|\\x[2-7][\da-f])$/i.test(token);
  if (isAsciiLiteral) {
    const character = token.startsWith("\\x") ? String.fromCharCode(Number(`0${token.slice(1)}`)) : token;
    const isSingleByte = character.length === 1 && !(ignoreCase && /[a-z]/i.test(character));
    return { source: token, selectivity: 3, requiredBytes: isSingleByte ? character : "" };
  }
  const isAsciiClass = /^(?:\\d|\[(?!\^)(?:[ -[^-~]|\\[dt]|\\x[2-7][\da-f])+\])$/.test(token);
  if (isAsciiClass) return { source: token, selectivity: 1, requiredBytes: "" };

  // U+FFFD has no fixed bytes: it also matches any invalid sequence.
  const isMultibyteLiteral = /^[^\p{ASCII}\ufffd]$/u.test(token);
  if (!isMultibyteLiteral || (ignoreCase && /\p{Changes_When_Casemapped}/u.test(token))) return undefined;
  const bytes = Buffer.from(token).toString("latin1");
  return { source: bytes, selectivity: 4, requiredBytes: bytes };
}
