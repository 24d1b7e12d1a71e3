import { ConfigurationError } from "./errors.ts";

/** Runs `load`, which imports optional peers. A missing one becomes an error with the command that installs `packages`. */
export async function importPeer<T>(feature: string, packages: readonly string[], load: () => Promise<T>): Promise<T> {
  try {
    return await load();
  } catch (error) {
    const code = (error as { code?: unknown } | undefined)?.code;
    if (code !== "ERR_MODULE_NOT_FOUND" && code !== "MODULE_NOT_FOUND") throw error;
    throw new ConfigurationError(
      `${feature} needs packages that are not installed. Run: ${formatInstallCommand(packages)}`,
      {
        cause: error,
      },
    );
  }
}

export function formatInstallCommand(packages: readonly string[]): string {
  return `npm install ${packages.join(" ")}`;
}
