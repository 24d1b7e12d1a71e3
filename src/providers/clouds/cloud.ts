// Endpoint resolution for Azure, Bedrock and Vertex. A cloud's URL and credentials are computed, and its wire depends on the model.
import { ConfigurationError } from "../../core/errors.ts";
import { type Env, readEnvVariable } from "../../core/options.ts";
import {
  type Endpoint,
  type EndpointOptions,
  findDefinedVariable,
  isVendorOrigin,
  resolveEndpoint,
} from "../endpoint.ts";
import type { Vendor } from "../vendors.ts";

/** Marks a Claude model whose id does not show it: a deployment name or an ARN. The prefix is not sent. */
const CLAUDE_PREFIX = /^anthropic\//;
/** A region or a resource name becomes part of a host name. */
const HOST_LABEL = /^[a-z\d][a-z\d-]*$/i;

export const isClaudeModel = (model: string) => CLAUDE_PREFIX.test(model) || /claude/i.test(model);

export const removeClaudePrefix = (model: string) => model.replace(CLAUDE_PREFIX, "");

/** Keeps `:` and `@`, as the official SDKs do. */
export function encodePathSegment(segment: string): string {
  return encodeURIComponent(segment).replaceAll("%3A", ":").replaceAll("%40", "@");
}

export function isVariableEnabled(env: Env, name: string): boolean {
  return /^(1|true|yes|on)$/i.test(readEnvVariable(env, name) ?? "");
}

/** Reads the first of `names` that is set, and checks that its value cannot change the domain of a URL. */
export function readHostLabel(env: Env, names: readonly string[]): string | undefined {
  const name = findDefinedVariable(env, names);
  const value = name && readEnvVariable(env, name);
  if (value === undefined || HOST_LABEL.test(value)) return value;
  throw new ConfigurationError(
    `${name} must contain only letters, digits and hyphens, received a string of length ${value.length}`,
  );
}

export function hasExplicitUrl(vendor: Vendor, { baseUrl, env = process.env }: EndpointOptions): boolean {
  return baseUrl !== undefined || findDefinedVariable(env, vendor.baseUrlVariables) !== undefined;
}

type CloudEndpoint = {
  endpoint: Endpoint;
  /** No key or credential header was given, and the origin is the cloud's own or the one in its URL variable. */
  usesCredentialChain: boolean;
};

/** Applies the usual rules for the URL and the key, and lets `getPath` complete the path. */
export function resolveCloudEndpoint(
  vendor: Vendor,
  options: EndpointOptions,
  getPath: (path: string) => string,
): CloudEndpoint {
  // With the Chat wire, `resolveEndpoint` leaves the path as it is.
  const endpoint = resolveEndpoint(
    { ...vendor, resolveEndpoint: undefined, wires: ["chat"], keyOptional: true },
    options,
  );
  const url = new URL(endpoint.baseUrl);
  const baseUrl = url.origin + getPath(url.pathname.replace(/\/$/, "")) + url.search;
  const hasCredentials = options.apiKey !== undefined || endpoint.apiKey !== undefined || vendor.keyOptional;
  return {
    endpoint: { ...endpoint, baseUrl },
    usesCredentialChain: !hasCredentials && isVendorOrigin(url, vendor, options.env ?? process.env),
  };
}
