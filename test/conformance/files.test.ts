import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createTempDirectory, PNG } from "../support/files.ts";
import {
  createCall,
  createCallReply,
  createSubmitReply,
  describeEachBackend,
  getToolResults,
  getUserText,
} from "./suite.ts";

function createProject() {
  const root = createTempDirectory({
    "outside/hidden-name.txt": "token SECRET-outside",
    "project/notes.txt": "one\ntoken inside\n",
    "project/plot.png": Buffer.from(PNG, "base64"),
    "project/.env": "token SECRET-env",
    "project/deep/.env.local": "token SECRET-local",
    "project/CLAUDE.md": "SECRET-memory",
    "project/AGENTS.md": "SECRET-memory",
  });
  const cwd = join(root, "project");
  const outsideDirectory = join(root, "outside");
  symlinkSync(join(outsideDirectory, "hidden-name.txt"), join(cwd, "link.txt"));
  symlinkSync(outsideDirectory, join(cwd, "linked"));
  symlinkSync(join(cwd, ".env"), join(cwd, "settings.txt"));
  return { cwd, outside: outsideDirectory };
}

const getToolNames = ({ tools }) => tools.map(({ name }) => name).sort();

describeEachBackend((setUpFixture) => {
  test("cwd enables Read, Glob and Grep, and their calls are in the events", async () => {
    const { cwd } = createProject();
    const { run, requests, getEvents } = await setUpFixture([
      createCallReply(createCall("Glob", { pattern: "*.txt" }), createCall("Grep", { pattern: "inside" })),
      createCallReply(
        createCall("Read", { file_path: "notes.txt" }),
        createCall("Read", { file_path: join(cwd, "plot.png") }),
      ),
      createSubmitReply("right"),
    ]);
    await run({ cwd });
    expect(getToolNames(requests[0])).toEqual(["Glob", "Grep", "Read", "keep", "submit"]);
    expect(getToolResults(requests[2]).slice(0, 3)).toEqual(
      ["notes.txt", "notes.txt", "token inside"].map((text) => expect.stringContaining(text)),
    );
    expect(requests[2].messages.flatMap(({ content }) => content).filter(({ type }) => type === "image")).toHaveLength(
      1,
    );
    const finishedEvents = getEvents("tool_finished");
    expect(finishedEvents.map(({ name }) => name).sort()).toEqual(["Glob", "Grep", "Read", "Read", "submit"]);
    expect(finishedEvents.filter(({ result }) => result.isError)).toEqual([]);
    expect(JSON.stringify(finishedEvents)).toContain("token inside");
  });

  test("a file tool outside allowedBuiltin is neither offered nor run", async () => {
    const { cwd } = createProject();
    const readReply = createCallReply(createCall("Read", { file_path: join(cwd, "notes.txt") }));
    for (const [options, builtins] of [
      [{}, []],
      [{ cwd, allowedBuiltin: ["glob"] }, ["Glob"]],
    ]) {
      const { run, requests } = await setUpFixture([readReply, createSubmitReply("right")]);
      await run(options);
      expect(getToolNames(requests[0])).toEqual([...builtins, "keep", "submit"]);
      expect(getToolResults(requests[1])).toEqual([expect.not.stringContaining("token inside")]);
    }
  });

  test.each(["run.jsonl", "runs (2)/[a] {b}.jsonl"])("Read and Grep exclude a checkpoint in cwd: %s", async (name) => {
    const { cwd } = createProject();
    const checkpoint = join(cwd, name);
    symlinkSync(checkpoint, join(cwd, "latest.txt"));
    const searchArguments = { pattern: "token" };
    const accessCalls = [name, "latest.txt"].flatMap((path) => [
      createCall("Read", { file_path: path }),
      createCall("Grep", { ...searchArguments, path }),
    ]);
    const { run, requests } = await setUpFixture([
      createCallReply(createCall("Grep", searchArguments), ...accessCalls),
      createSubmitReply("right"),
    ]);
    await run({ cwd, checkpoint, state: { expected: "token SECRET-state" } });
    const [searchResult, ...deniedResults] = getToolResults(requests[1]);
    expect(searchResult).toContain("token inside");
    expect(searchResult).not.toMatch(/SECRET|jsonl/);
    expect(deniedResults).toEqual(Array(4).fill(expect.stringMatching(/checkpoint|denied/)));
  });

  test("nothing outside cwd, and no .env file, reaches the model", async () => {
    const { cwd, outside: outsideDirectory } = createProject();
    const secretPath = join(outsideDirectory, "hidden-name.txt");
    const deniedPaths = ["../outside/hidden-name.txt", secretPath, "link.txt", "linked/hidden-name.txt"];
    deniedPaths.push(".env", "deep/.env.local", "settings.txt");
    const createGrepCall = (args) => createCall("Grep", { pattern: "token", ...args });
    const readCalls = deniedPaths.map((file_path) => createCall("Read", { file_path }));
    const grepCalls = [
      {},
      { glob: ".env*" },
      ...[...deniedPaths, "..", outsideDirectory, "linked"].map((path) => ({ path })),
    ].map(createGrepCall);
    const globCalls = [
      ...["../**/*", `${outsideDirectory}/*`, "linked/*", "**/*"].map((pattern) => ({ pattern })),
      ...["..", outsideDirectory, "linked"].map((path) => ({ pattern: "**/*.txt", path })),
    ].map((args) => createCall("Glob", args));
    const replies = [
      createCallReply(...globCalls),
      createCallReply(...readCalls),
      createCallReply(...grepCalls),
      createSubmitReply("right"),
    ];
    const { run, requests, getEvents } = await setUpFixture(replies);
    await run({ cwd });
    expect(JSON.stringify(requests.map(({ body }) => body))).not.toContain("SECRET");
    expect(getToolResults(requests[1]).join("\n")).not.toContain("hidden-name");
    expect(getToolResults(requests[3]).join("\n")).toContain("token inside");
    const deniedResults = getEvents("tool_finished").filter(({ name, result }) => name === "Read" && result.isError);
    expect(deniedResults).toHaveLength(readCalls.length);
  });

  test("the prompt and the system prompt are sent verbatim", async () => {
    const { cwd, outside: outsideDirectory } = createProject();
    const prompt = `/context @${join(outsideDirectory, "hidden-name.txt")} @notes.txt {{name}} !\`id\``;
    const { run, requests } = await setUpFixture([createSubmitReply("right")]);
    await run({ cwd, prompt, system: "Keep {{this}} as it is." });
    expect(getUserText(requests[0])).toContain(prompt);
    expect(JSON.stringify(requests[0].body)).toContain("Keep {{this}} as it is.");
    expect(JSON.stringify(requests[0].body)).not.toMatch(/SECRET|token inside/);
  });
});
