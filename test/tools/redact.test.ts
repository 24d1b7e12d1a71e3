import { Agent, tool } from "anyharness";
import { ScriptedLLM } from "anyharness/testing";
import { expect, onTestFinished, test, vi } from "vitest";
import { redactSecrets } from "../../src/core/redact.ts";

test.each([
  "postgres://app:VALUE@db:5432/main",
  "mongodb+srv://:VALUE@db/main",
  "https://api.test/v1?next=https://other.test?api_key=VALUE&page=2",
  "https://api.test/blob?sig=VALUE",
  "Authorization: Bearer VALUE",
  "proxy-authorization: Basic VALUE\nHost: a",
  "x-api-key: VALUE",
  "Command failed: mysql --password VALUE --host db",
  "--db-password=VALUE",
  "Command failed: curl -u admin:VALUE https://api.test",
  "Command failed: mysql -uroot -pVALUE main",
  "PGPASSWORD=VALUE psql",
  "Server=db;Pwd=VALUE;Database=main",
  "aws_secret_access_key = VALUE",
  '{"clientSecret": "VALUE", "user": "a"}',
  '"{\\"token\\":\\"VALUE\\"}"',
  "{ password: 'VALUE' }",
  "-----BEGIN RSA PRIVATE KEY-----VALUE-----END RSA PRIVATE KEY-----",
])("redacts the credential in %j, idempotently", (template) => {
  const expected = template.replace("VALUE", "[redacted]");
  expect(redactSecrets(template.replace("VALUE", "hunter2abc"))).toBe(expected);
  expect(redactSecrets(expected)).toBe(expected);
});

test.each(["p@ss", "p/ss+=", "p:ss"])("redacts the unescaped URL password %j", (password) => {
  expect(redactSecrets(`amqp://app:${password}@queue/main`)).toBe("amqp://app:[redacted]@queue/main");
});

test.each([
  "- password: This field is required.",
  "- token: must be string\n- authorization: Invalid input: expected string",
  '{"password":["Required"]}',
  "Unexpected token '}' at 12",
  "error: option --password is required",
  "max_tokens=4096 page_token=abc123",
  "https://registry.test:8443/@scope/name",
  "mkdir -p build && ssh -p2222 host && sort -u a.txt",
  "ssh://git@host/repository",
  "if (token === other) throw",
])("leaves %j unchanged", (text) => {
  expect(redactSecrets(text)).toBe(text);
});

test("redacts data by field name and by flag, and known secrets in any encoding", () => {
  const data = { user: "a", login: { apiKey: 7, hasPassword: true }, args: ["--token", "abc", "a%2Fb%20secret"] };
  expect(redactSecrets(data, ["a/b secret"])).toEqual({
    user: "a",
    login: { apiKey: "[redacted]", hasPassword: true },
    args: ["--token", "[redacted]", "[redacted]"],
  });
});

test("an error result omits the value of any credential variable, but not a path or a word", async () => {
  const env = {
    BILLING_KEY: "9f8e7d6c5b",
    DB_PASSWORD: "Tr0ub4dor&3",
    CREDENTIALS: "/etc/app.json",
    SORT_KEY: "created_at",
  };
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());
  const run = () => Promise.reject(new Error(`Refused ${Object.values(env).join(" ")}`));
  const tools = [tool({ name: "charge", description: "Charge.", input: { type: "object" }, run })];
  const llm = new ScriptedLLM([{ toolCalls: [{ name: "charge", arguments: {} }] }, "Done."]);
  const { messages } = await new Agent(llm, { tools }).run("Go.");
  expect(messages[2].content).toBe("Refused [redacted] [redacted] /etc/app.json created_at");
});
