import { type ChildProcess, execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, existsSync, openSync } from "node:fs";
import { constants } from "node:os";
import { join } from "node:path";
import type { Duplex, Writable } from "node:stream";
import { addAbortListener, createDeferred } from "../../core/async.ts";
import { ConfigurationError, tryOrUndefined } from "../../core/errors.ts";
import { buildBubblewrapArguments } from "./bubblewrap-arguments.ts";
import type { PreparedSandbox, ResolvedSandboxOptions, SandboxCommand, SandboxLayout } from "./sandbox.ts";
import { findToolchains, isUnderAny, listSearchPath } from "./toolchains.ts";

const ARGUMENTS_DESCRIPTOR = 3;
const CONTROL_DESCRIPTOR = 4;
const FIRST_EMPTY_DESCRIPTOR = 6;
const MAX_SETUP_OUTPUT_LENGTH = 1000;

/** Node's pipes are sockets, on which `> /dev/stderr` fails. `cat` supplies one real pipe for both streams. */
const HOST_SCRIPT = 'exec "$@" > >(exec /bin/cat) 2>&1';
/** Reports that the sandbox is set up, then waits for the command. If the host has died, one of the two steps fails. */
const SANDBOX_SCRIPT = `printf . >&${CONTROL_DESCRIPTOR} && IFS= read -r -d '' -u ${CONTROL_DESCRIPTOR} && exec bash -c "$REPLY"`;

const INSTALL_ADVICE = "Install it with `sudo apt install bubblewrap` or `sudo dnf install bubblewrap`.";
const NAMESPACE_ADVICE =
  "bubblewrap needs unprivileged user namespaces, which a container or an AppArmor profile may forbid.";

const hardeningByProgram = new Map<string, Promise<string[]>>();

/** Resolves once bubblewrap has its arguments, so that the setup proceeds even while the event loop is blocked. */
export async function startBubblewrap(
  layout: SandboxLayout,
  options: ResolvedSandboxOptions,
): Promise<PreparedSandbox> {
  const { cwd, livenessPipe } = layout;
  const writablePaths = [cwd, ...options.mounts.filter(({ writable }) => writable).map(({ path }) => path)];
  const program = findBubblewrap(writablePaths);
  const hardeningArguments = await detectHardeningArguments(program);
  const toolchains = findToolchains(writablePaths);
  const { args, emptyDescriptorCount } = buildBubblewrapArguments(layout, options, toolchains, FIRST_EMPTY_DESCRIPTOR);

  const emptyDescriptor = openSync("/dev/null", "r");
  const emptyDescriptors = Array<number>(emptyDescriptorCount).fill(emptyDescriptor);
  const commandLine = [program, "--args", String(ARGUMENTS_DESCRIPTOR), "/bin/bash", "-c", SANDBOX_SCRIPT];
  let child: ChildProcess;
  try {
    // A command can read the environment of bubblewrap itself through /proc, so that is empty.
    child = spawn("/bin/bash", ["-c", HOST_SCRIPT, "bash", ...commandLine], {
      env: {},
      cwd: "/",
      detached: true,
      stdio: ["ignore", "pipe", "ignore", "pipe", "pipe", livenessPipe ?? "ignore", ...emptyDescriptors],
    });
  } finally {
    closeSync(emptyDescriptor);
  }
  await once(child, "spawn");

  const sandbox = new BubblewrapSandbox(child);
  // If bubblewrap exits before it has read its arguments, its output has the reason.
  const argumentsPipe = (child.stdio[ARGUMENTS_DESCRIPTOR] as Writable).on("error", () => {});
  await new Promise<void>((resolve) => argumentsPipe.end([...args, ...hardeningArguments].join("\0"), resolve));
  return sandbox;
}

/** A bubblewrap process that runs `SANDBOX_SCRIPT`. */
class BubblewrapSandbox implements PreparedSandbox {
  readonly isReady: Promise<boolean>;
  readonly #child: ChildProcess;
  readonly #controlPipe: Duplex;
  readonly #exitCode: Promise<number>;
  #hasClosed = false;
  #setupOutput = "";
  #onOutput = (chunk: Buffer) => {
    if (this.#setupOutput.length < MAX_SETUP_OUTPUT_LENGTH) this.#setupOutput += chunk.toString();
  };

  constructor(child: ChildProcess) {
    const readiness = createDeferred<boolean>();
    this.isReady = readiness.promise;
    this.#child = child;
    this.#controlPipe = child.stdio[CONTROL_DESCRIPTOR] as Duplex;
    this.#controlPipe.on("data", () => readiness.resolve(true)).on("error", () => {});
    child.stdout?.on("data", (chunk) => this.#onOutput(chunk));
    // The command's processes inherit the control pipe, so "close" follows their exit.
    this.#exitCode = new Promise((resolve) =>
      child.once("close", (exitCode, signalName) => {
        this.#hasClosed = true;
        readiness.resolve(false);
        resolve(exitCode ?? 128 + constants.signals[signalName ?? "SIGKILL"]);
      }),
    );
  }

  async runCommand({ command, signal, onOutput }: SandboxCommand): Promise<{ exitCode: number }> {
    signal.throwIfAborted();
    const removeAbortListener = addAbortListener(signal, () => this[Symbol.dispose]());
    const isReady = await this.isReady;
    if (isReady && !signal.aborted) {
      this.#onOutput = onOutput;
      this.#controlPipe.write(`${command}\0`);
    }
    const exitCode = await this.#exitCode;
    removeAbortListener();
    if (isReady || signal.aborted) return { exitCode };
    throw new ConfigurationError(`The sandbox could not start: ${this.#setupOutput.trim()}. ${NAMESPACE_ADVICE}`);
  }

  [Symbol.dispose](): void {
    if (this.#hasClosed) return;
    tryOrUndefined(() => process.kill(-(this.#child.pid as number), "SIGKILL"));
    // Before `--die-with-parent` takes effect, the script can survive the signal. It exits at the end of its input.
    this.#controlPipe.end();
  }
}

/** Skips the entries of PATH that a command can write, such as the workspace's `node_modules/.bin`. */
function findBubblewrap(writablePaths: readonly string[]): string {
  if (process.platform !== "linux") {
    throw new ConfigurationError(
      `write and check need bubblewrap, which runs only on Linux, not on ${process.platform}. Use a Linux machine (\`sudo apt install bubblewrap\`), or pass a Sandbox as the option sandbox.`,
    );
  }
  const candidates = listSearchPath().map((directory) => join(directory, "bwrap"));
  const program = candidates.find((path) => existsSync(path) && !isUnderAny(writablePaths, path));
  if (program) return program;
  throw new ConfigurationError(`write and check need bubblewrap, but bwrap is not on PATH. ${INSTALL_ADVICE}`);
}

/** Forbids nested user namespaces where bubblewrap can: from version 0.8, and with a writable /proc/sys. */
function detectHardeningArguments(program: string): Promise<string[]> {
  const args = ["--unshare-user", "--disable-userns"];
  const result =
    hardeningByProgram.get(program) ??
    new Promise<string[]>((resolve) => {
      const probeArguments = [...args, "--ro-bind", "/", "/", "/bin/true"];
      execFile(program, probeArguments, { env: {} }, (error) => resolve(error ? [] : args));
    });
  hardeningByProgram.set(program, result);
  return result;
}
