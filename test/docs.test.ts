import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import * as main from "anyharness";
import * as postgres from "anyharness/postgres";
import * as temporal from "anyharness/temporal";
import * as testing from "anyharness/testing";
import * as workflows from "anyharness/workflows";
import { expect, test } from "vitest";
import { EXIT_CODES } from "../src/cli/failure.ts";
import { ERROR_KINDS } from "../src/core/errors.ts";

const readText = (path) => readFileSync(path, "utf8");
const pages = readdirSync("docs").flatMap((name) => (name.endsWith(".md") ? `docs/${name}` : []));

const listAnchors = (path) =>
  [...readText(path).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );

test("the README shows the example that the package check runs, and lists every page", () => {
  expect(readText("README.md")).toContain(readText("examples/first/licence.mjs"));
  expect(pages.filter((page) => !readText("README.md").includes(`(${page})`))).toEqual([]);
});

test.each(["README.md", "CONTRIBUTING.md", "CHANGELOG.md", ...pages])(
  "every link in %s has an existing target",
  (page) => {
    const links = [...readText(page).matchAll(/\]\((?!https:)([^)#\s]*)#?([^)\s]*)\)/g)];
    const brokenLinks = links.filter(([, path, anchor]) => {
      const target = path ? join(dirname(page), path) : page;
      return !existsSync(target) || (anchor && !listAnchors(target).includes(anchor));
    });
    expect(brokenLinks.map(([link]) => link)).toEqual([]);
  },
);

test("the API page names every export", () => {
  const names = [main, workflows, testing, postgres, temporal].flatMap(Object.keys);
  expect(names.filter((name) => !new RegExp(`\`(new )?${name}\\b`).test(readText("docs/api.md")))).toEqual([]);
});

/** The members of the string union type `typeName`, which has no value at run time. */
function readUnionMembers(path, typeName) {
  const [, union] = readText(path).match(new RegExp(`type ${typeName} =([^;]+);`));
  return union.match(/(?<=")\w+(?=")/g);
}

test("the troubleshooting page names every error class, kind, reason and exit code", () => {
  const names = [
    ...[main, workflows].flatMap(Object.keys).filter((name) => name.endsWith("Error")),
    ...ERROR_KINDS,
    ...readUnionMembers("src/agent/errors.ts", "IncompleteReason"),
    ...readUnionMembers("src/journal/errors.ts", "CheckpointErrorReason"),
    ...readUnionMembers("src/documents/document-error.ts", "DocumentErrorReason"),
    ...Object.values(EXIT_CODES),
  ];
  const page = readText("docs/troubleshooting.md");
  expect(names.filter((name) => !page.includes(`\`${name}\``))).toEqual([]);
});
