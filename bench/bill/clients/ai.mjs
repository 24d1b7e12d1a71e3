import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenAI } from "@ai-sdk/openai";
import { generateText, isStepCount, jsonSchema, tool } from "ai";
import { createPageText, createPrompts, FETCH_TOOL, MODELS } from "../workload.mjs";
import { createTrimmer, runItems, splitPrompts, TUNED_MAX_RETRIES } from "./tuning.mjs";

const CACHE_CONTROL = { cacheControl: { type: "ephemeral" } };
const BREAKPOINT_OPTIONS = { anthropic: CACHE_CONTROL, openai: { promptCacheBreakpoint: { mode: "explicit" } } };

function createTunedOptions(job, itemIndex) {
  const { systemPart, userParts } = splitPrompts(job, itemIndex, (part) => ({
    ...part,
    providerOptions: BREAKPOINT_OPTIONS,
  }));
  const isSingleRequest = job.turnCount === 1;
  const trimMessages = createTrimmer(job);
  return {
    instructions: systemPart && {
      role: "system",
      content: systemPart.text,
      providerOptions: systemPart.providerOptions,
    },
    messages: [{ role: "user", content: userParts }],
    maxRetries: TUNED_MAX_RETRIES,
    prepareStep: ({ messages }) => ({ messages: trimMessages(messages) }),
    providerOptions: {
      anthropic: isSingleRequest ? {} : CACHE_CONTROL,
      openai: {
        store: false,
        serviceTier: job.tier,
        promptCacheOptions: isSingleRequest ? { mode: "explicit" } : undefined,
      },
    },
  };
}

function createDefaultOptions(job, itemIndex) {
  const { system, prompt } = createPrompts(job, itemIndex);
  // The server stores no responses. The bill is the same either way.
  return { instructions: system, prompt, providerOptions: { openai: { store: false } } };
}

export function runJob(job, { url, isTuned }) {
  const createProvider = job.vendor === "anthropic" ? createAnthropic : createOpenAI;
  const model = createProvider({ baseURL: `${url}/v1`, apiKey: "benchmark-key" })(MODELS[job.vendor]);
  const { name, description, schema } = FETCH_TOOL;
  const fetchPage = tool({
    description,
    inputSchema: jsonSchema(schema),
    execute: ({ page }) => createPageText(job, page),
  });
  const tools = job.turnCount > 1 ? { [name]: fetchPage } : undefined;
  return runItems(job, async (itemIndex) => {
    const options = (isTuned ? createTunedOptions : createDefaultOptions)(job, itemIndex);
    return (await generateText({ model, tools, stopWhen: isStepCount(job.turnCount), ...options })).text;
  });
}
