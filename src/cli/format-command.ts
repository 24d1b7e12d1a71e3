const quoteShellWord = (word: string) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

/** A command line for the user to run next. It starts with npx if this process did, since the binary may not be on PATH. */
export function formatCommand(args: readonly string[], { store }: { store?: string } = {}): string {
  const launcher = process.env.npm_command === "exec" ? "npx anyharness" : "anyharness";
  // The store's URL may contain a password, so a placeholder is printed.
  return [launcher, ...args.map(quoteShellWord), ...(store ? ["--store URL"] : [])].join(" ");
}
