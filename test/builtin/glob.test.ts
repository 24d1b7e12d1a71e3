import { expect, test } from "vitest";
import { createTempDirectory } from "../support/files.ts";
import { createFileTools } from "./support.ts";

const FILES = [
  ".github/ci.yml",
  ".gitignore",
  "README.md",
  "app/(auth)/[id]/page.tsx",
  "logs/1.log",
  "logs/11.log",
  "logs/13.log",
  "src-old.ts",
  "src/a.ts",
  "src/deep/b.ts",
  "src/é.md",
];
const createEmptyFiles = (names) => createTempDirectory(Object.fromEntries(names.map((name) => [name, ""])));
const { glob } = createFileTools(createEmptyFiles(FILES));

test.each([
  ["**/*", FILES.slice(2)],
  ["**", FILES.slice(2)],
  ["*", ["README.md", "src-old.ts"]],
  ["./src/*.ts", ["src/a.ts"]],
  ["src/a.ts", ["src/a.ts"]],
  ["src/**/*.ts", ["src/a.ts", "src/deep/b.ts"]],
  ["{*.md,src/deep/*}", ["README.md", "src/deep/b.ts"]],
  ["{**/*.ts,*.{md,txt}}", ["README.md", "src-old.ts", "src/a.ts", "src/deep/b.ts"]],
  ["src/{,deep/}{a..b}.ts", ["src/a.ts", "src/deep/b.ts"]],
  ["src/?.md", ["src/é.md"]],
  ["src/[!a].*", ["src/é.md"]],
  ["src/!(*.md)", ["src/a.ts"]],
  ["logs/{1..12}.log", ["logs/1.log", "logs/11.log"]],
  ["app/(auth)/[id]/*", ["app/(auth)/[id]/page.tsx"]],
  [".*", [".gitignore"]],
  [".github/*", [".github/ci.yml"]],
  ["**/.github/*.yml", [".github/ci.yml"]],
  ["*/", ["app/", "logs/", "src/"]],
  ["*.none", ["No files found", "[Skipped hidden names (name one to search it): .github, .gitignore]"]],
  ["missing/*", ["No files found", "[missing does not exist]"]],
])("%s", async (pattern, expectedLines) => {
  expect((await glob(pattern)).split("\n")).toEqual(expectedLines);
});

test("with path, results are still relative to cwd, as Read expects", async () => {
  expect(await glob("**/*.ts", { path: "src" })).toBe("src/a.ts\nsrc/deep/b.ts");
  expect(await glob("../*.md", { path: "src" })).toBe("README.md");
  expect(await glob("*.md", { path: "" })).toBe("README.md");
});

test("invalid input is an error, not an empty list", async () => {
  expect(await glob("*", { path: "missing" })).toBe("ERROR missing does not exist");
  expect(await glob("*", { path: "README.md" })).toBe("ERROR README.md is not a directory");
  expect(await glob("")).toMatch(/^ERROR .*empty/);
  expect(await glob("*".repeat(20_000))).toMatch(/^ERROR .*length 20000 exceeds the maximum of 16384/);
});

test("rejects a pattern with too many brace expansions", async () => {
  expect(await glob("{a,b}".repeat(200))).toMatch(/^ERROR .*too many/);
  expect(await glob("{1..999999999}")).toMatch(/^ERROR .*too many/);
});

test("an absolute pattern works where cwd has brackets in its name", async () => {
  const cwd = `${createEmptyFiles(["notes [old]/a.md"])}/notes [old]`;
  expect(await createFileTools(cwd).glob(`${cwd}/*.md`)).toBe("a.md");
});

test("returns 500 paths, with a truncation note only if there are more", async () => {
  const names = Array.from({ length: 501 }, (_, index) => `${1000 + index}.txt`);
  const { glob } = createFileTools(createEmptyFiles(names));
  const lines = (await glob("*")).split("\n");
  expect(lines).toEqual([...names.slice(0, 500), expect.stringMatching(/Cut at the limit.* 500/)]);
  expect((await glob("1[0-4]*")).split("\n")).toEqual(names.slice(0, 500));
});

test.each(["[...slug]", "[[...slug]]", "[user-id]", "[z-a]", "[2024] report", "[!important]"])(
  "the brackets in %s match literally",
  async (name) => {
    const { glob, grep } = createFileTools(createTempDirectory({ [`app/${name}/page.ts`]: "hit" }));
    for (const pattern of [`app/${name}/*`, `**/${name}/*.[jt]s`, `app/${name}/page.ts`]) {
      expect(await glob(pattern)).toBe(`app/${name}/page.ts`);
      expect(await grep("hit", { glob: pattern })).toBe(`app/${name}/page.ts:1:hit`);
    }
  },
);

test("a name with a line break stays one result", async () => {
  expect(await createFileTools(createEmptyFiles(["a\nb.txt"])).glob("*")).toBe("a\\nb.txt");
});
