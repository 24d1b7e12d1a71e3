import type { ContextPolicy } from "../../agent/context.ts";
import type { Host, RuntimeSession } from "../../agent/host.ts";
import type { ToolSchema } from "../../core/completion.ts";
import type { Env } from "../../core/options.ts";
import type { Endpoint } from "../../providers/endpoint.ts";
import type { RequestTier } from "../../providers/flex.ts";
import type { Vendor, WireName } from "../../providers/vendors.ts";
import type { Builtin } from "../../tools/builtin/builtin-tools.ts";

export type Capabilities = {
  builtins: Builtin[];
  /** The model receives the images that tools return. */
  imageToolResults: boolean;
  /** Requests name the previous response instead of resending the history. */
  responseChaining: boolean;
  /** A restart or a fallback continues the exact transcript, and not from a briefing. */
  transcriptResume: boolean;
  /** The `context` option is supported. */
  contextPolicy: boolean;
  /** `costUsd` is known without `prices`. */
  reportsCost: boolean;
};

/** A runtime's metadata, which is in the start-up chunk. All other code of a harness is behind `load`. */
export interface Harness {
  defaultModel?: string;
  /** The vendor of a model id that has no vendor prefix. */
  defaultVendor?: string;
  /** Absent when the harness supports every wire. */
  wires?: readonly WireName[];
  /** The accepted values of `reasoningEffort`. Absent when the vendor validates it. */
  reasoningEfforts?: readonly string[];
  /** Throws `ConfigurationError` when one of the harness's environment variables is invalid. */
  getCapabilities(vendor: Vendor, env: Env): Capabilities;
  /** Imports the SDK. Throws `ConfigurationError`, with the install command, when it is missing or unsupported. */
  load(): Promise<Adapter>;
}

export type ResolvedModel = Endpoint & { vendor: Vendor; id: string };

export type AdapterOptions = {
  model: ResolvedModel;
  env: Env;
  system: string | undefined;
  /** The adapter registers these tools with its runtime, and resolves each call with `host.result`. */
  tools: readonly ToolSchema[];
  /** An absolute path. */
  cwd: string | undefined;
  reasoningEffort: string | undefined;
  maxOutputTokens: number | undefined;
  temperature?: number;
  tier?: RequestTier;
  requestTimeoutMs: number;
  /** The maximum time between two chunks of a response. */
  idleTimeoutMs: number;
  /** Aborts with the caller's signal, or at the run's time limit. `send` must then settle immediately. */
  signal: AbortSignal;
  /** Only for a harness with the `contextPolicy` capability. */
  context?: ContextPolicy;
};

export interface Adapter {
  open(options: AdapterOptions, host: Host): Promise<HarnessSession>;
}

/** Request failures go to the host, so `send` rejects only when the runtime itself fails. */
export interface HarnessSession extends RuntimeSession {
  /** Releases every child process, socket, timer and file, and never rejects. Returns the cost, if the runtime knows it. */
  close(): Promise<{ costUsd?: number }>;
}
