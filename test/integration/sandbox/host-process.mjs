// A run for a test to kill. The first argument is JSON with the options of runAgent.
import { configureLogging, runAgent } from "anyharness";

configureLogging({ level: "silent" });
await runAgent(JSON.parse(process.argv[2]));
