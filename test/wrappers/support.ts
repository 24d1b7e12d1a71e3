import { Message } from "anyharness";
import { vi } from "vitest";
import { collectItems } from "../support/async.ts";

export const createMessages = (text = "Hi") => [Message.human(text)];

/** The three call methods of an LLM, each adapted to return the response text. */
export const CALL_METHODS = Object.entries({
  generate: async (llm, ...args) => (await llm.generate(...args)).content,
  stream: async (llm, ...args) => (await collectItems(llm.stream(...args))).join(""),
  streamEvents: async (llm, ...args) => (await collectItems(llm.streamEvents(...args))).at(-1).response.content,
});

export const useFakeClock = () =>
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "performance", "hrtime", "Date"] });
