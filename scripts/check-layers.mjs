// A directory of src/ imports only from itself and from the directories before it in this list.
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, relative, sep } from "node:path";

const LAYERS = [
  "core",
  "files",
  "http",
  "providers",
  "documents",
  "workspace",
  "tools",
  "journal",
  "agent",
  "run",
  "serving",
  "workflows",
  "batch",
  "report",
  "testing",
  "cli",
];
const RELATIVE_IMPORT = /(?:\bfrom|\bimport)\s*\(?\s*"(\.[^"]+)"/g;

const root = process.argv[2] ?? "src";
const getLayerIndex = (path) => LAYERS.indexOf(relative(root, path).split(sep)[0]);
const violations = [];

for (const name of readdirSync(root, { recursive: true })) {
  if (!name.endsWith(".ts") || name === "index.ts") continue;
  const file = join(root, name);
  if (getLayerIndex(file) < 0) violations.push(`${file} is in no layer`);
  for (const [, target] of readFileSync(file, "utf8").matchAll(RELATIVE_IMPORT)) {
    const layer = getLayerIndex(join(dirname(file), target));
    if (layer < 0 || layer > getLayerIndex(file)) violations.push(`${file} must not import ${target}`);
  }
}

console.log(violations.join("\n") || "Layers are in order.");
process.exitCode = violations.length ? 1 : 0;
