import { ConfigurationError } from "../../core/errors.ts";
import { type Env, readEnvVariable } from "../../core/options.ts";
import { API_VERSION_SUFFIX, type Endpoint, type EndpointOptions, findDefinedVariable } from "../endpoint.ts";
import type { Vendor } from "../vendors.ts";
import { buildBearerHeaders } from "../wires/wire.ts";
import {
  encodePathSegment,
  isClaudeModel,
  isVariableEnabled,
  readHostLabel,
  removeClaudePrefix,
  resolveCloudEndpoint,
} from "./cloud.ts";
import { createMessagesAdapter } from "./messages-wire.ts";

const PROJECT_VARIABLES = ["GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT"];
const CLAUDE_URL_VARIABLE = "ANTHROPIC_VERTEX_BASE_URL";
const MODEL_REGION_PREFIX = "VERTEX_REGION_";
const ACCESS_TOKEN_PREFIX = "ya29.";

/** Gemini on Vertex AI. */
export const vertexVendor: Vendor = {
  name: "vertex",
  baseUrl: "https://aiplatform.googleapis.com",
  keyVariables: ["VERTEX_API_KEY"],
  baseUrlVariables: ["VERTEX_BASE_URL", "GOOGLE_VERTEX_BASE_URL"],
  wires: ["gemini"],
  selectVariant(model) {
    if (isClaudeModel(model)) {
      return {
        ...vertexVendor,
        baseUrlVariables: ["VERTEX_BASE_URL", CLAUDE_URL_VARIABLE],
        wires: ["anthropic"],
        defaultOutputTokens: 64_000,
        resolveEndpoint: (vendor, options) => resolveClaudeEndpoint(vendor, options, model),
      };
    }
    // Open models are named `publisher/model`.
    const isOpenModel = model.includes("/") && !model.startsWith("models/");
    return isOpenModel
      ? { ...vertexVendor, wires: ["chat"], usesMaxTokens: true, resolveEndpoint: resolveChatEndpoint }
      : vertexVendor;
  },
  resolveEndpoint: resolveGeminiEndpoint,
};

function resolveGeminiEndpoint(vendor: Vendor, options: EndpointOptions): Endpoint {
  const { env = process.env } = options;
  // As in Google's SDK, a project takes precedence over GOOGLE_API_KEY.
  const hasProject = findDefinedVariable(env, PROJECT_VARIABLES) !== undefined;
  const keyVariables = hasProject ? vendor.keyVariables : [...vendor.keyVariables, "GOOGLE_API_KEY"];
  const key = options.apiKey ?? readEnvVariable(env, findDefinedVariable(env, keyVariables) ?? "");
  const usesExpressKey = typeof key === "string" && !key.trim().startsWith(ACCESS_TOKEN_PREFIX);
  const endpoint = resolveVertexEndpoint({ ...vendor, keyVariables }, options, {
    projectVariables: PROJECT_VARIABLES,
    locationVariables: ["GOOGLE_CLOUD_LOCATION"],
    version: "/v1beta1",
    collection: "/publishers/google",
    isProjectOptional: usesExpressKey,
  });
  return usesExpressKey
    ? endpoint
    : { ...endpoint, adaptWire: (wire) => ({ ...wire, buildHeaders: buildBearerHeaders }) };
}

function resolveChatEndpoint(vendor: Vendor, options: EndpointOptions): Endpoint {
  return resolveVertexEndpoint(vendor, options, {
    projectVariables: PROJECT_VARIABLES,
    locationVariables: ["GOOGLE_CLOUD_LOCATION"],
    version: "/v1",
    collection: "/endpoints/openapi",
  });
}

function resolveClaudeEndpoint(vendor: Vendor, options: EndpointOptions, model: string): Endpoint {
  const { env = process.env, baseUrl } = options;
  // Anthropic's SDK adds no version to the URL in its variable.
  const hasVersionInUrl = !baseUrl && findDefinedVariable(env, vendor.baseUrlVariables) === CLAUDE_URL_VARIABLE;
  const endpoint = resolveVertexEndpoint(vendor, options, {
    projectVariables: ["ANTHROPIC_VERTEX_PROJECT_ID", ...PROJECT_VARIABLES],
    locationVariables: [...findModelRegionVariables(env, model), "CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION"],
    version: hasVersionInUrl ? "" : "/v1",
    collection: "/publishers/anthropic",
  });
  const adaptWire = createMessagesAdapter({
    legacyVersion: "vertex-2023-10-16",
    getPath(modelId, stream) {
      const vertexId = removeClaudePrefix(modelId).replace(/-(\d{8})$/, "@$1");
      return `/models/${encodePathSegment(vertexId)}:${stream ? "streamRawPredict" : "rawPredict"}`;
    },
  });
  return { ...endpoint, adaptWire };
}

type EndpointLayout = {
  projectVariables: string[];
  locationVariables: string[];
  /** Added to a base URL that does not end in a version. */
  version: string;
  /** The path after the project and the location. */
  collection: string;
  isProjectOptional?: boolean;
};

function resolveVertexEndpoint(vendor: Vendor, options: EndpointOptions, layout: EndpointLayout): Endpoint {
  const { env = process.env } = options;
  const project = readEnvVariable(env, findDefinedVariable(env, layout.projectVariables) ?? "");
  if (!project && !layout.isProjectOptional) {
    throw new ConfigurationError(`vertex needs a project id. Set ${layout.projectVariables[0]}.`);
  }
  const location = readHostLabel(env, layout.locationVariables) ?? "global";
  const parentPath = project ? `/projects/${encodePathSegment(project)}/locations/${location}` : "";
  const { endpoint, usesCredentialChain } = resolveCloudEndpoint(
    { ...vendor, baseUrl: `https://${getHostname(location)}` },
    options,
    (path) => path + (API_VERSION_SUFFIX.test(path) ? "" : layout.version) + parentPath + layout.collection,
  );
  if (!project || !usesCredentialChain || isVariableEnabled(env, "CLAUDE_CODE_SKIP_VERTEX_AUTH")) return endpoint;
  const importCredentials = () => import("./google-credentials.ts");
  return {
    ...endpoint,
    getAuthHeaders: async () => (await importCredentials()).getGoogleHeaders(env, project),
    credentialLibrary: {
      name: "google-auth-library",
      load: async () => (await importCredentials()).importGoogleLibrary(),
    },
  };
}

function getHostname(location: string): string {
  if (location === "global") return "aiplatform.googleapis.com";
  const isMultiRegion = location === "us" || location === "eu";
  return isMultiRegion ? `aiplatform.${location}.rep.googleapis.com` : `${location}-aiplatform.googleapis.com`;
}

/** Claude Code's variables for one model, which have the family before or after the version: `CLAUDE_4_5_SONNET`. */
function findModelRegionVariables(env: Env, model: string): string[] {
  const normalizeName = (name: string) => {
    const undatedName = name.toLowerCase().replace(/(-v\d)?[-@]\d{8}$|_0(?!\d)/, "");
    return [undatedName.match(/[a-z]+/g), undatedName.match(/\d+/g)].join();
  };
  const modelName = normalizeName(removeClaudePrefix(model));
  return Object.keys(env).filter(
    (name) =>
      name.startsWith(MODEL_REGION_PREFIX) && normalizeName(name.slice(MODEL_REGION_PREFIX.length)) === modelName,
  );
}
