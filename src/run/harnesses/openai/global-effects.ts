// Importing the SDK adds process listeners and replaces trace processors. An application that imports the SDK has
// chosen those effects; one that only runs this harness has not.
import { asObject } from "../../../core/coerce-json.ts";

type Method = (...args: unknown[]) => unknown;

/** The global key of the trace provider that all copies of the SDK share. The first copy creates it. */
const TRACE_PROVIDER = Symbol.for("openai.agents.core.traceProvider");
const sdkGlobals = globalThis as { [TRACE_PROVIDER]?: Record<string, Method> };

let importPromise: Promise<unknown> | undefined;

/** Runs the SDK's first import. Listeners and processors that the application adds concurrently are kept. */
export function importWithoutGlobalEffects<T>(importAdapter: () => Promise<T>): Promise<T> {
  if (!importPromise) {
    const removeHooks = sdkGlobals[TRACE_PROVIDER] ? preserveTraceProcessors() : removeSdkListeners();
    importPromise = importAdapter().finally(removeHooks);
    importPromise.catch(() => {
      importPromise = undefined;
    });
  }
  return importPromise as Promise<T>;
}

/** The SDK's listeners for signals and unhandled rejections end the process, with exit code 0 for SIGTERM. */
function removeSdkListeners(): () => void {
  function onNewListener(event: string, listener: () => void): void {
    // The SDK defines the global key, constructs the provider, which adds the listeners, and then assigns the key.
    if (!(TRACE_PROVIDER in sdkGlobals) || sdkGlobals[TRACE_PROVIDER]) return;
    queueMicrotask(() => {
      process.off(event, listener);
      if (event === "beforeExit") restoreFlushOnFirstTrace(listener);
    });
  }
  process.on("newListener", onNewListener);
  return () => process.off("newListener", onNewListener);
}

/** An application that starts to use the SDK later would otherwise lose its last traces. The harness creates none. */
function restoreFlushOnFirstTrace(flushTraces: () => void): void {
  const removeInterceptor = interceptProviderMethod("createTrace", (createTrace, ...args) => {
    removeInterceptor();
    process.once("beforeExit", flushTraces);
    return createTrace(...args);
  });
}

/**
 * The application has loaded the SDK, perhaps another copy of it, such as the CommonJS build. Importing a second copy
 * would replace the application's trace processors with the one that uploads to OpenAI.
 */
function preserveTraceProcessors(): () => void {
  let isSecondCopy = false;
  function skipCallFromImport(method: Method, ...args: unknown[]): void {
    if (/@openai.agents(-core)?.dist.index\.mjs/.test(new Error().stack ?? "")) isSecondCopy = true;
    else method(...args);
  }
  const interceptorRemovers = ["registerProcessor", "setProcessors"].map((methodName) =>
    interceptProviderMethod(methodName, skipCallFromImport),
  );
  return () => {
    for (const removeInterceptor of interceptorRemovers) removeInterceptor();
    if (isSecondCopy) interceptProviderMethod("createSpan", disableSpanOfNoopTrace);
  };
}

/** The provider recognises a disabled trace by its class, so it would print an error for each span of another copy. */
function disableSpanOfNoopTrace(createSpan: Method, options: unknown, parent?: unknown): unknown {
  const isDisabled = asObject(parent).traceId === "no-op";
  return createSpan(isDisabled ? { ...asObject(options), disabled: true } : options, parent);
}

/** Routes calls of the trace provider's `methodName` to `handler`, until the returned function is called. */
function interceptProviderMethod(
  methodName: string,
  handler: (method: Method, ...args: unknown[]) => unknown,
): () => void {
  const provider = sdkGlobals[TRACE_PROVIDER] ?? {};
  const method = provider[methodName]?.bind(provider);
  if (method) provider[methodName] = (...args) => handler(method, ...args);
  return () => delete provider[methodName];
}
