// Bundles the entry points into dist/. Each module that is loaded with import() gets a separate chunk.
import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { extname, resolve } from "node:path";
import { build, transform } from "esbuild";
import {
  BUILTIN_IMPORT_NAMESPACE,
  builtinImportPlugin,
  builtinRequirePlugin,
  createPeerShimPlugin,
} from "./bundler-support.mjs";
import { priceDataPlugin } from "./price-data-plugin.mjs";

const { dependencies, peerDependencies } = JSON.parse(readFileSync("package.json", "utf8"));

if (process.argv.includes("--clean")) rmSync("dist", { recursive: true, force: true });

const commonOptions = { bundle: true, platform: "node", target: "node20.19", metafile: true };

// The search thread starts from a string, which survives being bundled again where a path to a file would not.
const WORKER_PATH = "dist/search-worker.cjs";
const worker = await build({ ...commonOptions, entryPoints: ["src/workspace/search/worker.ts"], outfile: WORKER_PATH });
const inlineWorkerPlugin = {
  name: "inline-worker",
  setup: ({ onLoad }) =>
    onLoad({ filter: /worker-code\.ts$/ }, () => ({ contents: readFileSync(WORKER_PATH), loader: "text" })),
};

// A report is one file, so it carries the browser's script and style as text.
const bundleForBrowser = async (entry) => {
  const { outputFiles } = await build({ entryPoints: [entry], bundle: true, minify: true, write: false });
  return JSON.stringify(outputFiles[0].text);
};
const reportPage = {
  REPORT_SCRIPT: await bundleForBrowser("src/report/page/main.ts"),
  REPORT_STYLE: await bundleForBrowser("src/report/page/styles/index.css"),
};

const options = {
  ...commonOptions,
  entryPoints: {
    index: "src/index.ts",
    workflows: "src/workflows/index.ts",
    testing: "src/testing/index.ts",
    temporal: "src/batch/temporal/index.ts",
    postgres: "src/journal/postgres/index.ts",
    cli: "src/cli/main.ts",
  },
  outdir: "dist",
  chunkNames: "chunks/[name]-[hash]",
  splitting: true,
  format: "esm",
  define: reportPage,
  plugins: [inlineWorkerPlugin, builtinRequirePlugin, builtinImportPlugin, priceDataPlugin],
  // devDependencies are bundled: those on the start-up path, those of which only a small part is used, and those that
  // `require` Node's modules, which fails in an application's ESM bundle.
  external: Object.keys({ ...dependencies, ...peerDependencies }),
};

// esbuild makes a chunk for each set of entry points that share code, and Node takes longer to load a small file than
// to compile it. So every entry point, lazy ones too, imports the start-up module, which puts all that it needs in one
// chunk. Those that import one of ENGINE_DEPENDENCIES likewise import the whole engine.
const STARTUP_MODULE = "src/index.ts";
const ENGINE_MODULES = ["src/run/run-task.ts", "src/agent/agent-run.ts"];
const ENGINE_DEPENDENCIES = ["src/journal/run-state.ts", "src/agent/context.ts"];
const { inputs, outputs } = (await build({ ...options, write: false })).metafile;

function listStaticImports(entryPoint) {
  const paths = new Set([entryPoint]);
  for (const path of paths) {
    for (const { kind, path: importedPath } of inputs[path]?.imports ?? [])
      if (kind === "import-statement") paths.add(importedPath);
  }
  return paths;
}

const sharedModulesByEntryPoint = new Map(
  Object.values(outputs)
    .flatMap(({ entryPoint }) => entryPoint ?? [])
    .map((entryPoint) => {
      const importedPaths = listStaticImports(entryPoint);
      const usesEngine = ENGINE_DEPENDENCIES.some((path) => importedPaths.has(path));
      return [resolve(entryPoint), usesEngine ? [STARTUP_MODULE, ...ENGINE_MODULES] : [STARTUP_MODULE]];
    }),
);
const sharedChunksPlugin = {
  name: "shared-chunks",
  setup({ onResolve, onLoad }) {
    // esbuild drops a bare import unless every import of that module declares side effects.
    const sharedPaths = [STARTUP_MODULE, ...ENGINE_MODULES].map((module) => resolve(module));
    onResolve({ filter: /\.ts$/ }, ({ path, resolveDir }) => {
      const absolutePath = resolve(path.startsWith("src/") ? "." : resolveDir, path);
      return sharedPaths.includes(absolutePath) ? { path: absolutePath, sideEffects: true } : undefined;
    });

    onLoad({ filter: /\.[jt]s$/ }, ({ path }) => {
      const importLines = sharedModulesByEntryPoint.get(path)?.map((module) => `import "${module}";`);
      return (
        importLines && { contents: [readFileSync(path), ...importLines].join("\n"), loader: extname(path).slice(1) }
      );
    });
  },
};
const main = await build({
  ...options,
  plugins: [...options.plugins, sharedChunksPlugin, createPeerShimPlugin(Object.keys(peerDependencies))],
});

// Importing the package must load no other package and none of Node's modules.
const startupPaths = main.metafile.outputs["dist/index.js"].imports.map(({ path }) => path);
const startupChunks = startupPaths.map((path) => main.metafile.outputs[path]);

const [startupImport] = startupChunks.flatMap(({ imports, inputs }) => [
  ...imports.filter(({ kind, external }) => external && kind === "import-statement").map(({ path }) => path),
  ...Object.keys(inputs).filter((path) => path.startsWith(BUILTIN_IMPORT_NAMESPACE) && inputs[path].bytesInOutput > 0),
]);
if (startupImport) {
  throw new Error(`The startup chunk imports ${startupImport}. Use process.getBuiltinModule() or import() instead.`);
}

// Minifying saves 2 ms of each import. Without `export` and `import.meta` the code counts as a script, whose top-level
// names esbuild preserves, so classes and functions keep their names in stack traces.
for (const path of startupPaths) {
  const [code, exportStatement] = readFileSync(path, "utf8").split(/^(?=export \{)/m);
  const script = await transform(code.replaceAll("import.meta", "IMPORT_META"), {
    minify: true,
    lineLimit: 200,
    target: commonOptions.target,
  });
  writeFileSync(path, script.code.replaceAll("IMPORT_META", "import.meta") + exportStatement);
}

// esbuild leaves regular expressions unescaped, and one non-ASCII character makes V8 store a file as two-byte text.
const escapeCodeUnit = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
for (const path of Object.keys(main.metafile.outputs))
  writeFileSync(path, readFileSync(path, "utf8").replace(/[\x80-\uffff]/g, escapeCodeUnit));

// Temporal runs workflows in a sandbox without Node, so this one shares no chunk with the rest.
await build({
  ...commonOptions,
  entryPoints: ["src/batch/temporal/workflow.ts"],
  outfile: "dist/temporal-workflow.js",
  format: "esm",
  external: options.external,
});

const bundledPackages = new Set(
  Object.keys({ ...worker.metafile.inputs, ...main.metafile.inputs }).flatMap(
    (path) => path.match(/^[^?]*node_modules\/(@[^/]+\/)?[^/]+/)?.[0] ?? [],
  ),
);
const notices = [...bundledPackages].sort().map((directory) => {
  const licenseFile = readdirSync(directory).find((name) => /^licen[cs]e/i.test(name));
  return `# ${directory.split("node_modules/").at(-1)}\n\n${readFileSync(`${directory}/${licenseFile}`, "utf8")}`;
});
writeFileSync("dist/THIRD_PARTY_LICENSES.md", notices.join("\n"));
