import { join } from "node:path";
import { expect, test } from "vitest";
import { createTempDirectory } from "../support/files.ts";
import { createFileTools, getResultLines, mapPathsToContent } from "./support.ts";

const TRACKED_PATHS = [
  "app/[v1]/sub/local.txt",
  "app/build/a.js",
  "app/keep.log",
  "app/main.js",
  "app/top.txt",
  "main.LOG",
];
const IGNORED_PATHS = [
  "app/[v1]/local.txt",
  "app/[v1]/sub/a.tmp",
  "app/debug.log",
  "app/notes.md",
  "build/a.js",
  "dist/a.js",
  "node_modules/lib/build/a.js",
  "top.txt",
];
const root = createTempDirectory({
  ".git/info/exclude": "notes.md\n",
  ".gitignore": "\ufeffnode_modules/\r\n# comment\r\n*.log\r\nbuild/\r\ndist/*\r\n/top.txt\r\n",
  "app/.gitignore": "!keep.log\n!build/\n",
  "app/[v1]/.gitignore": "/local.txt\n*.tmp\n",
  ...mapPathsToContent([...TRACKED_PATHS, ...IGNORED_PATHS], "hit"),
});
const { read, glob, grep } = createFileTools(root);

test("Glob and Grep apply nested files, negations and .git/info/exclude", async () => {
  expect(await glob("**/*")).toBe(TRACKED_PATHS.join("\n"));
  expect(await grep("hit", { output_mode: "files_with_matches" })).toBe(TRACKED_PATHS.join("\n"));
});

test("the rules above cwd apply, up to the repository root", async () => {
  const expectedPaths = TRACKED_PATHS.filter((path) => path.startsWith("app/")).map((path) =>
    path.slice("app/".length),
  );
  expect(await createFileTools(join(root, "app")).glob("**/*")).toBe(expectedPaths.join("\n"));

  const outerDirectory = createTempDirectory({
    ".gitignore": "*.txt",
    "repository/.git/HEAD": "",
    "repository/a.txt": "",
  });
  expect(await createFileTools(join(outerDirectory, "repository")).glob("*")).toBe("a.txt");
});

test("an ignored path is searched when it is named, or is cwd", async () => {
  const libraryPath = "node_modules/lib/build/a.js";
  expect(await read("app/debug.log")).toBe("hit");
  expect(await glob("app/debug.log")).toBe("app/debug.log");
  expect(await glob("dist/*")).toBe("dist/a.js");
  expect(await glob("**/node_modules/**/*.js")).toBe(libraryPath);
  expect(await grep("hit", { path: "node_modules/lib" })).toBe(`${libraryPath}:1:hit`);
  expect(await grep("hit", { glob: "node_modules/**" })).toBe(`${libraryPath}:1:hit`);
  expect(await createFileTools(join(root, "node_modules/lib")).glob("**/*")).toBe("build/a.js");
  expect(getResultLines(await glob("*.log", { path: "app" }))).toEqual(["app/keep.log"]);
});

test("an empty result names the ignored paths", async () => {
  expect(await glob("app/*.md")).toMatch(/\[Skipped by .gitignore.*: app\/notes.md\]/);
});
