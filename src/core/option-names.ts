/** For an option name of another library, in lower case: the options that serve its purpose here, in order. */
const EQUIVALENT_OPTIONS = new Map([
  ["schema", ["output", "input"]],
  ["outputschema", ["output"]],
  ["outputtype", ["output"]],
  ["responseformat", ["output"]],
  ["inputschema", ["input"]],
  ["parameters", ["input"]],
  ["execute", ["run"]],
  ["handler", ["run"]],
  ["instructions", ["system"]],
  ["systemprompt", ["system"]],
  ["messages", ["prompt"]],
  ["files", ["attachments"]],
  ["model", ["llm"]],
  ["maxtokens", ["maxOutputTokens"]],
  ["maxsteps", ["maxTurns"]],
  ["abortsignal", ["signal"]],
  ["apikey", ["env"]],
  ["baseurl", ["env"]],
]);

const normalizeName = (name: string) => name.toLowerCase().replace(/[-_]/g, "");

/** Returns the option that `unknownName` differs from only in case, separators or a suffix, or else its equivalent. */
export function suggestOption(unknownName: string, optionNames: readonly string[]): string | undefined {
  const name = normalizeName(unknownName);
  const nameVariants = [name, `${name}s`, `${name}ms`, `${name}usd`, name.replace(/s$/, "")];
  const misspelledOption = optionNames.find((option) => nameVariants.includes(normalizeName(option)));
  return misspelledOption ?? EQUIVALENT_OPTIONS.get(name)?.find((option) => optionNames.includes(option));
}
