// Runs one job with one client, and prints the bill as JSON. It is a process of its own because it replaces the clock.
import { installClock } from "./clock.mjs";
import { CLIENTS } from "./jobs.mjs";
import { startServer } from "./server.mjs";
import { Vendor } from "./vendor.mjs";
import { ANSWER } from "./workload.mjs";

const { job, clientName } = JSON.parse(process.argv[2]);
const { module, options } = CLIENTS[clientName];
const vendor = new Vendor(job);
const { url } = await startServer(job, vendor, installClock());
const { runJob } = await import(`./clients/${module}.mjs`);

let error;
try {
  const answers = await runJob(job, { ...options, url });
  const answerCount = answers.filter((answer) => answer.endsWith(ANSWER)).length;
  if (answerCount !== job.itemCount) error = `Expected ${job.itemCount} answers, received ${answerCount}`;
} catch (jobError) {
  error = String(jobError);
}
process.stdout.write(JSON.stringify({ bill: vendor.bill, replyCount: vendor.replyCount, error }), () => process.exit());
