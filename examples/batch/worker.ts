// A Temporal worker of your own. Run: npx jiti examples/batch/worker.ts localhost:7233
import { fileURLToPath } from "node:url";
import { NativeConnection, Worker } from "@temporalio/worker";
import { createActivities } from "anyharness/temporal";
import triage from "./task.ts";

const worker = await Worker.create({
  connection: await NativeConnection.connect({ address: process.argv[2] }),
  taskQueue: "triage",
  workflowsPath: fileURLToPath(new URL("workflows.ts", import.meta.url)),
  activities: createActivities(triage),
});
await worker.run();
