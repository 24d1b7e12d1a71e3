// The feature table. A feature is a function from the settings to rows of { title, measured, target, isMet }.
import { formatTable } from "../lib/markdown.mjs";
import { measureCheckpoints, measureJournalSize, measureResume } from "./checkpoints.mjs";
import { measureCli } from "./cli.mjs";
import { measureGrep, measureRead } from "./files.mjs";
import { measureBackPressure, measureGrowth, measureHeap } from "./growth.mjs";
import { measureHarnesses } from "./harnesses.mjs";
import { measureInstallSize } from "./size.mjs";
import { measureWrappers } from "./wrappers.mjs";

export const features = {
  checkpoint: measureCheckpoints,
  resume: measureResume,
  journal: measureJournalSize,
  cli: measureCli,
  harnesses: measureHarnesses,
  wrappers: measureWrappers,
  read: measureRead,
  grep: measureGrep,
  growth: measureGrowth,
  "back-pressure": measureBackPressure,
  heap: measureHeap,
  size: measureInstallSize,
};

export async function createFeatureTable(selectedFeatures, settings) {
  const rows = [];
  for (const name of selectedFeatures) {
    console.error(name);
    for (const { title, measured, target, isMet } of await features[name](settings)) {
      rows.push([title, measured, target ? `${target}, ${isMet ? "met" : "missed"}` : "–"]);
    }
  }
  return formatTable(["What", "Measured", "Target"], rows);
}
