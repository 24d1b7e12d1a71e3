import { ConfigurationError } from "../core/errors.ts";
import { type Env, readEnvVariable } from "../core/options.ts";
import type { BodyConverter, HttpRequest } from "../http/send.ts";
import { describeValue, normalizeHeaders, type ProviderOptions } from "./options.ts";
import type { Vendor } from "./vendors.ts";
import type { Wire } from "./wires/wire.ts";

export type Endpoint = {
  /** Without a trailing slash. Gemini's ends in its API version, and Anthropic's does not. */
  baseUrl: string;
  apiKey: string | undefined;
  /** The variable that the key came from. */
  keyVariable?: string;
  /** Called for each attempt, in place of `apiKey`. */
  getApiKey?(): Promise<string>;
  /** Called for each attempt that has no key. Returns a signature, or the headers of a cloud's credential chain. */
  getAuthHeaders?(request: HttpRequest, url: URL): Promise<Record<string, string>>;
  /** The optional peer that finds the credentials. `load` checks that it is installed, and requests nothing. */
  credentialLibrary?: { name: string; load(): Promise<unknown> };
  /** For a host that streams in a format other than server-sent events. */
  loadBodyConverter?(): Promise<BodyConverter>;
  /** Returns the variant of `wire` that this host serves. */
  adaptWire?(wire: Wire, customHeaders: Record<string, string>): Wire;
};

export type EndpointOptions = Pick<ProviderOptions, "apiKey" | "baseUrl" | "env">;

export const API_VERSION_SUFFIX = /\/v\d+((alpha|beta)\d*)?$/;
const SECRET_NAME = /auth|key|token|secret|cookie|password|^sig|^code$/i;

/** Resolves the base URL and the key. A key from the environment goes only to the vendor's origin. */
export function resolveEndpoint(vendor: Vendor, options: EndpointOptions = {}): Endpoint {
  if (vendor.resolveEndpoint) return vendor.resolveEndpoint(vendor, options);
  const { env = process.env } = options;
  const { urlVariable, defaultUrl } = readDefaultUrl(vendor, env);
  const hasUrlOption = options.baseUrl !== undefined;
  const url = hasUrlOption ? parseUrl("baseUrl", options.baseUrl, vendor) : parseUrl(urlVariable, defaultUrl, vendor);
  const baseUrl = url.origin + normalizeBasePath(url, vendor) + url.search;
  if (typeof options.apiKey === "function")
    return { baseUrl, apiKey: undefined, getApiKey: wrapKeyFunction(options.apiKey) };
  const isThirdPartyOrigin = !isVendorOrigin(url, vendor, env);

  const readsKeyFromEnv = options.apiKey === undefined && !isThirdPartyOrigin;
  const keyVariable = readsKeyFromEnv ? findDefinedVariable(env, vendor.keyVariables) : undefined;
  const apiKey = normalizeApiKey(keyVariable ?? "apiKey", keyVariable ? env[keyVariable] : options.apiKey);
  if (apiKey === undefined && !isThirdPartyOrigin && !vendor.keyOptional) {
    const hint = readsKeyFromEnv ? `Set ${vendor.keyVariables.join(" or ")}.` : "The apiKey option is empty.";
    throw new ConfigurationError(`There is no API key for ${vendor.name}. ${hint}`, { option: "apiKey" });
  }
  return keyVariable ? { baseUrl, apiKey, keyVariable } : { baseUrl, apiKey };
}

/** True if each attempt must pass through `authorizeRequest`. */
export function needsAuthorization({ getApiKey, getAuthHeaders, loadBodyConverter }: Endpoint): boolean {
  return Boolean(getApiKey ?? getAuthHeaders ?? loadBodyConverter);
}

export function buildRequestUrl(baseUrl: string, path: string): URL {
  const [urlWithoutQuery = "", query] = baseUrl.split(/\?(.*)/);
  const url = new URL(urlWithoutQuery + path);
  if (query) url.search += url.search ? `&${query}` : query;
  return url;
}

/** Reads the header variables of the vendor's official SDK. Like a key, they apply only to the vendor's origin. */
export function readEnvHeaders(vendor: Vendor, baseUrl: string, env: Env): Record<string, string> {
  const headers: Record<string, string> = {};
  for (const [name, variable] of Object.entries(vendor.headerVariables ?? {})) {
    const value = env[variable]?.trim();
    if (value) headers[name] = value;
  }
  const headerLines = (vendor.customHeadersVariable && env[vendor.customHeadersVariable]) || "";
  for (const line of headerLines.split("\n")) {
    const colonIndex = line.indexOf(":");
    if (colonIndex > 0) headers[line.slice(0, colonIndex).trim()] = line.slice(colonIndex + 1).trim();
  }
  const hasHeaders = Object.keys(headers).length > 0;
  return hasHeaders && isVendorOrigin(new URL(baseUrl), vendor, env) ? normalizeHeaders(headers) : {};
}

/** Returns the values of the headers or query parameters whose names suggest a credential. */
export function findSecretValues(entries: [name: string, value: string][]): string[] {
  return entries.flatMap(([name, value]) => (SECRET_NAME.test(name) ? value.replace(/^(bearer|basic) /i, "") : []));
}

export function findDefinedVariable(env: Env, names: readonly string[]): string | undefined {
  return names.find((name) => readEnvVariable(env, name));
}

function readDefaultUrl(vendor: Vendor, env: Env): { urlVariable: string | undefined; defaultUrl: string } {
  const urlVariable = findDefinedVariable(env, vendor.baseUrlVariables);
  return { urlVariable, defaultUrl: (urlVariable && env[urlVariable]) ?? vendor.baseUrl };
}

/** True for the vendor's public origin, and for the origin in its base URL variable. */
export function isVendorOrigin(url: URL, vendor: Vendor, env: Env): boolean {
  const vendorUrls = [readDefaultUrl(vendor, env).defaultUrl, vendor.baseUrl];
  return vendorUrls.some((vendorUrl) => URL.canParse(vendorUrl) && new URL(vendorUrl).origin === url.origin);
}

// These messages omit the value: it may be a key in the wrong variable, or a URL with a password.
function parseUrl(source = "baseUrl", text: unknown, vendor: Vendor): URL {
  const url = URL.canParse(String(text)) ? new URL(String(text)) : undefined;
  if (url?.protocol !== "http:" && url?.protocol !== "https:") {
    throw new ConfigurationError(
      `${source} must be an http:// or https:// URL, such as ${vendor.baseUrl}, received ${describeValue(text)}`,
    );
  }
  if (url.username || url.password) {
    throw new ConfigurationError(
      `${source} must not contain a user name or password. Pass credentials in apiKey or headers.`,
    );
  }
  return url;
}

function normalizeBasePath(url: URL, { wires, baseUrl }: Vendor): string {
  // The SDKs of Groq and Cerebras take the origin alone as their base URL.
  const path = (url.href === `${new URL(baseUrl).origin}/` ? new URL(baseUrl) : url).pathname.replace(/\/+$/, "");
  if (wires[0] === "anthropic") return path.replace(/\/v1$/, "");
  return wires[0] === "gemini" && !API_VERSION_SUFFIX.test(path) ? `${path}/v1beta` : path;
}

function wrapKeyFunction(getKey: () => string | Promise<string>): () => Promise<string> {
  return async () => {
    const result = await getKey();
    const apiKey = normalizeApiKey("The result of apiKey", result);
    if (apiKey) return apiKey;
    throw new ConfigurationError(`apiKey must return a non-empty string, received ${describeValue(result)}`, {
      option: "apiKey",
    });
  };
}

/** Trims the key, because a key read from a file ends in a newline. */
function normalizeApiKey(source: string, key: unknown): string | undefined {
  if (key === undefined) return undefined;
  if (typeof key !== "string") throw new ConfigurationError(`${source} must be a string, received ${typeof key}`);
  if (/[^ -~]/.test(key.trim())) {
    throw new ConfigurationError(
      `${source} must contain only printable ASCII characters, received a key with a line break or another character`,
    );
  }
  return key.trim() || undefined;
}
