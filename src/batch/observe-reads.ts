import { setOwn } from "../core/json.ts";

type Fields = Record<string, unknown>;

export type ReadListener = {
  /** Returns the own field that serves a read of `name`, or `name` itself. */
  onFieldRead(name: string): string;
  /** `for...in` or `JSON.stringify` has enumerated the fields. */
  onEnumeration(): void;
};

type Observation = { listeners: Set<ReadListener>; values: Fields; restoreObject(): void };

const INSPECT = Symbol.for("nodejs.util.inspect.custom");

/** Two batches may run on the same items at once. */
const observations = new WeakMap<object, Observation>();

/** False for a frozen or sealed object, and for one with accessors of its own. */
export function isObservable(object: Fields): boolean {
  if (observations.has(object)) return true;
  const descriptors = Object.values(Object.getOwnPropertyDescriptors(object));
  return Object.isExtensible(object) && descriptors.every(({ configurable, writable }) => configurable && writable);
}

/** The fields of `value`, in a form whose reads no listener receives. */
export function getUnobservedValue<T>(value: T): T {
  return (observations.get(value as object)?.values as T | undefined) ?? value;
}

/**
 * Reports the reads of `object` until the returned function is called. A `Proxy` would have another identity, and
 * `structuredClone()` rejects it. So the fields become accessors, and a `Proxy` is only the prototype, where it receives
 * the reads of missing fields.
 */
export function observeReads(object: Fields, listener: ReadListener): () => void {
  const observation = observations.get(object) ?? installAccessors(object);
  observations.set(object, observation);
  observation.listeners.add(listener);
  return () => {
    if (!observation.listeners.delete(listener) || observation.listeners.size > 0) return;
    observations.delete(object);
    observation.restoreObject();
  };
}

function installAccessors(object: Fields): Observation {
  const listeners = new Set<ReadListener>();
  const values = { ...object };
  const prototype = Object.getPrototypeOf(object);
  function reportRead(name: string): string {
    let fieldName = name;
    for (const listener of listeners) fieldName = listener.onFieldRead(name);
    return fieldName;
  }
  function reportEnumeration(): void {
    for (const listener of listeners) listener.onEnumeration();
  }

  for (const name of Object.keys(values)) {
    Object.defineProperty(object, name, {
      get: () => values[reportRead(name)],
      set: (value) => setOwn(values, name, value),
    });
  }
  const handler: ProxyHandler<object> = {
    get: (target, key, receiver) => {
      if (key === INSPECT) return () => values;
      if (key === "toJSON") reportEnumeration();
      const name = typeof key === "string" ? reportRead(key) : key;
      return name === key ? Reflect.get(target, key, receiver) : values[name as string];
    },
    has: (target, key) => (typeof key === "string" && reportRead(key) !== key) || key in target,
    ownKeys: (target) => {
      reportEnumeration();
      return Reflect.ownKeys(target);
    },
  };
  Object.setPrototypeOf(object, new Proxy(prototype ?? Object.create(null), handler));

  // If the object has been frozen since, it keeps its accessors, which still work.
  function restoreObject(): void {
    Reflect.setPrototypeOf(object, prototype);
    for (const [name, value] of Object.entries(values)) {
      const isAccessor = Object.getOwnPropertyDescriptor(object, name)?.get !== undefined;
      if (isAccessor) Reflect.defineProperty(object, name, { value, writable: true });
    }
  }
  return { listeners, values, restoreObject };
}
