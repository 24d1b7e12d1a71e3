/** The lines of a Glob or Grep result, without the bracketed notes. */
export function parseSearchResults(result: string): string[] {
  return result.split("\n").filter((line) => !/^(No (files|matches) found.*|\[.*\]|\(.*\))?$/.test(line));
}
