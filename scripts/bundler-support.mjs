// esbuild plugins that let an application bundle dist/ again, as ESM or CommonJS, with no `external`.
import { mkdirSync, writeFileSync } from "node:fs";
import { isBuiltin } from "node:module";
import { dirname, relative } from "node:path";

export const BUILTIN_IMPORT_NAMESPACE = "builtin-import";

/** An ES module has no `require`, so the CommonJS packages that are bundled get Node's modules from `process`. */
export const builtinRequirePlugin = {
  name: "builtin-require",
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /^[\w:/]+$/ }, ({ path, kind }) =>
      kind === "require-call" && isBuiltin(path) ? { path, namespace: "builtin" } : undefined,
    );
    onLoad({ filter: /./, namespace: "builtin" }, ({ path }) => ({
      contents: `module.exports = process.getBuiltinModule(${JSON.stringify(path)});`,
    }));
  },
};

/**
 * An ES import of a built-in module evaluates all its lazy exports, which takes 15 ms for node:util alone. This reads
 * only the imported names. Each importer gets its own copy of the shim, since a shared one would be another chunk.
 */
export const builtinImportPlugin = {
  name: "builtin-import",
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /^node:/ }, ({ path, kind, importer }) =>
      kind === "import-statement"
        ? { path, suffix: `?${relative(".", importer)}`, namespace: BUILTIN_IMPORT_NAMESPACE }
        : undefined,
    );
    onLoad({ filter: /./, namespace: BUILTIN_IMPORT_NAMESPACE }, ({ path }) => {
      const exportLines = Object.keys(process.getBuiltinModule(path)).map(
        (name) => `export const ${name} = /* @__PURE__ */ Reflect.get(builtin, "${name}");`,
      );
      const declaration = `const builtin = /* @__PURE__ */ process.getBuiltinModule("${path}");`;
      return { contents: [declaration, ...exportLines].join("\n") };
    });
  },
};

/**
 * A bundler fails on the import of a package that is not installed, even in a lazy chunk. So dist/ imports a peer as
 * `#peers/NAME`. The `imports` of package.json give Node a plain re-export, and bundlers, which set the condition
 * `module`, a shim. The shim requires the package inside `try`, where a missing one fails only when it is used.
 */
export function createPeerShimPlugin(peerNames) {
  const specifiers = new Set();
  const filter = new RegExp(`^(${peerNames.join("|")})(/|$)`);
  return {
    name: "peer-shims",
    setup({ onResolve, onEnd, initialOptions }) {
      onResolve({ filter }, ({ path }) => {
        specifiers.add(path);
        return { path: `#peers/${path}`, external: true };
      });
      onEnd(() => {
        for (const specifier of specifiers) writePeerShim(`${initialOptions.outdir}/peers/${specifier}`, specifier);
      });
    },
  };
}

function writePeerShim(path, specifier) {
  const name = JSON.stringify(specifier);
  const loaderPath = JSON.stringify(`./${path.split("/").at(-1)}.cjs`);
  mkdirSync(dirname(path), { recursive: true });
  // A package that is not in the bundle is looked up beside the program, which gives Node's own error if it is missing.
  const loader = `try {
  module.exports = require(${name});
} catch (error) {
  if (!String(error?.message).includes(${JSON.stringify(`Dynamic require of ${name}`)})) throw error;
  const programPath = process.getBuiltinModule("node:path").resolve(process.argv[1] ?? "program");
  module.exports = process.getBuiltinModule("node:module").createRequire(programPath)(${name});
}
`;
  const shim = `import peer from ${loaderPath};
export * from ${loaderPath};
export default peer?.__esModule ? peer.default : peer;
`;
  // Unlike a mapping straight to the package, a re-export shows its name to Node's module hooks.
  const reExport = `import * as peer from ${name};
export * from ${name};
export default peer.default;
`;
  writeFileSync(`${path}.node.mjs`, reExport);
  writeFileSync(`${path}.cjs`, loader);
  writeFileSync(`${path}.mjs`, shim);
}
