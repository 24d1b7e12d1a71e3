import pLimit from "p-limit";
import type { ParentContext } from "../../agent/run-context.ts";
import type { AgentResult } from "../../agent/session.ts";
import { ConfigurationError, getErrorMessage } from "../../core/errors.ts";
import type { Json } from "../../core/json.ts";
import { checkKeys, checkValue } from "../../core/options.ts";
import { addUsage, createTokenUsage, type TokenUsage } from "../../core/usage.ts";
import type { RunEvent } from "../../journal/events.ts";
import { createToolState } from "../../tools/tool-state.ts";
import { runWorkflow, WORKFLOW_OPTIONS, type WorkflowJournal, type WorkflowOptions } from "../workflow-journal.ts";
import { CONCLUSION_PROMPT, type ResearchAgents } from "./agents.ts";
import type { Finding, PreviousResearch, ResearchEvent, ResearchProgress, ResearchResult } from "./results.ts";

export type ResearchSettings = ResearchAgents & { maxSubQuestions: number; concurrency: number; toolNames: string[] };

export type UntypedResearchOptions = WorkflowOptions & {
  from?: PreviousResearch;
  state?: Record<string, unknown>;
  deps?: unknown;
};

type EmitEvent = (event: ResearchEvent) => void;
/** Without `emitEvent`, replies are not streamed. */
type ResearchContext = { journal: WorkflowJournal; emitEvent: EmitEvent | undefined };
/** The outcome of one attempt at a step, as the journal stores it. */
type StepOutcome<Value> = { value: Value } | { error: string };

/** An agent ended without a usable answer. Resuming its transcript would give the same outcome. */
class NoAnswerError extends Error {}

/** One run of a `DeepResearch`. */
export class ResearchRun {
  readonly #settings: ResearchSettings;
  readonly #query: string;
  readonly #options: UntypedResearchOptions;
  #journal: WorkflowJournal | undefined;
  #findings = new Map<string, Finding>();
  #subQuestions: string[] = [];
  #firstError: unknown;
  #isSuspended = false;

  constructor(settings: ResearchSettings, query: string, options: UntypedResearchOptions) {
    this.#settings = settings;
    this.#query = query;
    this.#options = options;
  }

  getProgress(): ResearchProgress {
    const findings = this.#subQuestions.flatMap((question) => this.#findings.get(question) ?? []);
    const usage = this.#journal?.state.usage ?? createTokenUsage();
    return { query: this.#query, subQuestions: [...this.#subQuestions], findings, usage };
  }

  async execute({
    signal,
    emitEvent,
  }: {
    signal: AbortSignal | undefined;
    emitEvent?: EmitEvent;
  }): Promise<ResearchResult> {
    this.#checkOptions();
    const { from, state = {} } = this.#options;
    const { maxSubQuestions, toolNames } = this.#settings;
    const getIdentity = () => ({
      query: this.#query,
      maxSubQuestions,
      tools: toolNames.toSorted(),
      state,
      from: from ?? null,
    });
    const result = await runWorkflow(
      { description: this.#query, getIdentity },
      { ...this.#options, signal },
      (journal) => {
        this.#journal = journal;
        return this.#runSteps({ journal, emitEvent });
      },
    );
    emitEvent?.({ type: "finished", result });
    return result;
  }

  #checkOptions(): void {
    checkKeys("A research run", this.#options, ["from", "state", "deps", ...WORKFLOW_OPTIONS]);
    const query = this.#query;
    checkValue("query", query, "a non-empty string", typeof query === "string" && query.trim() !== "");
    const { from, state } = this.#options;
    createToolState(state);
    if (!from) return;
    const isProgress = Array.isArray(from.subQuestions) && Array.isArray(from.findings);
    checkValue("from", from, "the result of an earlier research run, or its soFar()", isProgress);
    if (from.query !== undefined && from.query !== query) {
      throw new ConfigurationError(
        `from must be a run of the query ${JSON.stringify(query)}, received a run of ${JSON.stringify(from.query)}`,
      );
    }
  }

  async #runSteps(context: ResearchContext): Promise<ResearchResult> {
    const { journal, emitEvent } = context;
    const { from } = this.#options;
    this.#findings = new Map(from?.findings.map((finding) => [finding.question, finding]));
    this.#subQuestions = from?.subQuestions.length ? [...from.subQuestions] : await this.#planQuestions(context);
    emitEvent?.({ type: "planned", subQuestions: [...this.#subQuestions] });

    const storedResult = findStep<Pick<ResearchResult, "findings" | "report">>(journal, "report").value;
    if (storedResult) {
      this.#findings = new Map(storedResult.findings.map((finding) => [finding.question, finding]));
      emitEvent?.({ type: "text_delta", text: storedResult.report });
      return { ...this.getProgress(), report: storedResult.report };
    }

    const concurrencyLimiter = pLimit(this.#settings.concurrency);
    await concurrencyLimiter.map(this.#subQuestions, (question, index) =>
      this.#researchQuestion(question, index, context),
    );
    journal.signal?.throwIfAborted();
    if (this.#isSuspended) throw journal.suspend();
    this.#checkFailureRate();
    const report = await this.#writeReport(context);
    return { ...this.getProgress(), report };
  }

  #planQuestions({ journal }: ResearchContext): Promise<string[]> {
    const { planner, maxSubQuestions } = this.#settings;
    return runStep(journal, "plan", async (parent) => {
      const plan = getAnswer("planner", await planner.run(this.#query, { parent }));
      const questions = (plan.subQuestions as string[]).map((question) => question.trim());
      return [...new Set(questions)].slice(0, maxSubQuestions);
    });
  }

  /** Never rejects, so that after an abort every researcher has stopped and its usage is counted. */
  async #researchQuestion(question: string, index: number, { journal, emitEvent }: ResearchContext): Promise<void> {
    if (journal.signal?.aborted || this.#findings.get(question)?.status === "ok") return;
    emitEvent?.({ type: "research_started", index, question });
    const onEvent = (event: RunEvent) => {
      if (event.type !== "tool_started") return;
      emitEvent?.({ type: event.type, index, name: event.name, arguments: event.arguments });
    };
    const { researcher, concluder } = this.#settings;
    const { state, deps } = this.#options;
    let usage = createTokenUsage();
    function trackUsage<Result>(run: Promise<Result> & { soFar(): { usage: TokenUsage } }): Promise<Result> {
      return run.finally(() => {
        usage = addUsage(usage, run.soFar().usage);
      });
    }

    const stepName = `research-${index}`;
    let finding: Finding;
    try {
      finding = await runStep<Finding>(journal, stepName, async (parent) => {
        const options = { deps, parent, onEvent: emitEvent && onEvent };
        const prompt = `The larger query: ${this.#query}\n\nYour sub-question: ${question}`;
        let result = await trackUsage(researcher.run(prompt, { ...options, state }));
        if (result.stopReason === "max_turns" && concluder) {
          result = await trackUsage(concluder.run(CONCLUSION_PROMPT, { ...options, from: result }));
        }
        return { question, status: "ok", answer: getAnswer("researcher", result), usage };
      });
    } catch (error) {
      const isSuspended = journal.state.hasSuspendedChild(findStep(journal, stepName).key);
      this.#isSuspended ||= isSuspended;
      if (isSuspended || journal.signal?.aborted) return;
      this.#firstError ??= error;
      finding = { question, status: "failed", error: getErrorMessage(error), usage };
    }
    this.#findings.set(question, finding);
    emitEvent?.({ type: "research_finished", index, finding });
  }

  /** Throws if more than half of the researchers failed, since the report would appear complete. */
  #checkFailureRate(): void {
    const { findings } = this.getProgress();
    const failureCount = findings.filter(({ status }) => status === "failed").length;
    if (failureCount * 2 <= findings.length) return;
    const cause = this.#firstError;
    const summary = `${failureCount} of ${findings.length} researchers failed, so no report was written`;
    throw new Error(`${summary}. The first error: ${getErrorMessage(cause)}`, { cause });
  }

  async #writeReport({ journal, emitEvent }: ResearchContext): Promise<string> {
    const { findings } = this.getProgress();
    const answers = findings.map(({ question, answer, error }) => ({ question, answer, error }));
    const prompt = `The query: ${this.#query}\n\nThe findings:\n${JSON.stringify(answers, null, 1)}`;
    const onEvent = (event: RunEvent) => {
      if (event.type === "text_delta") emitEvent?.(event);
    };
    const { report } = await runStep(journal, "report", async (parent) => {
      const result = await this.#settings.writer.run(prompt, { parent, onEvent: emitEvent && onEvent });
      return { findings, report: getAnswer("writer", result) };
    });
    return report;
  }
}

/** Returns the key of the first attempt at step `name` that has not failed, and its value if it has finished. */
function findStep<Value>(journal: WorkflowJournal, name: string): { key: string; value?: Value } {
  for (let attemptIndex = 0; ; attemptIndex++) {
    const key = `${name}.${attemptIndex}`;
    const attempt = journal.state.nodeUpdates.get(key) as StepOutcome<Value> | undefined;
    if (!attempt) return { key };
    if ("value" in attempt) return { key, value: attempt.value };
  }
}

/** On resume, an interrupted attempt continues its agents' transcripts, and one that gave no answer is replaced. */
async function runStep<Value>(
  journal: WorkflowJournal,
  name: string,
  operation: (parent: ParentContext) => Promise<Value>,
): Promise<Value> {
  const { key, value: storedValue } = findStep<Value>(journal, name);
  if (storedValue !== undefined) return storedValue;
  try {
    const value = await operation(journal.openStep(key, journal.signal ?? new AbortController().signal).context);
    await journal.finishStep(key, name, { value: value as Json });
    return value;
  } catch (error) {
    if (error instanceof NoAnswerError) await journal.finishStep(key, name, { error: error.message });
    throw error;
  }
}

function getAnswer<Output>(role: string, result: AgentResult<Output, unknown>): Output {
  if (result.stopReason !== "answer") throw new NoAnswerError(`The ${role} gave no answer (${result.stopReason})`);
  const isEmpty = typeof result.output === "string" && result.output.trim() === "";
  if (isEmpty) throw new NoAnswerError(`The ${role}'s answer was empty`);
  return result.output;
}
