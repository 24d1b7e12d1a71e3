import type { Writable } from "node:stream";
import { checkValue } from "../../core/options.ts";
import { ProtectionGuard } from "../protection/protection-guard.ts";
import { type CommandResult, runLimitedCommand } from "../sandbox/run-limited.ts";
import type { PreparedSandbox, SandboxLayout } from "../sandbox/sandbox.ts";
import type { WritableWorkspaceOptions } from "./options.ts";
import { listRealPaths, listRestrictions, type Restrictions } from "./restrictions.ts";
import type { TreeNode, TreeScanner } from "./tree-scanner.ts";

export type CommandContext = { signal: AbortSignal; livenessPipe?: Writable };

/** A sandbox that was set up from an earlier scan, whose mounts `mountsKey` identifies. */
type Standby = { sandbox: PreparedSandbox; mountsKey: string; livenessPipe: Writable | undefined };

/** Includes the inodes, because the replacement of an entry on the host removes the mount over it. */
function computeMountsKey({ readOnlyNodes, hiddenNodes }: Restrictions): string {
  const identifyNode = ({ path, stats }: TreeNode) => [path, stats.ino];
  return JSON.stringify([readOnlyNodes.map(identifyNode), hiddenNodes.map(identifyNode)]);
}

/** Runs one command at a time, under the restrictions that a scan of the workspace yields. */
export class CommandRunner {
  readonly #scanner: TreeScanner;
  readonly #options: WritableWorkspaceOptions;
  #standby: Standby | undefined;

  constructor(scanner: TreeScanner, options: WritableWorkspaceOptions) {
    this.#scanner = scanner;
    this.#options = options;
  }

  /**
   * Starts a sandbox with the restrictions of the last scan, so that its setup overlaps the next scan. The next
   * command uses it only if that scan confirms them. Call `discardStandby` if no command follows.
   */
  async startStandby(livenessPipe: Writable | undefined): Promise<void> {
    const { lastTree } = this.#scanner;
    if (this.#standby || !lastTree) return;
    const restrictions = listRestrictions(lastTree);
    const layout = this.#createLayout(restrictions, livenessPipe);
    // If the cause of a failure persists, the command's own sandbox reports it.
    const sandbox = await this.#options.sandbox.prepareSandbox?.(layout).catch(() => undefined);
    if (sandbox) this.#standby = { sandbox, mountsKey: computeMountsKey(restrictions), livenessPipe };
  }

  discardStandby(): void {
    this.#standby?.sandbox[Symbol.dispose]();
    this.#standby = undefined;
  }

  /** With `isCheck`, a protected path that exists only for a part of the command is a failure too. */
  async runCommand(
    command: string,
    timeoutMs: number,
    { signal, livenessPipe }: CommandContext,
    isCheck: boolean,
  ): Promise<CommandResult> {
    checkValue("command", command, "a string without NUL", !command.includes("\0"));
    using guard = this.#options.writable ? new ProtectionGuard(this.#scanner) : undefined;
    let result: CommandResult;
    let violation: string | undefined;
    try {
      await this.startStandby(livenessPipe);
      const tree = await this.#scanner.refreshTree();
      const restrictions = listRestrictions(tree);
      await guard?.startMonitoring(tree, restrictions, isCheck);
      const sandbox = (await this.#findMatchingStandby(restrictions, livenessPipe)) ?? this.#options.sandbox;
      const request = { ...this.#createLayout(restrictions, livenessPipe), command, signal };
      result = await runLimitedCommand(sandbox, request, timeoutMs);
    } finally {
      this.discardStandby();
      violation = await guard?.revertViolations();
    }
    if (!violation) return result;
    return { ...result, failure: result.failure ? `${violation}. ${result.failure}` : violation };
  }

  async #findMatchingStandby(
    restrictions: Restrictions,
    livenessPipe: Writable | undefined,
  ): Promise<PreparedSandbox | undefined> {
    const standby = this.#standby;
    const isMatch = standby?.mountsKey === computeMountsKey(restrictions) && standby.livenessPipe === livenessPipe;
    return isMatch && (await standby.sandbox.isReady) ? standby.sandbox : undefined;
  }

  #createLayout({ readOnlyNodes, hiddenNodes }: Restrictions, livenessPipe: Writable | undefined): SandboxLayout {
    return {
      cwd: this.#scanner.workspace.root,
      writable: this.#options.writable,
      readOnlyPaths: listRealPaths(readOnlyNodes),
      hiddenPaths: listRealPaths(hiddenNodes),
      livenessPipe,
    };
  }
}
