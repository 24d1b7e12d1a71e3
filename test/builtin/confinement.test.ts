import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { createTempDirectory } from "../support/files.ts";
import { createFileTools } from "./support.ts";

const root = createTempDirectory({
  "work/a.txt": "plain",
  "work/..dots.txt": "dots",
  "work/~draft.txt": "draft",
  "work/sub/b.txt": "plain too",
  "work/.env": "SECRET",
  "work/.ENV.local": "SECRET",
  "work/sub/.envrc": "SECRET",
  "work/.envs/prod": "SECRET",
  "work-private/c.txt": "SECRET",
  "out.txt": "SECRET",
});
const cwd = join(root, "work");
for (const [link, target] of Object.entries({
  "work/to-file.txt": "../out.txt",
  "work/to-nothing.txt": "../missing.txt",
  "work/to-directory": "../work-private",
  "work/to-env.txt": ".env",
  "work/to-a.txt": "a.txt",
  "work/to-sub": "sub",
  "work/sub/to-parent": "..",
  "work/loop": "loop",
  alias: "work",
})) {
  symlinkSync(target, join(root, link));
}

describe.each(["work", "alias"])("with cwd %s", (name) => {
  const { read, glob, grep } = createFileTools(join(root, name));

  test.each([
    ["../out.txt", "../missing.txt"],
    ["sub/../../out.txt", "sub/../../missing.txt"],
    [join(root, "out.txt"), join(root, "missing.txt")],
    [`${cwd}-private/c.txt`, `${cwd}-private/missing.txt`],
    ["~", "~/missing.txt"],
    ["to-file.txt", "to-nothing.txt"],
    ["to-directory/c.txt", "to-directory/missing/deeper.txt"],
    ["to-file.txt/below", "to-nothing.txt/below"],
  ])("the error for an outside path does not depend on its existence (%#)", async (...paths) => {
    for (const path of paths) {
      const expectedError = `ERROR ${path} is outside the working directory`;
      expect(await read(path)).toBe(expectedError);
      expect(await glob("*", { path })).toBe(expectedError);
      expect(await grep(".", { path })).toBe(expectedError);
    }
  });

  test.each([".env", ".ENV.local", "sub/.envrc", ".envs/prod", "to-env.txt", "sub/../.env", "to-sub/.envrc"])(
    "%s is excluded",
    async (path) => {
      expect(await read(path)).toMatch(/^ERROR .*is excluded: it may hold credentials/);
      expect(await grep(".", { path })).toMatch(/^ERROR .*is excluded: it may hold credentials/);
    },
  );

  test.each(["../*", "..", `${root}/*`, "~/*", "to-directory/*", "*/../../*", "{..,sub}/*", `{${root},sub}/*`, "/"])(
    "a Glob pattern cannot lead outside (%#)",
    async (pattern) => {
      expect(await glob(pattern)).toMatch(/^ERROR .*outside/);
    },
  );

  test("searches omit credential files and links to outside paths", async () => {
    const resultLines = (await glob("{**/*,**/.*,.*/*}")).split("\n");
    expect(resultLines).toEqual([
      "..dots.txt",
      "a.txt",
      "sub/b.txt",
      "to-a.txt",
      "~draft.txt",
      expect.stringMatching(/excluded.*: 5/),
    ]);
    for (const options of [{}, { glob: ".*" }, { glob: "**/.env*" }, { glob: "to-directory/*" }, { glob: ".envs/*" }]) {
      expect(await grep("SECRET", options)).toMatch(/^No matches found/);
    }
  });

  test("accepts relative, absolute and linked paths inside cwd", async () => {
    const paths = ["./a.txt", "sub/../a.txt", join(cwd, "a.txt"), join(root, name, "a.txt"), "sub/to-parent/to-a.txt"];
    for (const path of paths) expect(await read(path)).toBe("plain");
    expect(await read("..dots.txt")).toBe("dots");
    expect(await read("~draft.txt")).toBe("draft");
    expect(await glob(`${cwd}/sub/*.txt`)).toBe("sub/b.txt");
    expect(await glob("to-sub/*.txt")).toBe("to-sub/b.txt");
    expect(await grep("too", { path: join(cwd, "sub") })).toBe("sub/b.txt:1:plain too");
  });

  test("rejects a link cycle, a NUL and an overlong path", async () => {
    expect(await read("loop")).toBe("ERROR loop is a cycle of symbolic links");
    expect(await read("a.txt\0.png")).toMatch(/^ERROR .*no NUL/);
    expect(await read("a/".repeat(5000))).toMatch(/^ERROR .*4096/);
  });
});
