import { ConfigurationError } from "../core/errors.ts";
import type { SandboxOptions } from "../workspace/sandbox/sandbox.ts";

export type SandboxFlags = { network?: boolean; mount?: string[]; mountWritable?: string[]; env?: string[] };

export function toSandboxOptions({ network, mount = [], mountWritable = [], env = [] }: SandboxFlags): SandboxOptions {
  const mounts = [...mount, ...mountWritable.map((path) => ({ path, writable: true }))];
  return { network, mounts, env: Object.fromEntries(env.map(parseVariable)) };
}

/** `NAME=VALUE`, or `NAME` for the host's value. */
function parseVariable(text: string): [name: string, value: string] {
  const [name = "", ...valueParts] = text.split("=");
  const value = valueParts.length > 0 ? valueParts.join("=") : process.env[name];
  if (value === undefined)
    throw new ConfigurationError(
      `--env ${name} names a variable that is not set. Export it, or give --env ${name}=VALUE.`,
    );
  return [name, value];
}
