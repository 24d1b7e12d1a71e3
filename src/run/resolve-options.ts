import { resolve } from "node:path";
import { checkApprovals, checkContextPolicy, checkPrices } from "../agent/check-options.ts";
import { ConfigurationError } from "../core/errors.ts";
import { checkChoice, checkKeys, checkNumber, checkValue, type Env } from "../core/options.ts";
import { type ResolvedCheckpoint, resolveCheckpoint } from "../journal/checkpoint.ts";
import type { RunEvent } from "../journal/events.ts";
import { checkTier, FLEX_TIMEOUT_MS } from "../providers/flex.ts";
import type { LLM } from "../providers/llm.ts";
import { createBuiltinTools, createLazyWorkspace } from "../tools/builtin/builtin-tools.ts";
import { findToolDirectory } from "../tools/builtin/file-tools.ts";
import { addCheck } from "../tools/builtin/write-tools.ts";
import { createToolRegistry, type ToolRegistry } from "../tools/registry.ts";
import type { AnyTool } from "../tools/tool.ts";
import { createToolState } from "../tools/tool-state.ts";
import type { LazyWorkspace } from "../workspace/write/lazy-workspace.ts";
import type { AttachmentSet } from "./attachments/attachment-set.ts";
import { resolveCandidate } from "./candidate.ts";
import { resolveModelPool } from "./config.ts";
import { harnesses } from "./harnesses/index.ts";
import { type Limits, resolveLimits } from "./limits.ts";
import { type AnyRunOptions, REDO_MODES } from "./options.ts";
import { createOutputTool } from "./output-tool.ts";
import type { ModelPool } from "./pool.ts";
import { hasQuoteFields } from "./quote-schema.ts";

/** A run's options, validated and with their defaults. */
export type ResolvedRunOptions = Omit<
  AnyRunOptions,
  "limits" | "pool" | "llm" | "checkpoint" | "submitTool" | "onEvent"
> &
  ({ pool: ModelPool; llm?: undefined } | { pool?: undefined; llm: LLM }) & {
    registry: ToolRegistry;
    /** As the caller gave it. The one in `registry` also runs the `check` command. */
    submitTool: AnyTool;
    /** Present with `write` or a `check` command. */
    workspace: LazyWorkspace | undefined;
    /** The answer is not an object, so the submit tool takes it in a field. */
    isOutputWrapped: boolean;
    hasQuotes: boolean;
    /** The directory of the file tools, whether they come from `cwd` or from `builtinTools()`. */
    toolDirectory: string | undefined;
    /** Set by `attachFiles()`, if there are attachments. */
    attachmentSet?: AttachmentSet;
    /** Absolute, while `rawCwd` is as the caller wrote it. */
    cwd: string | undefined;
    rawCwd: string | undefined;
    checkpoint: ResolvedCheckpoint | undefined;
    initialState: Record<string, unknown>;
    env: Env;
    limits: Limits;
    maxTurns: number;
    maxTotalTokens: number;
    onEvent?: (event: RunEvent<never>) => unknown;
  };

type OptionName = keyof AnyRunOptions & string;

/** Every option, with the `typeof` values that it accepts. An empty list means that it is validated elsewhere. */
const OPTION_TYPES: Record<OptionName, readonly string[]> = {
  prompt: [],
  system: ["string"],
  tools: [],
  submitTool: [],
  output: [],
  check: ["function", "string"],
  checkTimeoutMs: [],
  attachments: [],
  temperature: [],
  state: [],
  deps: [],
  cwd: [],
  allowedBuiltin: [],
  allowPaths: [],
  denyPaths: [],
  write: [],
  protect: [],
  sandbox: [],
  harness: [],
  model: [],
  pool: [],
  llm: [],
  env: [],
  reasoningEffort: ["string"],
  maxOutputTokens: [],
  tier: [],
  context: [],
  maxTurns: [],
  maxTotalTokens: [],
  maxCostUsd: [],
  maxResultChars: [],
  limits: [],
  prices: [],
  checkpoint: [],
  // Any two objects would have the same fingerprint.
  version: ["string", "number"],
  redo: [],
  approvals: [],
  parent: [],
  briefing: ["function"],
  label: ["string"],
  signal: [],
  onEvent: ["function"],
  tracer: [],
  traceContent: [],
};
const OPTION_NAMES = Object.keys(OPTION_TYPES) as OptionName[];

const FLEX_LIMITS = { requestTimeoutMs: FLEX_TIMEOUT_MS, wallMs: 24 * 3_600_000 };

/** Finds every error that can be found without loading an SDK or sending a request. */
export function resolveRunOptions(userOptions: AnyRunOptions, parentOptions?: ResolvedRunOptions): ResolvedRunOptions {
  checkKeys("runAgent()", userOptions ?? {}, OPTION_NAMES);
  const options = parentOptions ? inheritOptions(userOptions, parentOptions) : (userOptions ?? {});
  checkOptions(options);
  const { cwd, llm, env = process.env, maxTurns = 30, maxTotalTokens = Infinity } = options;
  const backend = llm === undefined ? { pool: resolvePool(options, env), llm: undefined } : { pool: undefined, llm };
  return {
    ...options,
    ...resolveTools(options, parentOptions),
    ...backend,
    cwd: cwd === undefined ? undefined : resolve(cwd),
    rawCwd: cwd,
    checkpoint: options.checkpoint === undefined ? undefined : resolveCheckpoint(options.checkpoint),
    initialState: createToolState(options.state).state,
    env,
    limits: resolveLimits(options.limits ?? {}, env, parentOptions?.limits, options.tier === "flex" ? FLEX_LIMITS : {}),
    maxTurns,
    maxTotalTokens,
  };
}

/** Reads the files of `options.attachments`. This must precede any use of the fingerprint. */
export async function attachFiles(options: ResolvedRunOptions, signal: AbortSignal): Promise<void> {
  if (!options.attachments?.length) return;
  const { AttachmentSet } = await import("./attachments/attachment-set.ts");
  options.attachmentSet = await AttachmentSet.loadFiles(options, signal);
}

/** A child that names no backend uses its parent's. */
function inheritOptions(
  options: AnyRunOptions,
  { pool, llm, env, prices, tier, sandbox }: ResolvedRunOptions,
): AnyRunOptions {
  const hasBackend = [options.harness, options.model, options.pool, options.llm].some((value) => value !== undefined);
  return {
    ...options,
    ...(!hasBackend && { pool, llm }),
    env: options.env ?? env,
    sandbox: options.sandbox ?? sandbox,
    tier: options.tier ?? (options.llm ? undefined : tier),
    prices: prices ? { ...prices, ...options.prices } : options.prices,
  };
}

function checkOptions(options: AnyRunOptions): void {
  const { prompt, signal, tracer } = options;
  checkValue("prompt", prompt, "a non-empty string", typeof prompt === "string" && prompt.trim() !== "");
  for (const [name, value] of Object.entries(options)) {
    const types = OPTION_TYPES[name as OptionName];
    if (value !== undefined && types.length > 0)
      checkValue(name, value, `a ${types.join(" or a ")}`, types.includes(typeof value));
  }
  checkValue(
    "signal",
    signal,
    "an AbortSignal, such as controller.signal",
    !signal || typeof signal.throwIfAborted === "function",
  );
  checkValue(
    "tracer",
    tracer,
    'an OpenTelemetry Tracer, such as trace.getTracer("app")',
    !tracer || typeof tracer.startSpan === "function",
  );
  checkNumber("maxTurns", options.maxTurns, { min: 1, integer: true });
  checkNumber("maxTotalTokens", options.maxTotalTokens, { min: 1 });
  checkNumber("maxOutputTokens", options.maxOutputTokens, { min: 1, integer: true });
  checkNumber("temperature", options.temperature);
  checkAttachments(options.attachments);
  const isBlankCommand = typeof options.check === "string" && options.check.trim() === "";
  checkValue("check", options.check, "a non-empty command", !isBlankCommand);
  checkNumber("checkTimeoutMs", options.checkTimeoutMs, { min: 1 });
  checkNumber("maxCostUsd", options.maxCostUsd);
  checkChoice("redo", options.redo, REDO_MODES);
  checkContextPolicy(options.context);
  checkPrices(options.prices);
  checkApprovals(options.approvals);
  if (options.llm !== undefined) checkCustomLLM(options.llm, options);
  if (options.parent !== undefined && options.checkpoint !== undefined) {
    throw new ConfigurationError("checkpoint cannot be used with parent: a sub-agent writes to its parent's journal");
  }
}

function checkAttachments(attachments: AnyRunOptions["attachments"] = []): void {
  checkValue("attachments", attachments, "a list of file paths, file: URLs or blocks", Array.isArray(attachments));
  for (const [index, attachment] of attachments.entries()) {
    const isValid =
      typeof attachment === "string" || attachment instanceof URL
        ? attachment !== "" && !/^(?!file:)[a-z]{2,}:\/\//i.test(String(attachment))
        : typeof (attachment?.type === "text" ? attachment.text : (attachment?.data ?? attachment?.url)) === "string";
    const expected = "a file path, a file: URL, or a text, image or document block (nothing is downloaded)";
    checkValue(`attachments[${index}]`, attachment, expected, isValid);
  }
}

function resolveTools(options: AnyRunOptions, parentOptions: ResolvedRunOptions | undefined) {
  const { output, cwd, allowedBuiltin, allowPaths, denyPaths, maxResultChars } = options;
  const outputTool = output === undefined ? undefined : createOutputTool(output, options);
  const { tools: userTools = outputTool && [], submitTool: userSubmitTool = outputTool?.tool } = options;
  if (typeof options.check === "function" && !outputTool) {
    throw new ConfigurationError("check needs output. With submitTool, that tool's run is the check.");
  }
  if (userSubmitTool === undefined) {
    throw new ConfigurationError(
      "runAgent() needs output or submitTool, received neither. Set output to the schema of the answer, or submitTool to the one of tools that submits it.",
    );
  }
  const expectedTools = outputTool ? "an array of tools" : "an array that holds the submit tool";
  checkValue("tools", userTools, expectedTools, Array.isArray(userTools));
  const tools = [...(userTools ?? []), ...(outputTool ? [outputTool.tool] : [])];
  const submitName = typeof userSubmitTool === "string" ? userSubmitTool : userSubmitTool?.name;
  checkValue("submitTool", userSubmitTool, "one of the tools, or its name", Boolean(submitName));
  const toolsByName = createToolRegistry(tools, submitName).byName;
  const submitTool = toolsByName.get(submitName ?? "") as AnyTool;
  if (typeof userSubmitTool !== "string" && userSubmitTool !== submitTool) {
    throw new ConfigurationError(`submitTool is not the tool that has the name ${submitName} in tools`);
  }

  const checkCommand = typeof options.check === "string" ? options.check : undefined;
  const inheritedRules = parentOptions?.workspace?.options.protectionRules;
  const workspace = createLazyWorkspace(options, checkCommand !== undefined, inheritedRules);
  if (workspace && checkCommand) {
    tools[tools.indexOf(submitTool)] = addCheck(submitTool, workspace, checkCommand, options.checkTimeoutMs);
  }
  const builtinTools = createBuiltinTools({ cwd, allowed: allowedBuiltin, allowPaths, denyPaths }, workspace);
  const conflictingTool = builtinTools.find(({ name }) => toolsByName.has(name));
  if (conflictingTool) {
    throw new ConfigurationError(
      `${conflictingTool.name} is the name of a built-in tool. Rename yours, or change allowedBuiltin.`,
    );
  }
  // One runtime sorts its tools. With that order everywhere, a change of harness keeps the cached prefix.
  const sortedTools = [...tools, ...builtinTools].sort((a, b) => (a.name < b.name ? -1 : 1));
  const registry = createToolRegistry(sortedTools, submitName, maxResultChars);
  const hasQuotes = hasQuoteFields(submitTool.inputSchema);
  if (hasQuotes && cwd !== undefined && !options.attachments?.length) {
    throw new ConfigurationError('"x-quote" is checked against attachments or the prompt, not cwd. Attach the source.');
  }
  const toolDirectory = cwd === undefined ? findToolDirectory(tools) : resolve(cwd);
  return { registry, submitTool, workspace, hasQuotes, toolDirectory, isOutputWrapped: outputTool?.isWrapped ?? false };
}

/** Validates every candidate at the start, and not only when the pool advances to it. */
function resolvePool(options: AnyRunOptions, env: Env): ModelPool {
  const pool = resolveModelPool(options);
  for (const config of pool.candidates) {
    const harness = harnesses[config.harness];
    const { vendor } = resolveCandidate(config);
    const { contextPolicy } = harness.getCapabilities(vendor, env);
    checkTier(options.tier, vendor);
    if (harness.reasoningEfforts)
      checkChoice(
        `On the ${config.harness} harness, reasoningEffort`,
        options.reasoningEffort,
        harness.reasoningEfforts,
      );
    if (options.context && !contextPolicy) {
      throw new ConfigurationError(
        `The ${config.harness} harness cannot apply context. Use the native harness, or leave context out.`,
      );
    }
  }
  return pool;
}

function checkCustomLLM(llm: LLM, options: AnyRunOptions): void {
  checkValue("llm", llm, "an LLM, such as a subclass of BaseLLM", typeof llm?.streamEvents === "function");
  if ((options.harness ?? "native") !== "native") {
    throw new ConfigurationError(`llm works only on the native harness. For ${options.harness}, give model instead.`);
  }
  for (const name of ["model", "pool", "reasoningEffort", "maxOutputTokens", "temperature", "tier"] as const) {
    if (options[name] !== undefined)
      throw new ConfigurationError(`${name} has no effect beside llm. Set it on the LLM itself.`);
  }
}
