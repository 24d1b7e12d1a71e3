import type { WritableWorkspaceOptions } from "./options.ts";
import type { WritableWorkspace } from "./writable-workspace.ts";

/** Loads, on first use, the `WritableWorkspace` that Write, Edit, Bash and the check of one run share. */
export class LazyWorkspace {
  readonly options: WritableWorkspaceOptions;
  #workspace: Promise<WritableWorkspace> | undefined;

  constructor(options: WritableWorkspaceOptions) {
    this.options = options;
  }

  load(): Promise<WritableWorkspace> {
    this.#workspace ??= import("./writable-workspace.ts").then((module) => new module.WritableWorkspace(this.options));
    return this.#workspace;
  }
}
