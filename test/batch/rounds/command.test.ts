import { join } from "node:path";
import { expect, test } from "vitest";
import { runCli, startCli } from "../../cli/cli.ts";
import { createTempDirectory } from "../../support/files.ts";
import { startTestServer } from "../../testing/serve.ts";
import { echoPrompt, readResults } from "../support.ts";

const TASK = `
import { tool } from "anyharness";
const submit = tool({ name: "submit", description: "Submit the answer.", input: { type: "object" }, run() {} });
export default (item) => ({ prompt: "About " + item.id, tools: [submit], submitTool: submit });`;

const ARGUMENTS = ["batch", "task.mjs", "items.csv", "--out", "out", "--tier", "batch"];

test("after SIGKILL during the create call, the same command collects the job", async () => {
  const cwd = createTempDirectory({ "task.mjs": TASK, "items.csv": "id\na\nb\n" });
  async function onBatch() {
    firstCommand.child.kill("SIGKILL");
    await firstCommand.ended;
  }
  const server = await startTestServer(echoPrompt, { onBatch });
  const options = { cwd, env: { ...server.env, MODEL: "anthropic/claude-sonnet-5" } };
  const firstCommand = startCli(ARGUMENTS, options);
  expect(await firstCommand.ended).toMatchObject({ signal: "SIGKILL" });

  expect(await runCli(ARGUMENTS, options)).toMatchObject({ code: 0 });
  expect(readResults(join(cwd, "out")).map(({ submitted }) => submitted.echo)).toEqual(["About a", "About b"]);
  expect([server.batches.length, server.requests.length]).toEqual([1, 2]);
});
