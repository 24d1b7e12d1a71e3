import { execFile } from "node:child_process";
import { promisify } from "node:util";

/**
 * Runs `code` in a child process, where `llm(options)` creates a provider for `url` and `printJson` outputs a value.
 * Resolves with the printed values, provided that the process exits without being killed.
 */
export async function runInChildProcess(url, code, { env = {}, flags = [] } = {}) {
  const prelude = `
    import * as lib from "anyharness";
    const llm = (options, spec = "openai/m") =>
      lib.createLLM(spec, { baseUrl: ${JSON.stringify(url)}, apiKey: "dummy-key", maxRetries: 0, ...options });
    const HI = [lib.Message.human("Hi")];
    const printJson = (value) => console.log(JSON.stringify(value));
    const getOutcome = (call) => call.then(({ content }) => content, (error) => ({ ...error, message: error.message }));`;
  const { stdout, stderr } = await promisify(execFile)(
    process.execPath,
    [...flags, "--input-type=module", "-e", prelude + code],
    { env, timeout: 50_000 },
  );
  if (stderr) throw new Error(stderr);
  return stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
}
