import { expect, test } from "vitest";
import { createCheckpointPath } from "../checkpoints/support.ts";
import { createSubmitReply } from "../conformance/suite.ts";
import { runInChildProcess } from "../providers/child.ts";
import { sendOkReply, startHttpServer } from "../providers/server.ts";
import { setUpFixture } from "./native-fixture.ts";

const toDataUrl = (code) => `data:text/javascript,${encodeURIComponent(code)}`;

/** Returns Node flags that make importing a package that matches `names` throw. */
function createImportBlockFlags(namePattern) {
  const hookSource = `export function resolve(name, context, next) {
    if (${namePattern}.test(name)) throw new Error("Loaded " + name);
    return next(name, context);
  }`;
  return [
    "--import",
    toDataUrl(`import { register } from "node:module"; register(${JSON.stringify(toDataUrl(hookSource))});`),
  ];
}

const RUN_PROGRAM = `
  lib.configureLogging({ level: "silent" });
  const submit = lib.tool({ name: "submit", description: "Submit.", input: { type: "object" }, run: () => "ok" });
  const run = (options) => lib.runAgent({ prompt: "Go.", tools: [submit], submitTool: submit, ...options })
    .then(({ submitted }) => printJson(submitted), ({ kind, message }) => printJson(kind ?? message));`;

test("importing the package and making one call loads no other package", async () => {
  const { url } = await startHttpServer(sendOkReply);
  const flags = createImportBlockFlags(/^(?!anyharness$|node:|\.|file:)/);
  expect(await runInChildProcess(url, "printJson(await getOutcome(llm().generate(HI)));", { flags })).toEqual(["ok"]);
});

test("no SDK is loaded for invalid options, a capability query or a finished checkpoint", async () => {
  const { server } = await setUpFixture([createSubmitReply("right")]);
  const checkpoint = JSON.stringify(createCheckpointPath());
  const code = `${RUN_PROGRAM}
    await run({ model: "groq/any", checkpoint: ${checkpoint} });
    for (const harness of ["openai", "claude"]) {
      lib.backendCapabilities({ harness });
      await run({ harness, checkpoint: ${checkpoint} });
      await run({ harness, maxTurns: 0 });
      await run({ harness });
    }`;
  const flags = createImportBlockFlags(/^@(openai|anthropic-ai|deepseek-ai)\//);
  const expectedPerHarness = [
    { answer: "right" },
    expect.stringContaining("maxTurns"),
    expect.stringContaining("Loaded @"),
  ];
  expect(await runInChildProcess("", code, { flags, env: server.env })).toEqual([
    { answer: "right" },
    ...expectedPerHarness,
    ...expectedPerHarness,
  ]);
});

test("an endpoint with no address fails without an outage wait", async () => {
  const { server } = await setUpFixture([createSubmitReply("right")]);
  const code = `${RUN_PROGRAM}
    const lookupError = Object.assign(new Error("getaddrinfo ENOTFOUND"), { code: "ENOTFOUND" });
    process.getBuiltinModule("node:dns").lookup = (_host, _options, callback) => process.nextTick(callback, lookupError);
    await run({ model: "ollama/any", limits: { maxBackoffMs: 5 } });`;
  const env = { OLLAMA_BASE_URL: server.url.replace("127.0.0.1", "localhost") };
  expect(await runInChildProcess("", code, { env })).toEqual(["connection"]);
});
