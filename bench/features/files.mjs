import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { closeSync, mkdirSync, openSync, writeFileSync, writeSync } from "node:fs";
import { join } from "node:path";
import { generateText } from "../lib/data.mjs";
import { formatNumber, formatRatio } from "../lib/markdown.mjs";
import { computeMedian, computeMedianCost, computeMedianRatio, measureCost } from "../lib/measure.mjs";
import { runInTempDirectory } from "../lib/prepare.mjs";
import { runInChildProcess } from "../lib/processes.mjs";

/** Returns a function that calls the built-in tool `name` and resolves to its text. */
async function createToolCaller(cwd, name) {
  const { builtinTools } = await import("anyharness");
  const { callTool } = await import("anyharness/testing");
  const [builtinTool] = builtinTools({ cwd, allowed: [name] });
  return async (input) => (await callTool(builtinTool, input)).content;
}

const OFFSETS = [0, 2.5e9, 5e9 - 10_000];
const generatePage = (seed, offset) => generateText(seed, 10_000, offset);

export const measureRead = ({ seed }) =>
  runInTempDirectory(async (cwd) => {
    // A sparse file, with text only where it is read.
    const fd = openSync(join(cwd, "large.txt"), "w");
    for (const offset of OFFSETS) writeSync(fd, generatePage(seed, offset), offset);
    closeSync(fd);
    const ms = await runInChildProcess(import.meta.url, "readPages", { cwd, seed });
    return [
      {
        title: "`Read` of the first, middle and last page of a 5 GB file",
        measured: `${ms.map((durationMs) => formatNumber(durationMs, 2)).join(", ")} ms`,
        target: "the same",
        isMet: Math.max(...ms) < 1.25 * Math.min(...ms),
      },
    ];
  });

export async function readPages({ cwd, seed }) {
  const callRead = await createToolCaller(cwd, "read");
  const costs = OFFSETS.map(() => []);
  for (let round = 0; round < 300; round++) {
    for (const [index, offset] of OFFSETS.entries()) {
      const { value, cost } = await measureCost(() => callRead({ file_path: "large.txt", byte_offset: offset }));
      assert(value.startsWith(generatePage(seed, offset).slice(0, 2000)));
      costs[index].push(cost.wallMs);
    }
  }
  return costs.map(computeMedian);
}

/** Each pattern matches only `MATCHING_LINE`. */
const SEARCHES = [
  { pattern: "licen[cs]e" },
  { pattern: "(TODO|FIXME): [a-z]+" },
  { pattern: "[0-9]{4}-[0-9]{2}-[0-9]{2}" },
  { pattern: "Check The Licence", "-i": true },
];
const MATCHING_LINE = "TODO: check the licence by 2027-01-31";

/** 500 files of 1 MB in 20 directories. They cover every non-ASCII ratio, and one in five contains `MATCHING_LINE`. */
export function writeCorpus({ cwd, seed }) {
  const bodies = Array.from({ length: 25 }, (_, index) => generateText(seed + index, 1e6));
  for (let index = 0; index < 500; index++) {
    const directory = join(cwd, `part-${index % 20}`);
    mkdirSync(directory, { recursive: true });
    writeFileSync(join(directory, `${index}.txt`), `${bodies[index % 25]}\n${index % 25 < 5 ? MATCHING_LINE : ""}\n`);
  }
}

export async function measureSearch({ cwd, input }) {
  const callGrep = await createToolCaller(cwd, "grep");
  const { value, cost } = await measureCost(() => callGrep(input));
  return { ...cost, output: value };
}

export const measureGrep = ({ rounds, seed }) =>
  runInTempDirectory(async (cwd) => {
    await runInChildProcess(import.meta.url, "writeCorpus", { cwd, seed });
    const getSortedLines = (output) => output.trim().split("\n").sort();
    const rows = [];
    for (const input of SEARCHES) {
      const args = [input["-i"] ? "-rnEi" : "-rnE", input.pattern];
      const env = { PATH: process.env.PATH, LC_ALL: "C.UTF-8" };
      const [ourSamples, gnuSamples] = [[], []];
      for (let round = 0; round < rounds; round++) {
        const { value, cost } = await measureCost(() => execFileSync("grep", args, { cwd, env, encoding: "utf8" }));
        gnuSamples.push(cost);
        ourSamples.push(await runInChildProcess(import.meta.url, "measureSearch", { cwd, input }));
        assert.deepEqual(getSortedLines(ourSamples.at(-1).output), getSortedLines(value));
      }
      const [timeRatio, peakMb] = [
        computeMedianRatio(ourSamples, gnuSamples, "wallMs"),
        computeMedianCost(ourSamples, "peakMb"),
      ];
      rows.push({
        title: `\`Grep\` of 500 MB for \`${input.pattern.replaceAll("|", "\\|")}\`${input["-i"] ? " with `-i`" : ""}`,
        measured: `${formatNumber(computeMedianCost(ourSamples, "wallMs"))} ms, ${formatRatio(timeRatio)} \`grep -rnE\`, in ${formatNumber(peakMb)} MB`,
        target: "3× in 200 MB",
        isMet: timeRatio <= 3 && peakMb <= 200,
      });
    }
    return rows;
  });
