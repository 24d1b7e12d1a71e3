import { cpSync, mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { build } from "esbuild";
import { createTempDirectory } from "../support/files.ts";

/** A project that has the built package, its dependencies and `extraPackages`, and no other optional peer. */
export function createProject(files = {}, extraPackages = []) {
  const project = createTempDirectory(files);
  for (const path of ["package.json", "dist"]) {
    cpSync(path, join(project, "node_modules/anyharness", path), { recursive: true });
  }
  const { dependencies } = JSON.parse(readFileSync("package.json", "utf8"));
  for (const name of [...Object.keys(dependencies), ...extraPackages]) {
    const linkPath = join(project, "node_modules", name);
    mkdirSync(dirname(linkPath), { recursive: true });
    symlinkSync(resolve("node_modules", name), linkPath);
  }
  return project;
}

/** The command of a new `createProject`. Its `doctor` is fast, since it has no SDK to load beyond `extraPackages`. */
export const installCli = (extraPackages = []) =>
  join(createProject({}, extraPackages), "node_modules/anyharness/dist/cli.js");

/** Bundles into a new directory, from which no `node_modules` is reachable. Resolves to the bundle's path. */
export async function bundleApplication(entryPath, format, options = {}) {
  const outfile = join(createTempDirectory(), format === "esm" ? "app.mjs" : "app.cjs");
  const buildOptions = {
    entryPoints: [entryPath],
    outfile,
    format,
    bundle: true,
    platform: "node",
    logLevel: "silent",
  };
  const { warnings } = await build({ ...buildOptions, ...options });
  if (warnings.length > 0) throw new Error(`esbuild warned: ${warnings.map(({ text }) => text).join("; ")}`);
  return outfile;
}

/** The usual banner, which lets CommonJS packages such as pg require Node's modules in an ES module bundle. */
export const REQUIRE_BANNER = {
  js: 'const require = process.getBuiltinModule("node:module").createRequire(import.meta.url);',
};
