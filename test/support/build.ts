import { execFileSync } from "node:child_process";

export default function bundleForChildProcesses() {
  execFileSync(process.execPath, ["scripts/bundle.mjs"], { stdio: "inherit" });
}
