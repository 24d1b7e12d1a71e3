import { cloneJson } from "../core/json.ts";

/**
 * Whether a call of `task` lists the field names of `item`, or tests one of `fieldNames`. `Object.keys()`,
 * `Object.hasOwn()` and descriptors are observable only on a `Proxy`, so the task gets one for this call.
 */
export async function readsFieldNames(
  task: (item: object) => unknown,
  item: object,
  fieldNames: readonly string[],
  resolveName: (name: string) => string,
): Promise<boolean> {
  let hasRead = false;
  const handler: ProxyHandler<object> = {
    get: (target, key) => Reflect.get(target, typeof key === "string" ? resolveName(key) : key),
    ownKeys: (target) => {
      hasRead = true;
      return Reflect.ownKeys(target);
    },
    has: (target, key) => {
      hasRead ||= fieldNames.includes(key as string);
      return key in target;
    },
    getOwnPropertyDescriptor: (target, key) => {
      hasRead ||= fieldNames.includes(key as string);
      return Reflect.getOwnPropertyDescriptor(target, key);
    },
  };
  try {
    await task(new Proxy(cloneJson(item), handler));
  } catch (error) {
    // `structuredClone()` reads every name, and rejects a Proxy.
    hasRead ||= (error as Error | undefined)?.name === "DataCloneError";
  }
  return hasRead;
}
