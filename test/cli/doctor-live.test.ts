import { expect, test } from "vitest";
import { installCli } from "../package/project.ts";
import { startTestServer } from "../testing/serve.ts";
import { runCli } from "./cli.ts";

const cliPath = installCli();
const SUBMIT_REPLY = { toolCalls: [{ name: "submit_answer", arguments: { ok: true } }] };

test("sends one tool-calling request to each candidate, through its harness", async () => {
  const { env, requests, errors } = await startTestServer(() => SUBMIT_REPLY);
  const candidates = ["claude:claude-sonnet-5", "openai:openai/a", "deepseek:deepseek/b", "native:groq/c"];
  const { code, stdout, stderr } = await runCli(["doctor", "--live"], {
    env: { ...env, AGENT_MODEL_POOL: candidates.join(",") },
  });
  expect([code, stderr, errors]).toEqual([0, "", []]);
  for (const name of candidates) expect(stdout).toMatch(new RegExp(`✓ ${name} .*called the tool`));
  expect(requests.map(({ model }) => model)).toEqual(["claude-sonnet-5", "a", "b", "c"]);
  expect(stdout).not.toContain("dummy-key");
});

test("reports the cause for each failing candidate without a retry, and exits 1", async () => {
  const replies = {
    auth: { fault: "auth" },
    unknown: { fault: "unknown_model" },
    quota: { fault: "quota" },
    limited: { fault: "rate_limit" },
    down: { fault: "server" },
    text: "OK",
    good: SUBMIT_REPLY,
  };
  const { env, requests } = await startTestServer(({ model }) => replies[model]);
  const models = Object.keys(replies);
  const pool = [...models.map((model) => `native:groq/${model}`), "native:xai/keyless"].join(",");
  const { code, stdout } = await runCli(["doctor", "--live"], {
    env: { ...env, AGENT_MODEL_POOL: pool, XAI_API_KEY: "" },
    cliPath,
  });
  expect([code, requests.map(({ model }) => model)]).toEqual([1, models]);
  expect(stdout).toMatch(/✗ native:groq\/auth .*401.*GROQ_API_KEY/);
  expect(stdout).toMatch(/✗ native:groq\/unknown .*404.*model id/);
  expect(stdout).toMatch(/✗ native:groq\/quota .*add credit/);
  expect(stdout).toMatch(/✗ native:groq\/limited .*429/);
  expect(stdout).toMatch(/✗ native:groq\/down .*500/);
  expect(stdout).toMatch(/✗ native:groq\/text .*no valid tool call/);
  expect(stdout).toMatch(/✓ native:groq\/good/);
  expect(stdout).toMatch(/✗ native:xai\/keyless .*Set XAI_API_KEY/);
  expect(stdout).toContain("1 of 8 candidates");
});

test("--model overrides the pool variable", async () => {
  const { env, requests } = await startTestServer(() => SUBMIT_REPLY);
  const { code } = await runCli(["doctor", "--live", "--model", "mistral/b"], {
    env: { ...env, AGENT_MODEL_POOL: "native:groq/a" },
    cliPath,
  });
  expect([code, requests.map(({ model }) => model)]).toEqual([0, ["b"]]);
});
