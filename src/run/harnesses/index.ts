import { claude } from "./claude/index.ts";
import { deepseek } from "./deepseek/index.ts";
import { native } from "./native/index.ts";
import { openai } from "./openai/index.ts";

export const harnesses = { openai, claude, deepseek, native };

export type HarnessName = keyof typeof harnesses;

// Marked pure, so that a bundler leaves the harnesses and their SDKs out of a program that has no `runAgent`.
export const HARNESS_NAMES = /* @__PURE__ */ Object.keys(harnesses) as HarnessName[];
