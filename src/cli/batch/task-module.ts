import { statSync } from "node:fs";
import { createRequire, register } from "node:module";
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { createJiti } from "jiti";
import type { BatchTask } from "../../batch/options.ts";
import { raceWithAbort } from "../../core/async.ts";
import { ConfigurationError, getErrorMessage, tryOrUndefined } from "../../core/errors.ts";
import { formatValue } from "../../core/options.ts";
import type { CheckVerdict } from "../../run/options.ts";
import type { AnyTool } from "../../tools/tool.ts";

const require = createRequire(import.meta.url);

// A task imports this copy of the package, regardless of what is installed beside it: a ModelPool or a
// ProviderError of another copy would not be recognised. jiti resolves TypeScript's imports, and Node all the others.
const PACKAGE_EXPORTS = Object.keys(require("anyharness/package.json").exports).map(
  (path) => `anyharness${path.slice(1)}`,
);
const RESOLVE_HOOK_SOURCE = `export const resolve = (name, context, next) =>
  next(name, ${JSON.stringify(PACKAGE_EXPORTS)}.includes(name) ? { ...context, parentURL: ${JSON.stringify(import.meta.url)} } : context);`;

export async function loadTask(file: string, signal: AbortSignal): Promise<BatchTask<unknown>> {
  const task = await importDefault(file, "task", signal);
  if (typeof task === "function") return task as BatchTask<unknown>;
  throw new ConfigurationError(
    `${file} must have a default export that is a function from an item to runAgent's options, received ${formatValue(task)}`,
  );
}

export async function loadTools(file: string, signal: AbortSignal): Promise<AnyTool[]> {
  const tools = await importDefault(file, "tools", signal);
  if (Array.isArray(tools)) return tools;
  throw new ConfigurationError(
    `${file} must have a default export that is an array of tools, received ${formatValue(tools)}`,
  );
}

/** `item` is undefined for a single run. */
export type Check = (answer: unknown, item: unknown) => CheckVerdict | Promise<CheckVerdict>;

export async function loadCheck(file: string, signal: AbortSignal): Promise<Check> {
  const check = await importDefault(file, "check", signal);
  if (typeof check === "function") return check as Check;
  throw new ConfigurationError(
    `${file} must have a default export that is a function of the answer, received ${formatValue(check)}`,
  );
}

/** `role` names the module in errors. */
async function importDefault(file: string, role: string, signal: AbortSignal): Promise<unknown> {
  if (!/\.[cm]?[jt]s$/i.test(file)) {
    throw new ConfigurationError(
      `The ${role} must be a .ts, .js or .mjs module, received ${file}${role === "task" ? ". The task comes before the items." : ""}`,
    );
  }
  if (!statSync(file, { throwIfNoEntry: false })?.isFile())
    throw new ConfigurationError(`There is no ${role} file ${file}. Check the path.`);
  // A resolve hook starts a thread and slows every later import, so it is registered only if needed.
  if (!isThisPackageResolvable(file)) register(`data:text/javascript,${encodeURIComponent(RESOLVE_HOOK_SOURCE)}`);
  const alias = Object.fromEntries(PACKAGE_EXPORTS.map((name) => [name, require.resolve(name)]));
  const jiti = createJiti(pathToFileURL(resolve(file)).href, { alias, fsCache: false });
  const importPromise = jiti.import(resolve(file), { default: true }).catch((cause) => {
    const reason = getErrorMessage(cause).replace(/\nRequire stack:.*/s, "");
    const isMissingModule = ["MODULE_NOT_FOUND", "ERR_MODULE_NOT_FOUND"].includes(cause?.code);
    const nextStep = isMissingModule ? ". Install that package, or correct the import." : "";
    throw new ConfigurationError(`The ${role} module ${file} cannot be loaded: ${reason}${nextStep}`, { cause });
  });
  return raceWithAbort(importPromise, signal);
}

function isThisPackageResolvable(file: string): boolean {
  return tryOrUndefined(() => createRequire(resolve(file)).resolve("anyharness")) === require.resolve("anyharness");
}
