import type { StoredCheckpoint } from "../batch/tables/read-items.ts";
import { type Block, extractText } from "../core/blocks.ts";
import { getErrorMessage } from "../core/errors.ts";
import { redactSecrets } from "../core/redact.ts";
import { formatCount, formatDuration } from "../core/text.ts";
import type { JournalEvent, JournalEventByType } from "../journal/events.ts";
import { type RunState, replayRecords } from "../journal/run-state.ts";
import { readPatch } from "../run/stored-workspace.ts";
import type { ToolFailure } from "../tools/outcome.ts";
import { toQuoteExcerpt } from "./answer-table.ts";
import { ContentBudget, type ContentLimits } from "./content-budget.ts";
import type { RecoveryEntry, ReplyEntry, RunDetails, SubAgentEntry, ToolCallEntry, TranscriptEntry } from "./data.ts";
import { getRunError, selectEvents } from "./summary.ts";
import { Timeline } from "./timeline.ts";

const MAX_QUOTES = 200;

const FAILURE_LABELS: Record<ToolFailure, string> = {
  unknown_tool: "unknown tool",
  invalid_json: "invalid JSON",
  invalid_arguments: "invalid arguments",
  rejected: "error",
  interrupted: "interrupted",
  not_run: "not run",
  denied: "denied",
};

export function buildRunDetails({ records, directory }: StoredCheckpoint, limits: ContentLimits): RunDetails {
  const events = selectEvents(records);
  const budget = new ContentBudget();
  const transcript = new DetailsBuilder(budget);
  for (const event of events) transcript.routeEvent(event, event.scope?.split("/").slice(1) ?? []);
  const runState = replayRecords(records);
  const { accepted, usageComplete, toolState } = runState;
  const error = getRunError(runState);
  return {
    startedAt: events[0]?.at,
    usageComplete,
    quotes: accepted?.quotes?.slice(0, MAX_QUOTES).map(toQuoteExcerpt),
    outcome: accepted ? budget.addJson(accepted.value) : error && budget.addText(error.message),
    state: Object.keys(toolState.state).length > 0 ? budget.addJson(toolState.state) : undefined,
    ...buildPatch(runState, directory, budget),
    spans: transcript.timeline.spans,
    entries: transcript.entries,
    ...budget.applyLimits(limits),
  };
}

function buildPatch(
  { workspace }: RunState,
  directory: string | undefined,
  budget: ContentBudget,
): Partial<RunDetails> {
  try {
    const patch = workspace && readPatch(workspace, directory);
    return patch ? { patch: budget.addText(patch) } : {};
  } catch (error) {
    return { patchError: redactSecrets(getErrorMessage(error)) };
  }
}

/** Converts events into transcript entries. A tool result is attached to its call, within the reply's entry. */
class DetailsBuilder {
  readonly entries: TranscriptEntry[] = [];
  readonly timeline = new Timeline();
  readonly budget: ContentBudget;
  /** By scope segment. */
  readonly #subAgents = new Map<string, { entry: SubAgentEntry; transcript: DetailsBuilder }>();
  #lastReply = { index: 0, calls: new Map<string, ToolCallEntry>() };

  constructor(budget: ContentBudget) {
    this.budget = budget;
  }

  /** `scopePath` leads from this run to the run that recorded `event`. */
  routeEvent(event: JournalEvent, [segment, ...scopePath]: string[]): void {
    if (segment === undefined) {
      this.#addEvent(event);
      return;
    }
    const { entry, transcript } = this.#subAgents.get(segment) ?? this.#addSubAgent(segment);
    transcript.routeEvent(event, scopePath);
    if (event.type === "turn_finished") entry.tokens += event.response.usage?.totalTokens ?? 0;
    if (scopePath.length > 0) return;
    if (event.type === "run_started" && event.label) entry.title = event.label;
    if (event.type === "run_resumed") entry.status = "unfinished";
    if (event.type === "finished") entry.status = "ok";
    if (event.type === "failed" && event.error.name !== "AbortError") entry.status = "failed";
  }

  #addSubAgent(segment: string) {
    const transcript = new DetailsBuilder(this.budget);
    const { entries } = transcript;
    const entry: SubAgentEntry = { kind: "sub-agent", title: "Sub-agent", status: "unfinished", tokens: 0, entries };
    this.entries.push(Object.assign(entry, { elapsedMs: this.timeline.elapsedMs }));
    const subAgent = { entry, transcript };
    this.#subAgents.set(segment, subAgent);
    return subAgent;
  }

  #addEvent(event: JournalEvent): void {
    const isToolEvent = event.type === "tool_started" || event.type === "tool_finished";
    this.timeline.addEvent(event, isToolEvent ? this.#lastReply.index : this.entries.length);
    switch (event.type) {
      case "run_started":
        if (event.system) this.#addMessage("System prompt", event.system);
        this.#addMessage("Prompt", event.prompt);
        break;
      case "prompted":
        this.#addMessage(event.reason === "nudge" ? "Submit reminder" : "Notice", event.text);
        break;
      case "session_started":
        this.#addRecoveryEntry(
          "session",
          `${event.continued ? "Continued" : "Session"} on ${event.harness}:${event.model}`,
        );
        if (event.attachments?.length) this.#addAttachments(event.attachments);
        if (event.briefing) this.#addMessage("Briefing", event.briefing);
        break;
      case "turn_finished":
        this.#addReply(event);
        break;
      case "tool_finished":
        this.#addToolResult(event);
        break;
      case "request_failed":
        this.#addRecoveryEntry("error", `Request failed: ${event.error.kind ?? event.error.name}`, event.error.message);
        break;
      case "waiting":
        this.#addRecoveryEntry("wait", `Wait of ${formatDuration(event.ms)}`);
        break;
      case "reset":
        this.#addRecoveryEntry(
          "reset",
          `Reset: ${event.reason === "context_length" ? "context window exceeded" : "output limit reached"}`,
        );
        break;
      case "fallback":
        this.#addRecoveryEntry("fallback", `Fallback from ${event.from} to ${event.to}`, event.error.message);
        break;
      case "results_replaced": {
        const texts = event.results.map(({ content }) => extractText(content));
        const title = `Replaced ${formatCount(texts.length, "tool result")} that the vendor rejected`;
        this.#addRecoveryEntry("replaced", title, texts.join("\n"));
        break;
      }
      case "workspace_restored":
        this.#addRecoveryEntry("resumed", "Rolled back the changes of an interrupted call");
        break;
      case "workspace_undone":
        this.#addRecoveryEntry("resumed", "The run's changes were undone");
        break;
      case "approval_requested":
        this.#addRecoveryEntry("approval", `Approval requested for ${event.name} (${event.approvalId})`);
        break;
      case "approval_decided":
        this.#addApprovalDecision(event);
        break;
      case "run_resumed":
        this.#addRecoveryEntry("resumed", `Resumed ${formatDuration(this.timeline.pausedMs)} later`);
        break;
      case "failed":
        this.#addRecoveryEntry("error", event.error.name === "AbortError" ? "Stopped" : "Failed", event.error.message);
        break;
    }
  }

  #addApprovalDecision({ approvalId, decision }: JournalEventByType<"approval_decided">): void {
    if (typeof decision === "boolean") {
      this.#addRecoveryEntry("approval", `${decision ? "Approved" : "Denied"} ${approvalId}`);
    } else if ("reason" in decision) {
      this.#addRecoveryEntry("approval", `Denied ${approvalId}`, decision.reason);
    } else {
      const editedArguments = JSON.stringify(redactSecrets(decision.arguments));
      this.#addRecoveryEntry("approval", `Approved ${approvalId} with edited arguments`, editedArguments);
    }
  }

  #addReply({ turn, response, repairs }: JournalEventByType<"turn_finished">): void {
    const { budget, timeline } = this;
    const { thinking, content, toolCalls, usage, finishReason } = response;
    const calls = toolCalls.map(({ id, name, arguments: input, invalidArguments }): [string, ToolCallEntry] => [
      id,
      { name, input: invalidArguments === undefined ? budget.addJson(input) : budget.addText(invalidArguments) },
    ]);
    const reply: ReplyEntry = {
      kind: "reply",
      turn,
      durationMs: timeline.lastRequestMs,
      tokens: usage && { input: usage.promptTokens, cached: usage.cachedTokens, output: usage.completionTokens },
      thinking: thinking ? budget.addText(thinking) : undefined,
      text: content ? budget.addText(content) : undefined,
      stopReason: { length: "truncated", content_filter: "filtered" }[finishReason as string],
      repairs: redactSecrets(repairs),
      calls: calls.map(([, call]) => call),
    };
    this.#lastReply = { index: this.entries.length, calls: new Map(calls) };
    this.entries.push({ elapsedMs: timeline.elapsedMs, ...reply });
  }

  #addToolResult({
    callId,
    result,
    durationMs,
    failure,
    accepted,
    repairs,
  }: JournalEventByType<"tool_finished">): void {
    const call = this.#lastReply.calls.get(callId);
    if (!call) return;
    call.output = this.budget.addContent(result.content);
    call.durationMs = durationMs;
    call.repairs = redactSecrets(repairs);
    if (accepted) call.outcomeLabel = "accepted";
    if (result.isError) Object.assign(call, { outcomeLabel: FAILURE_LABELS[failure ?? "rejected"], isFailed: true });
  }

  /** A PDF or an image is only named, since its bytes would fill the page. */
  #addAttachments(blocks: Block[]): void {
    const describeBlock = (block: Block) =>
      "text" in block ? block.text : `(${("name" in block && block.name) || block.type}, not shown)`;
    this.#addMessage("Attachments", blocks.map(describeBlock).join("\n"));
  }

  #addMessage(title: string, text: string): void {
    this.entries.push({ elapsedMs: this.timeline.elapsedMs, kind: "message", title, text: this.budget.addText(text) });
  }

  #addRecoveryEntry(kind: RecoveryEntry["kind"], title: string, text?: string): void {
    this.entries.push({
      elapsedMs: this.timeline.elapsedMs,
      kind,
      title,
      text: text ? this.budget.addText(text) : undefined,
    });
  }
}
