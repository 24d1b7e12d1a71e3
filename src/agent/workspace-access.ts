import { createDeferred, raceWithAbort } from "../core/async.ts";
import type { RunState } from "../journal/run-state.ts";
import type { ToolRegistry } from "../tools/registry.ts";
import type { LazyWorkspace } from "../workspace/write/lazy-workspace.ts";
import type { RunContext } from "./run-context.ts";

/** For each run, the end of the queue of its descendants that write. */
const lastWriterByOwner = new WeakMap<RunState, Promise<unknown>>();

export const findWorkspace = ({ tools }: ToolRegistry) => tools.find(({ workspace }) => workspace)?.workspace;

/**
 * Refuses a run whose sandbox does not work, and makes a sub-agent that writes wait for earlier ones. Returns the
 * function that ends the run's access, which resolves once its commands have exited.
 */
export async function enterWorkspace(
  lazyWorkspace: LazyWorkspace,
  parentContext: RunContext | undefined,
  signal: AbortSignal | undefined,
): Promise<() => Promise<void>> {
  const workspace = await lazyWorkspace.load();
  const completion = createDeferred();
  try {
    if (parentContext && lazyWorkspace.options.writable) {
      const owner = parentContext.nearestWriter ?? parentContext.journal.state.root;
      const previousWriter = lastWriterByOwner.get(owner) ?? Promise.resolve();
      lastWriterByOwner.set(
        owner,
        previousWriter.then(() => completion.promise),
      );
      await raceWithAbort(previousWriter, signal);
    }
    await workspace.checkSandbox(signal ?? new AbortController().signal);
  } catch (error) {
    completion.resolve();
    throw error;
  }
  return async () => {
    await workspace.waitUntilIdle();
    completion.resolve();
  };
}
