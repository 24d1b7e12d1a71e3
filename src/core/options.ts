import { ConfigurationError, OptionError } from "./errors.ts";
import { suggestOption } from "./option-names.ts";
import { truncateText } from "./text.ts";

export type Env = Record<string, string | undefined>;

/** The trimmed value of the variable `name`. A blank value counts as unset. */
export const readEnvVariable = (env: Env, name: string) => env[name]?.trim() || undefined;

/** Describes a received value in an error message. Of an object it gives only the type, since it may hold a secret. */
export function formatValue(value: unknown): string {
  if (typeof value === "string") return JSON.stringify(truncateText(value, 200));
  if (typeof value === "function") return "a function";
  if (typeof value !== "object" || value === null) return String(value);
  return Array.isArray(value) ? "an array" : "an object";
}

/** Throws `ConfigurationError` for the parameter `name` unless `isValid`. `expected` is a phrase such as "a string". */
export function checkValue(name: string, value: unknown, expected: string, isValid: boolean): asserts isValid {
  if (!isValid) throw new OptionError(name, `must be ${expected}, received ${formatValue(value)}`);
}

/** Accepts undefined and any number of at least `min`. Infinity is accepted, and means no limit. */
export function checkNumber(name: string, value: unknown, { min = 0, integer = false } = {}): void {
  if (value === undefined) return;
  if (typeof value === "number" && value >= min && (!integer || Math.floor(value) === value)) return;
  checkValue(name, value, `a ${integer ? "whole " : ""}number of at least ${min}`, false);
}

export function checkFunction(name: string, value: unknown): void {
  checkValue(name, value, "a function", typeof value === "function");
}

/** Reads the variable `name`, which must be one of `choices`, in any letter case. */
export function readEnvChoice<Choice extends string>(
  env: Env,
  name: string,
  choices: readonly Choice[],
): Choice | undefined {
  const value = readEnvVariable(env, name)?.toLowerCase();
  checkChoice(name, value, choices);
  return value as Choice | undefined;
}

/** Accepts undefined and each of `choices`. */
export function checkChoice<T extends string>(
  name: string,
  value: unknown,
  choices: readonly T[],
): asserts value is T | undefined {
  if (value === undefined || choices.includes(value as T)) return;
  checkValue(name, value, `one of ${choices.join(", ")}`, false);
}

/** Rejects an option that is not in `allowedKeys`, so that a misspelled one is not silently ignored. */
export function checkKeys(owner: string, options: object, allowedKeys: readonly string[]): void {
  if (typeof options !== "object" || options === null) {
    // A string in place of the options may be a key, so only the type is given.
    const receivedType = options === null ? "null" : typeof options;
    throw new ConfigurationError(
      `${owner} needs an object, received ${receivedType}. Its options are: ${allowedKeys.join(", ")}`,
    );
  }
  for (const key of Object.keys(options)) {
    if (allowedKeys.includes(key)) continue;
    const suggestion = suggestOption(key, allowedKeys);
    const hint = suggestion ? ` Did you mean "${suggestion}"?` : "";
    throw new ConfigurationError(`${owner} has no option "${key}".${hint} Its options are: ${allowedKeys.join(", ")}`);
  }
}
