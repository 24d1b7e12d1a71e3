// Measures extraction from many small PDFs and from one large PDF. Usage: node bench/documents.mjs [file count]
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { buildSync } from "esbuild";
import { formatNumber } from "./lib/markdown.mjs";
import { ROOT, runInTempDirectory } from "./lib/prepare.mjs";

execFileSync(process.execPath, ["scripts/bundle.mjs"], { cwd: ROOT, stdio: "inherit" });
const { startModelServer } = await import("../dist/testing.js");
const { configureLogging, runAgent } = await import("../dist/index.js");

const FILE_COUNT = Number(process.argv[2] ?? 10_000);
const MAX_PEAK_MB = 500;
const INTERVAL_COUNT = 5;
const PAGE_COUNT = 1000;
const READ_COUNT = 50;
const MODEL = "anthropic/claude-sonnet-5";
const SCHEMA = { type: "object", properties: { title: { type: "string", "x-quote": true } }, required: ["title"] };
const PEAK_MEMORY_SCRIPT = 'process.on("exit",()=>console.log("peakKB="+process.resourceUsage().maxRSS))';

const createCall = (name, input) => ({ toolCalls: [{ name, arguments: input }] });

/** Each file is the LibreOffice sample with a comment of its own, so that none is served from the parser's cache. */
async function measureBatch(directory) {
  const sample = readFileSync(join(ROOT, "test/fixtures/documents/libreoffice.pdf"));
  mkdirSync(join(directory, "in"));
  for (let index = 0; index < FILE_COUNT; index++) {
    writeFileSync(join(directory, "in", `${index}.pdf`), Buffer.concat([sample, Buffer.from(`% ${index}\n`)]));
  }
  writeFileSync(join(directory, "extract.md"), "Quote the title.");
  writeFileSync(join(directory, "schema.json"), JSON.stringify(SCHEMA));

  const requestTimes = [];
  function createReply() {
    requestTimes.push(performance.now());
    return createCall("submit_answer", { title: "Invoice 00123" });
  }
  const server = await startModelServer(createReply, { record: false });
  async function runCommand() {
    const startedAtMs = performance.now();
    const nodeArguments = ["--import", `data:text/javascript,${PEAK_MEMORY_SCRIPT}`, join(ROOT, "dist/cli.js")];
    const flags = ["--prompt-file", "extract.md", "--schema", "schema.json", "--model", MODEL, "--out", "out"];
    const options = { cwd: directory, env: server.env, stdio: ["ignore", "pipe", "ignore"] };
    const child = spawn(process.execPath, [...nodeArguments, "batch", "in", ...flags, "--concurrency", "32"], options);
    const [chunks, [exitCode]] = await Promise.all([child.stdout.toArray(), once(child, "close")]);
    assert.equal(exitCode, 0);
    assert.equal(requestTimes.length, FILE_COUNT);
    const peakMB = /peakKB=(\d+)/.exec(chunks.join(""))[1] / 1024;
    assert.ok(peakMB <= MAX_PEAK_MB, `peak memory of ${peakMB} MB exceeds the maximum of ${MAX_PEAK_MB} MB`);
    return `${formatNumber((performance.now() - startedAtMs) / 1000)} s, peak memory ${formatNumber(peakMB)} MB`;
  }
  try {
    console.log(`${FILE_COUNT} one-page PDFs: ${await runCommand()}`);
    const intervalSize = Math.floor(FILE_COUNT / INTERVAL_COUNT);
    const rates = Array.from({ length: INTERVAL_COUNT }, (_, index) => {
      const times = requestTimes.slice(index * intervalSize, (index + 1) * intervalSize);
      return formatNumber((intervalSize * 1000) / (times.at(-1) - times[0]));
    });
    console.log(`Files per second, for each fifth: ${rates.join(", ")}`);
    console.log(`The same command again, with no request: ${await runCommand()}`);
  } finally {
    await server.close();
  }
}

/** The time to the first request is that of the one parse. A Read that parsed the file again would take as long. */
async function measureLargeDocument(directory) {
  const modulePath = join(directory, "samples.mjs");
  buildSync({ entryPoints: [join(ROOT, "src/cli/demo/extraction/samples.ts")], format: "esm", outfile: modulePath });
  const { createPdf } = await import(pathToFileURL(modulePath));
  const createPage = (page) => Array.from({ length: 40 }, (_, line) => `Clause ${page}.${line} of the sample contract`);
  const path = join(directory, "large.pdf");
  writeFileSync(path, createPdf(Array.from({ length: PAGE_COUNT }, (_, index) => createPage(index + 1))));

  const requestTimes = [];
  function createReply({ messages }) {
    const getPage = (requestCount) => (requestCount * PAGE_COUNT) / READ_COUNT;
    const requestCount = requestTimes.push(performance.now());
    if (requestCount > 1) assert.ok(messages.at(-1).content.includes(`Clause ${getPage(requestCount - 1)}.39`));
    if (requestCount > READ_COUNT) return createCall("submit_answer", { title: `Clause ${PAGE_COUNT}.39` });
    return createCall("Read", { file_path: "large.pdf", pages: String(getPage(requestCount)) });
  }
  const server = await startModelServer(createReply, { record: false });
  const startedAtMs = performance.now();
  const options = { prompt: "Quote the last clause.", attachments: [path], output: SCHEMA, maxTurns: 2 * READ_COUNT };
  const { quotes } = await runAgent({ ...options, model: "vllm/local", env: server.env }).finally(() => server.close());
  assert.equal(quotes[0].page, PAGE_COUNT);
  const parseMs = requestTimes[0] - startedAtMs;
  const readMs = (requestTimes.at(-1) - requestTimes[0]) / READ_COUNT;
  console.log(
    `A ${PAGE_COUNT}-page PDF: ${formatNumber(parseMs)} ms to the first request, then ${formatNumber(readMs)} ms for each of ${READ_COUNT} turns with a Read`,
  );
}

configureLogging({ level: "silent" });
await runInTempDirectory(measureLargeDocument);
await runInTempDirectory(measureBatch);
