import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createLazyWorkspace } from "../tools/builtin/builtin-tools.ts";

/** Runs one command in the default sandbox, and throws the error that a run with --write would get. */
export async function probeSandbox(): Promise<string> {
  const cwd = mkdtempSync(join(tmpdir(), "anyharness-doctor-"));
  try {
    const workspace = await createLazyWorkspace({ cwd, write: true })?.load();
    await workspace?.checkSandbox(new AbortController().signal);
    return "works";
  } finally {
    rmSync(cwd, { recursive: true, force: true });
  }
}
