import { setOwn } from "../../core/json.ts";

export type State = Readonly<Record<string, unknown>>;
type Fields = Map<PropertyKey, unknown>;

/** `readFields` collects the fields that the node reads from `snapshot`. Only a graph with reducers tracks them. */
export type NodeInput = { snapshot: State; readFields?: ReadonlySet<string> };

/** An enumerable key of the snapshots of a graph with reducers. `{ ...state }` copies it, which identifies such an update. */
export const SNAPSHOT_MARKER = Symbol("graph state");

/** Each write and each snapshot pays for copying this many fields. A snapshot that is not paid for is lazy. */
const COPY_BUDGET_INCREMENT = 256;
const INSPECT_SYMBOL = Symbol.for("nodejs.util.inspect.custom");
const ABSENT_VALUE = Symbol("absent");

/** An undo log. Versions link only forward, so one that no snapshot refers to is garbage-collected. */
type Version = { next?: { version: Version; previousValues: Fields } };

/** The state of one run, which gives out immutable snapshots. A commit costs time in proportion to its writes. */
export class StateStore {
  readonly #fields: Fields;
  readonly #hasReducers: boolean;
  #version: Version = {};
  #sharedSnapshot: State | undefined;
  #copyBudget: number;

  constructor(initialState: State, { hasReducers }: { hasReducers: boolean }) {
    const keys = Reflect.ownKeys(initialState).filter((key) => key !== SNAPSHOT_MARKER);
    this.#fields = new Map(keys.map((key) => [key, Reflect.get(initialState, key)]));
    this.#hasReducers = hasReducers;
    this.#copyBudget = keys.length * COPY_BUDGET_INCREMENT;
  }

  getField(field: string): unknown {
    return this.#fields.get(field);
  }

  everyDefinedField(predicate: (field: string) => boolean): boolean {
    for (const [field, value] of this.#fields) {
      if (typeof field === "string" && value !== undefined && !predicate(field)) return false;
    }
    return true;
  }

  /** A plain shallow copy of the current state. */
  toObject(): State {
    return Object.fromEntries(this.#fields);
  }

  /** A snapshot of the current state that records no reads. */
  getSharedSnapshot(): State {
    this.#sharedSnapshot ??= this.#createSnapshot();
    return this.#sharedSnapshot;
  }

  createNodeInput(): NodeInput {
    if (!this.#hasReducers) return { snapshot: this.getSharedSnapshot() };
    const readFields = new Set<string>();
    return { snapshot: this.#createSnapshot(readFields), readFields };
  }

  commit(writes: ReadonlyMap<string, unknown>): void {
    if (writes.size === 0) return;
    const previousValues: Fields = new Map();
    for (const [field, value] of writes) {
      previousValues.set(field, this.#fields.has(field) ? this.#fields.get(field) : ABSENT_VALUE);
      this.#fields.set(field, value);
    }
    const version = {};
    this.#version.next = { version, previousValues };
    this.#version = version;
    this.#sharedSnapshot = undefined;
    this.#copyBudget = writes.size * COPY_BUDGET_INCREMENT;
  }

  #createSnapshot(readFields?: Set<string>): State {
    if (this.#fields.size > COPY_BUDGET_INCREMENT) {
      if (this.#fields.size > this.#copyBudget) return this.#createLazySnapshot(this.#version, readFields);
      this.#copyBudget -= this.#fields.size;
    }
    return this.#fillSnapshot({}, this.#version, readFields);
  }

  /** Reads a field of the current version directly. Any other operation makes the copy first. */
  #createLazySnapshot(version: Version, readFields?: Set<string>): State {
    // `console.log` bypasses a proxy's traps, but calls this function.
    const target = Object.defineProperty({}, INSPECT_SYMBOL, { value: copyFields, configurable: true });
    const getCopy = () => (Object.isExtensible(target) ? this.#fillSnapshot(target, version, readFields) : target);
    const canReadDirectly = (key: PropertyKey) =>
      !version.next && key !== SNAPSHOT_MARKER && Object.isExtensible(target);
    const getSource = (key: PropertyKey) => (canReadDirectly(key) ? Object.prototype : getCopy());
    return new Proxy(target, {
      get: (_, key) =>
        canReadDirectly(key) && this.#fields.has(key) ? this.#fields.get(key) : Reflect.get(getSource(key), key),
      has: (_, key) => (canReadDirectly(key) && this.#fields.has(key)) || key in getSource(key),
      ownKeys: () => Reflect.ownKeys(getCopy()),
      getOwnPropertyDescriptor: (_, key) => Reflect.getOwnPropertyDescriptor(getCopy(), key),
      isExtensible: () => Reflect.isExtensible(getCopy()),
      preventExtensions: () => Reflect.preventExtensions(getCopy()),
      defineProperty: () => false,
      deleteProperty: () => false,
      set: () => false,
    });
  }

  /** Copies the fields as of `version` into `target`, and freezes it. With `readFields`, each field is a getter. */
  #fillSnapshot(target: object, version: Version, readFields?: Set<string>): State {
    const overwrittenValues: Fields = new Map();
    for (let link = version.next; link; link = link.version.next) {
      for (const [field, value] of link.previousValues) {
        if (!overwrittenValues.has(field)) overwrittenValues.set(field, value);
      }
    }
    for (const [key, currentValue] of this.#fields) {
      const field = key as string;
      const value = overwrittenValues.has(field) ? overwrittenValues.get(field) : currentValue;
      if (value === ABSENT_VALUE) continue;
      if (readFields) defineTrackedField(target, field, value, readFields);
      else setOwn(target, field, value);
    }
    if (this.#hasReducers) Reflect.set(target, SNAPSHOT_MARKER, true);
    if (readFields) Object.defineProperty(target, INSPECT_SYMBOL, { value: copyFields });
    return Object.freeze(target) as State;
  }
}

function defineTrackedField(target: object, field: string, value: unknown, readFields: Set<string>): void {
  function getValue(): unknown {
    readFields.add(field);
    return value;
  }
  Object.defineProperty(target, field, { get: getValue, enumerable: true });
}

/** Makes `console.log` show the values of getters, and not `SNAPSHOT_MARKER`. */
function copyFields(this: object): object {
  return Object.fromEntries(Object.entries(this));
}
