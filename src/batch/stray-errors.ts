import { AsyncLocalStorage } from "node:async_hooks";

type StrayErrorHandler = (error: unknown) => void;

let handlerStorage: AsyncLocalStorage<StrayErrorHandler> | undefined;

/**
 * Routes each uncaught exception and unhandled rejection to the item whose code caused it, and any other to
 * `onUnattributed`. This installs process listeners, so only the command calls it.
 */
export function captureStrayErrors(onUnattributed: StrayErrorHandler): void {
  const storage = new AsyncLocalStorage<StrayErrorHandler>();
  handlerStorage = storage;
  const routeError = (error: unknown) => (storage.getStore() ?? onUnattributed)(error);
  process.on("uncaughtException", routeError).on("unhandledRejection", routeError);
}

/** After `captureStrayErrors()`, `handler` receives the stray errors of all that `operation` starts. */
export function runWithStrayErrorHandler<T>(handler: StrayErrorHandler, operation: () => T): T {
  return handlerStorage ? handlerStorage.run(handler, operation) : operation();
}
