import { Immer } from "immer";
import { type Block, Text } from "../core/blocks.ts";
import { computeChanges } from "../core/changes.ts";
import type { ToolCall } from "../core/completion.ts";
import { getErrorMessage } from "../core/errors.ts";
import { cloneJson } from "../core/json.ts";
import { PARENT_RUN } from "../core/parent-run.ts";
import { listEnvSecrets, redactSecrets } from "../core/redact.ts";
import { truncateText } from "../core/text.ts";
import { findUnescapedCommand } from "../core/unescaped-latex.ts";
import { createTokenUsage, type ModelUsage } from "../core/usage.ts";
import type { Quote } from "../documents/find-quote.ts";
import type { Evidence, EvidenceRecorder } from "../workspace/evidence.ts";
import type { CommandContext } from "../workspace/write/writable-workspace.ts";
import { formatLatexMessage, validateToolArguments } from "./arguments.ts";
import type { ToolFailure, ToolOutcome } from "./outcome.ts";
import { formatToolNames, type ToolRegistry } from "./registry.ts";
import { parseReturnValue } from "./result.ts";
import { CallTimeout } from "./timeout.ts";
import type { AnyTool, ToolContext } from "./tool.ts";
import type { ToolState } from "./tool-state.ts";
import { truncateContent } from "./truncate-content.ts";

export { type ArgumentValidation, validateToolArguments } from "./arguments.ts";

export type ExecutionContext = {
  toolState: ToolState;
  deps: unknown;
  signal: AbortSignal | undefined;
  /** Receives the tool's token usage as it is reported, so that it counts even if the handler never returns. */
  toolUsage: ModelUsage[];
  /** Receives the evidence that the built-in file tools report. */
  evidence?: Evidence[];
  /** Exposed as `ctx[PARENT_RUN]`, from which `runAgent({ parent: ctx })` takes its journal, budgets and limiter. */
  parent?: unknown;
  /** Sets `accepted` for any tool, to the value that it would submit as the submit tool. */
  reportsAccepted?: boolean;
  /** For the built-in tools that run commands. */
  livenessPipe?: CommandContext["livenessPipe"];
};

// Freezing would affect the caller's own objects when a tool puts them in `state`.
const immer = new Immer({ autoFreeze: false });

/**
 * Validates and runs one call. `toolState` is not mutated: the outcome has the changes, for the caller to commit. An
 * error of the model or the handler becomes an error result. Rejects only if the new `state` is not JSON.
 */
export async function executeToolCall(
  registry: ToolRegistry,
  call: ToolCall,
  executionContext: ExecutionContext,
): Promise<ToolOutcome> {
  let repairs: string[] = [];
  const createOutcome = (content: string | Block[], failure?: ToolFailure): ToolOutcome => {
    const safeContent = failure ? redactContent(content) : content;
    const outcome: ToolOutcome = {
      result: { content: truncateContent(safeContent, registry.maxResultChars), isError: failure !== undefined },
    };
    if (failure) outcome.failure = failure;
    if (repairs.length > 0) outcome.repairs = repairs;
    return outcome;
  };

  const tool = registry.byName.get(call.name);
  if (!tool) {
    const toolNames = formatToolNames(registry.tools);
    const message = `There is no tool named "${truncateText(call.name, 100)}". The tools are: ${toolNames}.`;
    return createOutcome(message, "unknown_tool");
  }
  if (call.invalidArguments !== undefined) {
    return createOutcome(formatInvalidJsonMessage(tool, call.invalidArguments), "invalid_json");
  }

  const timeout = new CallTimeout(tool, executionContext.signal);
  const { context, finishDraft } = createToolContext(call.id, timeout, executionContext);
  const isSubmit = tool.name === registry.submitTool;
  let input: unknown;
  let quotes: Quote[] | undefined;
  let returnValue: ReturnType<typeof parseReturnValue>;
  try {
    const validation = await validateToolArguments(tool, call.arguments);
    if (!validation.isValid) return createOutcome(validation.message, "invalid_arguments");
    executionContext.signal?.throwIfAborted();
    input = validation.value;
    repairs = validation.repairs;
    if (isSubmit && registry.locateQuotes) quotes = await registry.locateQuotes(call.arguments);
    returnValue = parseReturnValue(await timeout.limitDuration(tool.run(input as never, context as never)));
  } catch (error) {
    return createOutcome(getErrorMessage(error) || `${tool.name} failed`, "rejected");
  }

  // The submit tool returns a status rather than data, so its error flag counts beside any other fields.
  if (isSubmit ? returnValue.hasErrorFlag : returnValue.isError) return createOutcome(returnValue.content, "rejected");

  const outcome = createOutcome(returnValue.content);
  if ((isSubmit || executionContext.reportsAccepted) && !returnValue.hasErrorFlag) {
    outcome.accepted = returnValue.submitted ?? { value: cloneJson(input) };
    if (quotes) outcome.accepted.quotes = quotes;
  }
  const changes = computeChanges(executionContext.toolState, finishDraft());
  if (changes.length === 0) return outcome;
  if (tool.readOnly) return createOutcome(`${tool.name} is readOnly, so it cannot change state`, "rejected");
  return { ...outcome, changes };
}

function formatInvalidJsonMessage({ name }: AnyTool, text: string): string {
  const command = findUnescapedCommand(text);
  if (command) {
    return `${name} did not run. ${formatLatexMessage(command)} If you mean the control character, write it as \\u00XX.`;
  }
  return `The arguments are not a valid JSON object, so ${name} did not run. You sent: ${truncateText(text, 500)}`;
}

function redactContent(content: string | Block[]): string | Block[] {
  const secrets = listEnvSecrets();
  if (typeof content === "string") return redactSecrets(content, secrets);
  return content.map((block) => (block.type === "text" ? Text(redactSecrets(block.text, secrets)) : block));
}

/** The handler mutates a draft of `toolState`, which is created on first access. */
function createToolContext(callId: string, timeout: CallTimeout, executionContext: ExecutionContext) {
  const { toolState, deps, toolUsage, evidence, parent, livenessPipe } = executionContext;
  let draft: ToolState | undefined;
  const getDraft = () => {
    draft ??= immer.createDraft(toolState);
    return draft;
  };
  const context: ToolContext<unknown> &
    Pick<ToolState, "tasks"> &
    EvidenceRecorder &
    CommandContext & { [PARENT_RUN]: unknown } = {
    recordEvidence: (entry) => void evidence?.push(entry),
    livenessPipe,
    callId,
    deps,
    addUsage: (usage, model) => void toolUsage.push({ model, usage: usage && createTokenUsage(usage) }),
    get signal() {
      return timeout.signal;
    },
    get state() {
      return getDraft().state;
    },
    set state(_replacement) {
      throw new TypeError("ctx.state cannot be replaced. Change its fields instead.");
    },
    get tasks() {
      return getDraft().tasks;
    },
    [PARENT_RUN]: parent,
  };
  return { context, finishDraft: () => (draft ? immer.finishDraft(draft) : toolState) };
}
