import { ScriptedLLM } from "anyharness/testing";

export const llm = new ScriptedLLM([]);

type IsEqual<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;

/** `expectType(value).is<T>()` compiles only if the value's type is exactly `T`: not wider, not narrower and not `any`. */
export declare function expectType<Actual>(value: Actual): {
  is<Expected>(...mismatch: IsEqual<Actual, Expected> extends true ? [] : [actual: Actual, expected: Expected]): void;
};
