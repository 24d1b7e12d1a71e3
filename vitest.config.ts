import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, sep } from "node:path";
import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";

const getPath = (relativePath: string) => fileURLToPath(new URL(relativePath, import.meta.url));

/** True if the module at `path` mocks a module or a class, directly or through a test helper. */
function usesMocks(path: string): boolean {
  const code = readFileSync(path, "utf8");
  const helperPaths = [...code.matchAll(/^(?:import|}) .*"(\.(?!.*\/src\/).*\.ts)";$/gm)].map((match) =>
    join(dirname(path), match[1]),
  );
  return /vi\.mock\(|vi\.spyOn\(\w+\.prototype/.test(code) || helperPaths.some(usesMocks);
}

const unitTests = readdirSync(getPath("test"), { recursive: true, encoding: "utf8" })
  .map((path) => `test/${path.replaceAll(sep, "/")}`)
  .filter((path) => path.endsWith(".test.ts") && !path.startsWith("test/integration/"));
const sourceTests = unitTests.filter((path) => usesMocks(getPath(path)));

/** The files in these directories share processes, since starting one takes longer than most of their tests. */
const SHORT_TEST_PATTERN =
  /^test\/(agent|core|documents|journal|media|results|serving|stores|testing|tools|workflows|workspace|wrappers)\//;
const bundleTests = unitTests.filter((path) => !sourceTests.includes(path));
const shortTests = bundleTests.filter((path) => SHORT_TEST_PATTERN.test(path));

const BUNDLE_ALIASES = [
  { find: /^anyharness$/, replacement: getPath("dist/index.js") },
  { find: /^anyharness\/(\w+)$/, replacement: getPath("dist/$1.js") },
];
const SOURCE_ALIASES = [
  { find: /^anyharness$/, replacement: getPath("src/index.ts") },
  { find: /^anyharness\/postgres$/, replacement: getPath("src/journal/postgres/index.ts") },
  { find: /^anyharness\/temporal$/, replacement: getPath("src/batch/temporal/index.ts") },
  { find: /^anyharness\/(\w+)$/, replacement: getPath("src/$1/index.ts") },
];

function defineProject(name: string, alias: typeof SOURCE_ALIASES, include: string[], otherOptions = {}) {
  const test = {
    name,
    include,
    ...otherOptions,
    setupFiles: "test/support/isolate.ts",
    testTimeout: 60_000,
    hookTimeout: 60_000,
    server: { deps: { external: [getPath("dist/")] } },
  };
  return { resolve: { alias }, test };
}

// Tests import the package by its public names, and get the bundle, which loads several times faster. A test with mocks
// gets the source, since a mock cannot reach into the bundle.
export default defineConfig({
  test: {
    globalSetup: "test/support/build.ts",
    maxWorkers: 2,
    projects: [
      defineProject("unit-bundle", BUNDLE_ALIASES, bundleTests, { exclude: shortTests }),
      defineProject("unit-short", BUNDLE_ALIASES, shortTests, { isolate: false }),
      defineProject("unit-source", SOURCE_ALIASES, sourceTests),
      defineProject("integration", SOURCE_ALIASES, ["test/integration/**/*.test.ts"]),
    ],
  },
});
