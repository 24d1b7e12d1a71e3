import { loadListPrices, priceRequest } from "../agent/cost/prices.ts";
import type { Content } from "../core/blocks.ts";
import { type ServiceTier, toToolSchema } from "../core/completion.ts";
import { Message } from "../core/messages.ts";
import { createTokenUsage } from "../core/usage.ts";
import { DocumentError } from "../documents/index.ts";
import { buildInitialPrompt } from "../journal/conversation.ts";
import { formatModel, listModels } from "../providers/describe-model.ts";
import { estimateMessageTokens, estimateTextTokens } from "../providers/media/estimate-tokens.ts";
import { describeCandidateModel } from "./backend.ts";
import type { AnyRunOptions } from "./options.ts";
import { attachFiles, type ResolvedRunOptions, resolveRunOptions } from "./resolve-options.ts";

/** An answer is assumed to be as long as its schema, and at least this long. */
const MIN_OUTPUT_TOKENS = 100;

/** The first request of a run. The token counts and the cost are estimates. */
export type RunPreview = {
  /** `vendor/id` of the first candidate that accepts the attachments. */
  model: string;
  content: Content;
  inputTokens: number;
  outputTokens: number;
  /** Undefined if the model has no price. */
  costUsd: number | undefined;
  /** True if the model gets tools besides the submit tool, and so will probably need further requests. */
  hasTools: boolean;
};

/** Builds the first request of `runAgent(givenOptions)`. Needs no key and sends nothing. */
export async function previewRun(userOptions: AnyRunOptions, batchTier?: ServiceTier): Promise<RunPreview> {
  const options = resolveRunOptions(userOptions);
  await attachFiles(options, options.signal ?? new AbortController().signal);
  const { model, rendering } = await renderForFirstCandidate(options);
  const { prompt, system = "", submitTool, prices, attachmentSet } = options;
  const { tools } =
    rendering?.needsTools && attachmentSet ? attachmentSet.addTools(options.registry) : options.registry;

  const content = buildInitialPrompt(prompt, rendering?.blocks);
  const fixedTokens = estimateTextTokens(system + JSON.stringify(tools.map(toToolSchema)));
  const inputTokens = fixedTokens + estimateMessageTokens(Message.human(content));
  const outputTokens = Math.max(MIN_OUTPUT_TOKENS, estimateTextTokens(JSON.stringify(submitTool.inputSchema)));
  const configuredModel = formatModel(model);
  await loadListPrices([configuredModel], prices);
  const usage = createTokenUsage({ promptTokens: inputTokens, completionTokens: outputTokens });
  const tier = batchTier ?? (options.tier === "flex" ? "flex" : undefined);
  const cost = priceRequest({ model: model.model ?? "", configuredModel, usage, tier, atMs: Date.now() }, prices);
  return { model: configuredModel, content, inputTokens, outputTokens, costUsd: cost?.usd, hasTools: tools.length > 1 };
}

async function renderForFirstCandidate({ pool, llm, attachmentSet }: ResolvedRunOptions) {
  const modelLists = pool
    ? pool.candidates.map((config) => [describeCandidateModel(config)] as const)
    : [listModels(llm)];
  let lastError: unknown;
  for (const models of modelLists) {
    try {
      return { model: models[0], rendering: await attachmentSet?.renderBlocks(models, "native") };
    } catch (error) {
      if (!(error instanceof DocumentError)) throw error;
      lastError = error;
    }
  }
  throw lastError;
}
