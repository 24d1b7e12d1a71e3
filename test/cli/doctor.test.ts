import { expect, test } from "vitest";
import { installCli } from "../package/project.ts";
import { startTestServer } from "../testing/serve.ts";
import { runCli } from "./cli.ts";

const cliPath = installCli();
const claudeCliPath = installCli([
  "@anthropic-ai/claude-agent-sdk",
  "@modelcontextprotocol/sdk",
  "zod",
  "@smithy/signature-v4",
  "@aws-sdk/credential-provider-node",
  "@aws-sdk/credential-provider-ini",
]);

test("lists the keys and candidates, sends no request and prints no key", async () => {
  const server = await startTestServer([]);
  const pool = "claude:opus,openai:openai/a,deepseek:deepseek/b,native:groq/c";
  const env = { ...server.env, AGENT_MODEL_POOL: pool, GROQ_BASE_URL: `${server.url}/secret?token=secret` };
  const { code, stdout, stderr } = await runCli(["doctor"], { env });
  expect([code, stderr]).toEqual([0, ""]);
  for (const harness of ["openai", "claude", "deepseek"]) expect(stdout).toMatch(new RegExp(`✓ ${harness} +installed`));
  for (const name of pool.split(",")) expect(stdout).toContain(`✓ ${name}  at ${server.url}\n`);
  expect(stdout).toContain("GROQ_API_KEY is set");
  expect(stdout).toContain("\nReady.");
  expect(stdout).not.toMatch(/dummy-key|secret/);
  expect([...server.requests, ...server.errors]).toEqual([]);
});

test.each([
  [{ MISTRAL_API_KEY: "k" }, /--model is not set.*needs ARK_API_KEY.*"mistral\/[\w-]+" \(MISTRAL_API_KEY is set\)/],
  [{ MODEL: "bedrock/claude-sonnet-5" }, /Set AWS_REGION/],
  [{ MODEL: "azure/prod" }, /Set AZURE_OPENAI_ENDPOINT/],
  [{ HARNESS: "codex" }, /HARNESS must be one of/],
  [{ MODEL: "ollama/a", AGENT_WALL_MIN: "soon" }, /AGENT_WALL_MIN must be a number/],
])("with %j it prints the required fix", async (env, expectedHint) => {
  const { stdout } = await runCli(["doctor"], { env, cliPath });
  expect(stdout).toMatch(expectedHint);
  expect(stdout).toContain("Not ready.");
});

test.each([
  [{ CLAUDE_CODE_OAUTH_TOKEN: "dummy-token" }, ["CLAUDE_CODE_OAUTH_TOKEN"]],
  [
    { CLAUDE_CODE_USE_BEDROCK: "1", CLAUDE_CODE_USE_VERTEX: "true", AWS_REGION: "eu-west-1" },
    ["CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX"],
  ],
  [{ CLAUDE_CODE_USE_BEDROCK: "0", CLAUDE_CODE_OAUTH_TOKEN: " " }, []],
])("with %j it lists Claude Code's authentication variables", async (env, expectedVariables) => {
  const { stdout } = await runCli(["doctor"], { env: { ...env, HARNESS: "claude" }, cliPath: claudeCliPath });
  expect([...stdout.matchAll(/✓ claude +(\w+) is set/g)].map(([, name]) => name)).toEqual(expectedVariables);
  expect(stdout).toContain(expectedVariables.length > 0 ? "\nReady." : "\nNot ready.");
  expect(stdout).not.toContain("dummy");
});

test("without the optional packages, doctor prints their install commands, and the native demo runs", async () => {
  const [doctor, nativeDemo, openaiDemo] = await Promise.all(
    [["doctor"], ["demo"], ["demo", "--harness", "openai"]].map((args) => runCli(args, { cliPath })),
  );
  expect(doctor.stdout).toMatch(/✗ openai .*npm install .*@openai\/agents/);
  expect(doctor.stdout).toMatch(/✗ claude .*npm install .*@anthropic-ai\/claude-agent-sdk/);
  expect(doctor.stdout).toMatch(/✗ deepseek .*npm install .*@deepseek-ai\/dsh-agent/);
  expect(nativeDemo.code).toBe(0);
  expect(openaiDemo).toMatchObject({ code: 2, stderr: expect.stringMatching(/^.*npm install.*\n$/) });
});
