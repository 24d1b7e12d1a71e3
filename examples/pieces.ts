// Tests pieces/label-wells.ts offline: after an auth error and the turn limit, a second call labels no well twice.
// Run: npx jiti examples/pieces.ts
import assert from "node:assert/strict";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { type Reply, type ServerRequest, startModelServer } from "anyharness/testing";
import { labelWells } from "./pieces/label-wells.ts";

const createCallReply = (name: string, args: object): Reply => ({ toolCalls: [{ name, arguments: args }] });

/** The scripted models. A reply depends only on the request, so lost progress would cause extra turns. */
function createModelReply({ vendor, messages }: ServerRequest): Reply {
  const transcript = JSON.stringify(messages);
  const rows = [...transcript.matchAll(/\\n([A-H]\d),(\d+),[\d,]*,(\d+)/g)];
  const nextWell = [...transcript.matchAll(/Still to label: (\w+)/g)].at(-1)?.[1];
  if (vendor === "anthropic" && /Still to label: (A3|B|none)/.test(transcript)) return { fault: "auth" };
  if (nextWell === "none") return createCallReply("finish", {});
  const [, well, firstReading, lastReading] = rows.find((row) => row[1] === (nextWell ?? row[1])) ?? [];
  if (!well) return createCallReply("Read", { file_path: "readings.csv" });
  if (!transcript.includes(`plots/${well}.png`)) return createCallReply("Read", { file_path: `plots/${well}.png` });
  return createCallReply("submit_well", {
    well,
    growth: Number(lastReading) > 3 * Number(firstReading),
    evidence: `From ${firstReading} to ${lastReading}.`,
  });
}

const wellsDirectory = fileURLToPath(new URL("pieces/wells", import.meta.url));
const tempDirectory = mkdtempSync(join(tmpdir(), "wells-"));
const server = await startModelServer(createModelReply);
try {
  const options = { checkpoint: join(tempDirectory, "run.jsonl"), env: server.env };
  await assert.rejects(labelWells(wellsDirectory, { ...options, maxTurns: 9 }), { reason: "maxTurns" });
  const { submitted, turns } = await labelWells(wellsDirectory, options);

  const wellsWithGrowth = submitted.filter(({ growth }) => growth).map(({ well }) => well);
  assert.deepEqual(wellsWithGrowth, ["A1", "A3"]);
  assert.equal(server.requests.length, turns);
  console.log(`Growth in ${wellsWithGrowth.join(" and ")}, of ${submitted.length} wells, after ${turns} turns.`);
} finally {
  await server.close();
  rmSync(tempDirectory, { recursive: true });
}
