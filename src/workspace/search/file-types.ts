/** The ripgrep type names whose extensions differ from the name itself. */
const EXTENSIONS_BY_TYPE = new Map(
  Object.entries({
    c: "c h",
    clojure: "clj cljc cljs",
    cpp: "cpp cc cxx hpp hh hxx h inl",
    csharp: "cs",
    css: "css scss",
    elixir: "ex exs eex heex",
    erlang: "erl hrl",
    haskell: "hs lhs",
    html: "html htm",
    js: "js jsx mjs cjs vue",
    julia: "jl",
    jupyter: "ipynb",
    kotlin: "kt kts",
    md: "md markdown mdx",
    ocaml: "ml mli",
    perl: "pl pm",
    powershell: "ps1 psm1",
    protobuf: "proto",
    py: "py pyi",
    ruby: "rb rake gemspec",
    rust: "rs",
    sh: "sh bash zsh",
    ts: "ts tsx mts cts",
    yaml: "yaml yml",
  }),
);

const ALIASES = new Map(
  Object.entries({
    bash: "sh",
    golang: "go",
    javascript: "js",
    markdown: "md",
    python: "py",
    shell: "sh",
    terraform: "tf",
    text: "txt",
    typescript: "ts",
  }),
);

/** Compiles Grep's `type`. A name that is not in the table is taken as an extension. */
export function compileFileType(type: string): (path: string) => boolean {
  const name = type.toLowerCase().replace(/^\./, "");
  const canonicalName = ALIASES.get(name) ?? name;
  const extensions = (EXTENSIONS_BY_TYPE.get(canonicalName) ?? canonicalName).split(" ");
  return (path) => extensions.some((extension) => path.toLowerCase().endsWith(`.${extension}`));
}
