import { cpus, totalmem, type } from "node:os";
import { parseArgs } from "node:util";
import { createFeatureTable, features } from "./features/index.mjs";
import { hasPeers, prepareBenchmark } from "./lib/prepare.mjs";
import { contestants, createOverheadTable } from "./overhead/compare.mjs";
import { workloads } from "./overhead/workloads.mjs";

const availableContestants = hasPeers ? Object.keys(contestants) : ["ours", "floor", "official"];
const workloadNames = [...Object.keys(workloads), ...Object.keys(features)];

const USAGE = `Usage: npm run bench -- [options] [workload…]

Workloads (default: all; "overhead" and "features" each stand for their line)
  overhead: ${Object.keys(workloads).join(" ")}
  features: ${Object.keys(features).join(" ")}

  --contestants A,B  of ${availableContestants.join(", ")} (default: all)
  --rounds N         default 5
  --scale X          multiplies the sizes of the overhead workloads (default 1)
  --seed N           of the first round: decides sizes, chunking, scripts of text and tool schemas (default 0)`;

function exitWithUsage(message) {
  console.error(`${message}\n\n${USAGE}`);
  process.exit(2);
}

function readArguments() {
  const createStringOption = (defaultValue) => ({ type: "string", default: defaultValue });
  const options = {
    contestants: createStringOption(availableContestants.join()),
    rounds: createStringOption("5"),
    scale: createStringOption("1"),
    seed: createStringOption("0"),
  };
  try {
    return parseArgs({ options: { ...options, help: { type: "boolean" } }, allowPositionals: true });
  } catch (error) {
    exitWithUsage(error.message);
  }
}

const { values, positionals } = readArguments();
if (values.help) {
  console.log(USAGE);
  process.exit();
}

const groups = { overhead: Object.keys(workloads), features: Object.keys(features) };
const selectedWorkloads = positionals.length > 0 ? positionals.flatMap((name) => groups[name] ?? name) : workloadNames;
const names = values.contestants.split(",");
const [rounds, scale, seed] = [values.rounds, values.scale, values.seed].map(Number);
for (const name of selectedWorkloads)
  if (!workloadNames.includes(name)) exitWithUsage(`workload must be one of those listed below, received ${name}`);
for (const name of names)
  if (!availableContestants.includes(name))
    exitWithUsage(`--contestants must be among those listed below, received ${name}`);
if (!Number.isInteger(rounds) || rounds < 1)
  exitWithUsage(`--rounds must be a positive integer, received ${values.rounds}`);
if (!Number.isInteger(seed) || seed < 0)
  exitWithUsage(`--seed must be a non-negative integer, received ${values.seed}`);
if (!(scale > 0)) exitWithUsage(`--scale must be a positive number, received ${values.scale}`);

if (!hasPeers) console.error("The other peers need Node 24, so this run compares with the official SDKs only.");
prepareBenchmark();
console.log(
  `Node ${process.versions.node}, ${type()}, ${cpus().length} cores of ${cpus()[0].model}, ` +
    `${Math.round(totalmem() / 2 ** 30)} GiB. Rounds: ${rounds}, seed: ${seed}, scale: ${scale}.`,
);
for (const [group, createTable] of [
  [workloads, createOverheadTable],
  [features, createFeatureTable],
]) {
  const groupWorkloads = selectedWorkloads.filter((name) => name in group);
  if (groupWorkloads.length > 0) console.log(`\n${await createTable(groupWorkloads, { names, rounds, scale, seed })}`);
}
