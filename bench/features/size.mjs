import { execSync } from "node:child_process";
import { lstatSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { formatNumber } from "../lib/markdown.mjs";
import { ROOT, runInTempDirectory } from "../lib/prepare.mjs";

export const measureInstallSize = () =>
  runInTempDirectory((cwd) => {
    writeFileSync(join(cwd, "package.json"), "{}");
    execSync(`npm pack "${ROOT}"`, { cwd, stdio: "pipe" });
    const tarball = readdirSync(cwd).find((name) => name.endsWith(".tgz"));
    execSync(`npm install --no-audit ./${tarball}`, { cwd, stdio: "pipe" });

    const modules = join(cwd, "node_modules");
    const files = readdirSync(modules, { recursive: true }).map((name) => lstatSync(join(modules, name)));
    const sumMegabytes = (getSize) => files.reduce((sum, file) => sum + getSize(file), 0) / 1e6;
    const [contentMb, diskMb] = [
      sumMegabytes((file) => (file.isFile() ? file.size : 0)),
      sumMegabytes((file) => file.blocks * 512),
    ];
    const packageCount = Object.keys(JSON.parse(readFileSync(join(modules, ".package-lock.json"))).packages).length;
    return [
      {
        title: "Installed from its tarball, without optional peers",
        measured: `${formatNumber(contentMb, 1)} MB in ${packageCount} packages (${formatNumber(diskMb, 1)} MB of disk blocks)`,
        target: "15 MB",
        isMet: Math.max(contentMb, diskMb) < 15,
      },
    ];
  });
