import { execFileSync, execSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
const MODULES_DIRECTORY = join(ROOT, "bench/node_modules");

/** The peer libraries need Node 24. The official SDKs are devDependencies, so they are always installed. */
export const hasPeers = Number.parseInt(process.versions.node, 10) >= 24;

/** Builds the package, installs the peers if they are missing, and symlinks the package into bench/node_modules. */
export function prepareBenchmark() {
  const stdio = ["ignore", 2, 2];
  if (!existsSync(join(ROOT, "node_modules"))) execSync("npm ci", { cwd: ROOT, stdio });
  execFileSync(process.execPath, ["scripts/bundle.mjs"], { cwd: ROOT, stdio });
  if (hasPeers && !existsSync(join(MODULES_DIRECTORY, ".package-lock.json"))) {
    execSync("npm ci --ignore-scripts", { cwd: join(ROOT, "bench"), stdio });
  }
  mkdirSync(MODULES_DIRECTORY, { recursive: true });
  if (!existsSync(join(MODULES_DIRECTORY, "anyharness")))
    symlinkSync("../..", join(MODULES_DIRECTORY, "anyharness"), "junction");
}

export async function runInTempDirectory(callback) {
  const directory = mkdtempSync(join(tmpdir(), "anyharness-bench-"));
  try {
    return await callback(directory);
  } finally {
    rmSync(directory, { recursive: true, force: true });
  }
}

/** Writes a PEM file with a private key and a self-signed certificate for 127.0.0.1, and returns its path. */
export function createCertificate(directory) {
  const path = join(directory, "loopback.pem");
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=bench";
  const outputArgs = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", path, "-out", path];
  execFileSync("openssl", [...request.split(" "), ...outputArgs], { stdio: "pipe" });
  return path;
}
