import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { SUBMIT_REPLY } from "../fixture.ts";
import { setUpFixture } from "./fixture.ts";

const APPLICATION_PATH = "test/harnesses/openai/application.mjs";

// A child process is needed: the SDK disables tracing under a test runner, and has its global effects once per process.
async function runApplication(scenario) {
  const { server } = await setUpFixture(() => SUBMIT_REPLY);
  const { stdout, stderr } = await promisify(execFile)(process.execPath, [APPLICATION_PATH, scenario], {
    env: server.env,
  });
  expect(stderr).toBe("");
  return JSON.parse(stdout);
}

test("no trace is uploaded, and of the process's listeners only the SDK's are removed", async () => {
  expect(await runApplication("never")).toEqual([[0, 0, 0, 0]]);
});

test.each([
  ["before", [1, 1, 1, 1]],
  ["commonjs", [1, 1, 1, 1]],
  ["after", [0, 0, 0, 1]],
])(
  "an application that uses the SDK itself (%s) receives its own traces, and none of the harness's",
  async (scenario, listenerCounts) => {
    expect(await runApplication(scenario)).toEqual(["own trace", "own span", listenerCounts, "flushed"]);
  },
);
