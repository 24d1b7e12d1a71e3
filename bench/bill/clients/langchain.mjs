import { ChatAnthropic } from "@langchain/anthropic";
import { ChatOpenAI } from "@langchain/openai";
import {
  anthropicPromptCachingMiddleware,
  createAgent,
  createMiddleware,
  modelRetryMiddleware,
  SystemMessage,
  tool,
} from "langchain";
import { createPageText, createPrompts, FETCH_TOOL, MODELS } from "../workload.mjs";
import { createTrimmer, runItems, splitPrompts, TUNED_MAX_RETRIES } from "./tuning.mjs";

const BREAKPOINT_FIELDS = {
  anthropic: { cache_control: { type: "ephemeral" } },
  openai: { prompt_cache_breakpoint: { mode: "explicit" } },
};

function createModel(job, url, isTuned) {
  const options = { model: MODELS[job.vendor], apiKey: "benchmark-key" };
  if (job.vendor === "anthropic") return new ChatAnthropic({ ...options, anthropicApiUrl: url });
  const tunedOptions = {
    service_tier: job.tier,
    promptCacheOptions: job.turnCount === 1 ? { mode: "explicit" } : undefined,
  };
  return new ChatOpenAI({ ...options, ...(isTuned && tunedOptions), configuration: { baseURL: `${url}/v1` } });
}

function createTunedMiddleware(job) {
  const trimMessages = createTrimmer(job);
  const wrapModelCall = (request, handler) => handler({ ...request, messages: trimMessages(request.messages) });
  const cachesConversation = job.vendor === "anthropic" && job.turnCount > 1;
  return [
    createMiddleware({ name: "Trimming", wrapModelCall }),
    modelRetryMiddleware({ maxRetries: TUNED_MAX_RETRIES, retryOn: () => true, onFailure: "error" }),
    ...(cachesConversation ? [anthropicPromptCachingMiddleware({ minMessagesToCache: 1 })] : []),
  ];
}

function createTunedPrompts(job, itemIndex) {
  const { systemPart, userParts } = splitPrompts(job, itemIndex, (part) => ({
    ...part,
    ...BREAKPOINT_FIELDS[job.vendor],
  }));
  return { system: systemPart && new SystemMessage({ content: [systemPart] }), prompt: userParts };
}

export function runJob(job, { url, isTuned }) {
  const createItemPrompts = isTuned ? createTunedPrompts : createPrompts;
  const agent = createAgent({
    model: createModel(job, url, isTuned),
    systemPrompt: createItemPrompts(job, 0).system,
    tools: job.turnCount > 1 ? [tool(({ page }) => createPageText(job, page), FETCH_TOOL)] : [],
    middleware: isTuned ? createTunedMiddleware(job) : [],
  });
  return runItems(job, async (itemIndex) => {
    const messages = [{ role: "user", content: createItemPrompts(job, itemIndex).prompt }];
    const result = await agent.invoke({ messages }, { recursionLimit: 4 * job.turnCount + 10 });
    return result.messages.at(-1).text;
  });
}
