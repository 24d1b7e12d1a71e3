import type {
  AnyRunOptions,
  InferSubmitResult,
  OutputRunOptions,
  OutputValue,
  RunOptions,
  RunResult,
  SubmitTool,
} from "../run/options.ts";
import type { InferState } from "../tools/registry.ts";
import type { Schema } from "../tools/schema.ts";
import type { AnyTool } from "../tools/tool.ts";
import type { AgentStreamEvent } from "./event-feed.ts";

/** A stream has one reader. The iteration throws what `result` rejects with, after the last event. */
export interface AgentStream<Result = RunResult> extends AsyncIterable<AgentStreamEvent> {
  /** Settles as `runAgent` does, whether or not the events are read. */
  readonly result: Promise<Result>;
}

type ReconnectOptions = {
  /** The `Last-Event-ID` header. With one, the stream starts after that event, and follows a run that is in use. */
  lastEventId?: string | number | null;
};

/** Starts or continues a run as `runAgent` does, and yields its events, those of sub-agents and earlier calls included. */
export function streamAgent<Output extends Schema, const Tools extends readonly AnyTool[] = []>(
  options: OutputRunOptions<Tools, Output> & ReconnectOptions,
): AgentStream<RunResult<OutputValue<Output>, InferState<Tools>>>;
export function streamAgent<const Tools extends readonly AnyTool[], const Submit extends SubmitTool<Tools>>(
  options: RunOptions<Tools, Submit> & ReconnectOptions,
): AgentStream<RunResult<InferSubmitResult<Tools, Submit>, InferState<Tools>>>;
export function streamAgent(options: object): AgentStream<RunResult<unknown, unknown>> {
  const { lastEventId, ...runOptions } = { ...options } as AnyRunOptions & ReconnectOptions;
  const runPromise = import("./streamed-run.ts").then(({ StreamedRun }) => {
    return new StreamedRun(runOptions, lastEventId === null || lastEventId === "" ? undefined : lastEventId);
  });
  const result = runPromise.then((run) => run.execute());
  // The iteration reports the error too, so a caller need not handle `result`.
  result.catch(() => {});

  async function* generateEvents(): AsyncGenerator<AgentStreamEvent, void> {
    const run = await runPromise;
    try {
      yield* run.feed.readEvents();
      if (!run.feed.isDetached) await result;
    } finally {
      run.detachReader();
    }
  }

  const events = generateEvents();
  const iterator: AsyncIterator<AgentStreamEvent> = {
    next: () => events.next(),
    // A generator would queue `return` behind a `next` that is still waiting for an event.
    async return() {
      const run = await runPromise.catch(() => undefined);
      run?.detachReader();
      return events.return();
    },
  };
  return { result, [Symbol.asyncIterator]: () => iterator };
}
