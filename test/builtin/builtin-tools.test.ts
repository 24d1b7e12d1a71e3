import { join } from "node:path";
import { Agent, builtinTools, ConfigurationError } from "anyharness";
import { ScriptedLLM } from "anyharness/testing";
import { expect, test } from "vitest";
import { createTempDirectory } from "../support/files.ts";

const cwd = createTempDirectory({ "a.txt": "one\ntwo\n" });
const getToolNames = (options) => builtinTools(options).map((tool) => tool.name);

test("cwd enables the three file tools, all read-only", () => {
  expect(getToolNames({ cwd })).toEqual(["Read", "Glob", "Grep"]);
  expect(builtinTools({ cwd }).map((tool) => tool.readOnly)).toEqual([true, true, true]);
  expect(getToolNames({})).toEqual([]);
});

test("allowed selects tools, without duplicates", () => {
  expect(getToolNames({ cwd, allowed: ["grep", "read", "grep"] })).toEqual(["Read", "Grep"]);
  expect(getToolNames({ cwd, allowed: [] })).toEqual([]);
  expect(getToolNames({ allowed: ["tasks"] })).toEqual(["TaskCreate", "TaskUpdate", "TaskList", "TaskGet"]);
});

test.each([
  [{ cwd, allowed: ["bash"] }, /read, glob, grep, tasks, received "bash"/],
  [{ cwd, allowed: "read" }, /must be a list/],
  [{ allowed: ["read"] }, /"read" needs cwd/],
  [{ cwd: join(cwd, "a.txt") }, /must be a directory/],
  [{ cwd: join(cwd, "missing") }, /must be a directory/],
  [{ cwd: "" }, /must be a directory/],
  [{ cwd, allowPaths: ".env" }, /allowPaths must be a list of globs, received ".env"/],
  [{ cwd, denyPaths: ["../private"] }, /denyPaths must contain globs of paths inside cwd/],
  [{ cwd, denyPaths: ["/elsewhere/*"] }, /received "\/elsewhere\/\*"/],
  [{ cwd, denyPaths: ["!src"] }, /without a leading "!"/],
  [{ cwd, denyPaths: [""] }, /received ""/],
  [{ dir: cwd }, /no option "dir"/],
])("throws ConfigurationError for invalid options (%#)", (options, message) => {
  expect(() => builtinTools(options)).toThrow(ConfigurationError);
  expect(() => builtinTools(options)).toThrow(message);
});

test("an Agent can call the file tools", async () => {
  const toolCalls = [
    { name: "Glob", arguments: { pattern: "*" } },
    { name: "Grep", arguments: { pattern: "TWO", "-i": true } },
    { name: "Read", arguments: { file_path: "a.txt" } },
  ];
  const agent = new Agent(new ScriptedLLM([{ toolCalls }, "done"]), { tools: builtinTools({ cwd }) });
  const { messages } = await agent.run("Look around.");
  const results = messages.filter(({ role }) => role === "tool").map(({ content }) => content);
  expect(results).toEqual(["a.txt", "a.txt:2:two", "one\ntwo\n"]);
});
