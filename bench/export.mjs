// Measures `export` and `compare` on a generated batch. Usage: node bench/export.mjs [row count]
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { formatNumber, formatTable } from "./lib/markdown.mjs";

const CLI = fileURLToPath(new URL("../dist/cli.js", import.meta.url));
const RESOURCE_USAGE_SCRIPT = `data:text/javascript,process.on("exit", () => console.error(JSON.stringify(process.resourceUsage())))`;
const MAX_EXPORT_SECONDS = 10;
const rowCount = Number(process.argv[2] ?? 100_000);

const writeJsonLines = (path, values) =>
  writeFileSync(path, values.map((value) => `${JSON.stringify(value)}\n`).join(""));

function createResult(index) {
  const submitted = {
    number: String(index).padStart(8, "0"),
    vendor: { name: `Vendor ${index % 997} & Sons`, country: "DE" },
    date: "2026-03-31",
    total: index * 1.25,
    paid: index % 2 === 0,
    evidence: `Total due: ${index * 1.25} EUR, payable within 30 days`,
    lines: [{ sku: `SKU-${index}`, quantity: 2 }],
  };
  const usage = { promptTokens: 2000, completionTokens: 100, totalTokens: 2100, cachedTokens: 0, cacheWriteTokens: 0 };
  const effectiveConfig = { harness: "native", model: "vendor/model" };
  return {
    id: `invoice-${index}.pdf`,
    index,
    status: "ok",
    submitted,
    effectiveConfig,
    turns: 1,
    usage,
    costUsd: 0.007,
  };
}

/** Writes the files of a finished batch, except its checkpoints, which these commands do not read. */
function writeBatch(out, results) {
  mkdirSync(join(out, "shards"), { recursive: true });
  writeJsonLines(join(out, "batch.json"), [{ type: "anyharness-batch", version: 2 }]);
  writeJsonLines(join(out, "results.jsonl"), results);
  const inputs = results.map(({ id, index }) => ({ id, index, content: id, item: { id, path: `invoices/${id}` } }));
  writeJsonLines(join(out, "shards", "inputs.jsonl"), inputs);
  const records = results.flatMap((result) => [
    { id: result.id, content: result.id, at: 1 },
    { id: result.id, content: result.id, at: 2, result },
  ]);
  writeJsonLines(join(out, "shards", "0-of-1.jsonl"), records);
}

function measureCommand(cwd, args) {
  const startedAtMs = performance.now();
  const { status, stdout, stderr } = spawnSync(process.execPath, ["--import", RESOURCE_USAGE_SCRIPT, CLI, ...args], {
    cwd,
    encoding: "utf8",
  });
  const seconds = (performance.now() - startedAtMs) / 1000;
  assert.equal(status, 0, stderr);
  const { userCPUTime, systemCPUTime, maxRSS } = JSON.parse(stderr.trimEnd().split("\n").at(-1));
  const cells = [
    formatNumber(seconds, 1),
    formatNumber((userCPUTime + systemCPUTime) / 1e6, 1),
    formatNumber(maxRSS / 1024),
  ];
  return { seconds, output: stdout + stderr, cells: [args.join(" "), ...cells] };
}

const directory = mkdtempSync(join(tmpdir(), "anyharness-bench-"));
try {
  writeBatch(
    join(directory, "out"),
    Array.from({ length: rowCount }, (_, index) => createResult(index)),
  );
  const exportMeasurements = ["table.csv", "table.xlsx", "table.jsonl"].map((name) => {
    const measurement = measureCommand(directory, ["export", "out", "-o", name]);
    assert.match(measurement.output, new RegExp(`Wrote ${rowCount} rows`));
    measurement.cells.push(formatNumber(statSync(join(directory, name)).size / 2 ** 20, 1));
    return measurement;
  });
  const comparison = measureCommand(directory, ["compare", "out", "--expected", "table.csv"]);
  assert.match(comparison.output, new RegExp(`${rowCount} of ${rowCount}`));

  const rows = [...exportMeasurements.map(({ cells }) => cells), [...comparison.cells, ""]];
  console.log(formatTable([`${formatNumber(rowCount)} rows`, "Seconds", "CPU seconds", "Peak MiB", "File MiB"], rows));
  if (exportMeasurements.some(({ seconds }) => seconds > MAX_EXPORT_SECONDS)) {
    console.error(`An export took over ${MAX_EXPORT_SECONDS} s.`);
    process.exitCode = 1;
  }
} finally {
  rmSync(directory, { recursive: true, force: true });
}
