import { ConfigurationError } from "../../core/errors.ts";
import { isRecord } from "../../core/json.ts";
import { checkKeys, checkValue } from "../../core/options.ts";
import type {
  ResolvedSandboxOptions,
  Sandbox,
  SandboxBackend,
  SandboxLayout,
  SandboxMount,
  SandboxOptions,
} from "./sandbox.ts";

/** Validates the option `sandbox`. The default back end loads with the first command. */
export function resolveSandbox(option: Sandbox | SandboxOptions = {}): SandboxBackend {
  checkValue("sandbox", option, "a Sandbox or { network, mounts, env }", isRecord(option as unknown));
  if ("runCommand" in option) return option;

  checkKeys("sandbox", option, ["network", "mounts", "env"]);
  const { network = false, mounts = [], env = {} } = option;
  checkValue("sandbox.network", network, "a boolean", typeof network === "boolean");
  checkValue("sandbox.mounts", mounts, "a list of paths", Array.isArray(mounts));
  checkValue("sandbox.env", typeof env, "an object", isRecord(env));
  for (const [name, value] of Object.entries(env)) {
    checkValue("A name in sandbox.env", name, 'non-empty, without "=" or NUL', /^[^=\0]+$/.test(name));
    const isValidValue = typeof value === "string" && !value.includes("\0");
    checkValue(`sandbox.env.${name}`, typeof value, "a string without NUL", isValidValue);
  }
  const options: ResolvedSandboxOptions = { network, env, mounts: mounts.map(resolveMount) };
  const prepareSandbox = async (layout: SandboxLayout) =>
    (await import("./bubblewrap.ts")).startBubblewrap(layout, options);
  return {
    prepareSandbox,
    async runCommand(command) {
      using sandbox = await prepareSandbox(command);
      return await sandbox.runCommand(command);
    },
  };
}

function resolveMount(mount: SandboxMount): ResolvedSandboxOptions["mounts"][number] {
  const { path, writable = false } = typeof mount === "string" ? { path: mount } : (mount ?? {});
  const pathExists = typeof path === "string" && process.getBuiltinModule("node:fs").existsSync(path);
  if (!pathExists) {
    const message = `A path in sandbox.mounts must be an existing file or directory, received ${JSON.stringify(path)}`;
    throw new ConfigurationError(message, { option: "mounts" });
  }
  checkValue("writable in sandbox.mounts", writable, "a boolean", typeof writable === "boolean");
  return { path: process.getBuiltinModule("node:path").resolve(path), writable };
}
