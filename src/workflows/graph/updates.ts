import { type Json, toJson } from "../../core/json.ts";
import { ConcurrentUpdateError, quoteName, wrapCallbackError } from "./errors.ts";
import type { StateStore } from "./state.ts";
import { copyData } from "./state-data.ts";
import type { Node } from "./topology.ts";

export type Reducer = (current: unknown, update: unknown) => unknown;
export type Reducers = ReadonlyMap<string, Reducer>;
/** The fields that one node changed. */
export type Update = [field: string, value: unknown][];

/** Each field is `[name, value]`, or `[name]` if the node set it to undefined. Throws for a value that JSON cannot hold. */
export function encodeUpdate(update: Update): Json {
  return update.map(([field, value]) => (value === undefined ? [field] : [field, toJson(value, `state.${field}`)]));
}

/** Returns a copy, since a reducer may edit its argument. */
export function decodeUpdate(encodedUpdate: Json): Update {
  return copyData(encodedUpdate) as Update;
}

/** Returns the new value of each field that the wave wrote. `updates` is in the order of `wave`. */
export async function mergeUpdates(
  wave: readonly Node[],
  updates: readonly Update[],
  store: StateStore,
  reducers: Reducers,
): Promise<Map<string, unknown>> {
  const writes = new Map<string, unknown>();
  const writers = new Map<string, Node>();
  for (const [index, node] of wave.entries()) {
    for (const [field, value] of updates[index] ?? []) {
      const reducer = reducers.get(field);
      if (!reducer) {
        const otherWriter = writers.get(field);
        if (otherWriter) throw new ConcurrentUpdateError(field, [otherWriter.name, node.name], store.toObject());
        writers.set(field, node);
        writes.set(field, value);
      } else if (value !== undefined) {
        const currentValue = writes.has(field) ? writes.get(field) : store.getField(field);
        try {
          // A first write is copied, so that a node that returns the same array again is not taken to repeat the state.
          writes.set(field, currentValue === undefined ? copyData(value) : await reducer(currentValue, value));
        } catch (cause) {
          const subject = `The reducer of ${quoteName(field)}, given the write of ${quoteName(node.name)},`;
          throw wrapCallbackError(subject, node, store.toObject(), cause);
        }
      }
    }
  }
  return writes;
}
