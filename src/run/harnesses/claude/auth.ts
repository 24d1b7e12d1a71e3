import { type Env, readEnvVariable } from "../../../core/options.ts";
import { isClaudeModel, isVariableEnabled } from "../../../providers/clouds/cloud.ts";
import { resolveEndpoint } from "../../../providers/endpoint.ts";
import { parseModel, type Vendor } from "../../../providers/vendors.ts";
import type { ResolvedModel } from "../harness.ts";

export type AuthSettings = {
  /** The environment variables that Claude Code needs. */
  variables: Env;
  /** Values to redact from errors. */
  secrets: string[];
};

/** Claude Code requires a key, but never receives a cloud's credentials: the relay authenticates those requests. */
export const CLOUD_PLACEHOLDER_KEY = "placeholder-key-for-the-relay";

/** Claude Code's variables that send Anthropic's models to a cloud, in order of precedence. */
const CLOUD_SWITCHES = [
  { variable: "CLAUDE_CODE_USE_BEDROCK", vendorName: "bedrock" },
  { variable: "CLAUDE_CODE_USE_VERTEX", vendorName: "vertex" },
];
const OAUTH_TOKEN_VARIABLE = "CLAUDE_CODE_OAUTH_TOKEN";
/** The targets of model aliases such as `opus`, and gateway settings. */
const MODEL_VARIABLE_PATTERN =
  /^(ANTHROPIC_(DEFAULT_\w+_MODEL|CUSTOM_HEADERS|BETAS)|CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS)$/;

export const isCloudModel = ({ vendor }: ResolvedModel) => vendor.resolveEndpoint !== undefined;

/** Follows Claude Code's precedence: an enabled cloud, else an API key, else an OAuth token. */
export function resolveClaudeModel(vendor: Vendor, id: string, env: Env): ResolvedModel {
  if (vendor.name !== "anthropic") return { ...resolveEndpoint(vendor, { env }), vendor, id };
  const [cloudSwitch] = getEnabledSwitches(env);
  if (cloudSwitch) {
    const cloudModel = parseModel(`${cloudSwitch.vendorName}/${isClaudeModel(id) ? id : `anthropic/${id}`}`);
    return resolveClaudeModel(cloudModel.vendor, cloudModel.id, env);
  }
  const keyVariables = [...vendor.keyVariables, OAUTH_TOKEN_VARIABLE];
  return { ...resolveEndpoint({ ...vendor, keyVariables }, { env }), vendor, id };
}

export function buildAuth(model: ResolvedModel, env: Env): AuthSettings {
  const { keyVariable = "", apiKey = "" } = model;
  // A cloud rejects the betas that only Anthropic's own API has.
  const credentialVariables = isCloudModel(model)
    ? { ANTHROPIC_API_KEY: CLOUD_PLACEHOLDER_KEY, CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS: "1" }
    : { [keyVariable]: apiKey };
  return {
    variables: { ...pickVariables(env, MODEL_VARIABLE_PATTERN), ...credentialVariables },
    secrets: [apiKey, ...findHeaderSecrets(env.ANTHROPIC_CUSTOM_HEADERS ?? "")],
  };
}

/** The names of the variables in `env` that authenticate the harness without an Anthropic API key. */
export function getAuthVariableNames(env: Env): string[] {
  const switchVariables = getEnabledSwitches(env).map(({ variable }) => variable);
  return readEnvVariable(env, OAUTH_TOKEN_VARIABLE) ? [...switchVariables, OAUTH_TOKEN_VARIABLE] : switchVariables;
}

export function pickVariables(env: Env, pattern: RegExp): Env {
  return Object.fromEntries(Object.entries(env).filter(([name]) => pattern.test(name)));
}

function getEnabledSwitches(env: Env) {
  return CLOUD_SWITCHES.filter(({ variable }) => isVariableEnabled(env, variable));
}

function findHeaderSecrets(headerLines: string): string[] {
  const matches = [...headerLines.matchAll(/^[^:\n]*(?:auth|key|token|secret|cookie)[^:\n]*:\s*(?:\w+ )?(\S+)/gim)];
  return matches.flatMap(([, value]) => value ?? []);
}
