// Runs the sum task with the JSON settings in argv[2], and prints its result or error as JSON.
import { runSumTask } from "./sum-task.mjs";

const outcome = await runSumTask(JSON.parse(process.argv[2])).catch(({ name, reason, message }) => ({
  name,
  reason,
  message,
}));
console.log(JSON.stringify(outcome));
