import { ConfigurationError } from "../../core/errors.ts";
import type { Endpoint, EndpointOptions } from "../endpoint.ts";
import type { Vendor } from "../vendors.ts";
import type { SigningScope } from "./aws-credentials.ts";
import {
  encodePathSegment,
  hasExplicitUrl,
  isClaudeModel,
  isVariableEnabled,
  readHostLabel,
  removeClaudePrefix,
  resolveCloudEndpoint,
} from "./cloud.ts";
import { createMessagesAdapter } from "./messages-wire.ts";

const MANTLE_HOST = /(^|\.)bedrock-mantle\./;
const RESPONSES_MODELS = /(^|\.)openai\.gpt-\d/;
/** The prefix of the inference profile that keeps requests within a region's geography. */
const GEOGRAPHIES: [region: RegExp, profilePrefix: string][] = [
  [/^us-gov-/, "us-gov"],
  [/^us-/, "us"],
  [/^eu-/, "eu"],
  [/^ap-/, "apac"],
];

/** Bedrock's OpenAI-compatible API. */
export const bedrockVendor: Vendor = {
  name: "bedrock",
  baseUrl: "https://bedrock-runtime.REGION.amazonaws.com",
  keyVariables: ["AWS_BEARER_TOKEN_BEDROCK", "BEDROCK_API_KEY"],
  baseUrlVariables: ["BEDROCK_BASE_URL", "AWS_BEDROCK_BASE_URL", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"],
  wires: ["chat"],
  selectVariant(model) {
    if (isClaudeModel(model)) return bedrockClaudeVendor;
    return RESPONSES_MODELS.test(model) ? { ...bedrockVendor, wires: ["responses", "chat"] } : bedrockVendor;
  },
  resolveEndpoint: resolveBedrockEndpoint,
};

const bedrockClaudeVendor: Vendor = {
  ...bedrockVendor,
  baseUrlVariables: ["BEDROCK_BASE_URL", "ANTHROPIC_BEDROCK_BASE_URL", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"],
  wires: ["anthropic"],
  // Bedrock reserves the output limit against the account's token quota when it admits a request.
  defaultOutputTokens: 32_000,
};

function resolveBedrockEndpoint(vendor: Vendor, options: EndpointOptions): Endpoint {
  const { env = process.env } = options;
  const isClaude = vendor.wires.includes("anthropic");
  const region = readHostLabel(env, ["AWS_REGION", "AWS_DEFAULT_REGION"]);
  if (!region && !hasExplicitUrl(vendor, options)) throw createMissingRegionError();
  const { endpoint, usesCredentialChain } = resolveCloudEndpoint(
    region ? { ...vendor, baseUrl: `https://bedrock-runtime.${region}.amazonaws.com` } : vendor,
    options,
    (path) => (isClaude || path.endsWith("/v1") ? path : `${path}/openai/v1`),
  );
  const { hostname, pathname } = new URL(endpoint.baseUrl);
  const usesInvokeModel = isClaude && !pathname.endsWith("/anthropic");
  const needsSignature = usesCredentialChain && !isVariableEnabled(env, "CLAUDE_CODE_SKIP_BEDROCK_AUTH");
  if (needsSignature && !region) throw createMissingRegionError();
  const service = MANTLE_HOST.test(hostname) ? "bedrock-mantle" : "bedrock";

  return {
    ...endpoint,
    ...(needsSignature && region && createChainCredentials({ env, region, service })),
    ...(usesInvokeModel && {
      adaptWire: createInvokeAdapter(region),
      loadBodyConverter: async () => (await import("./event-stream.ts")).convertEventStream,
    }),
  };
}

function createChainCredentials(scope: SigningScope): Partial<Endpoint> {
  const importCredentials = () => import("./aws-credentials.ts");
  return {
    getAuthHeaders: async (request, url) => (await importCredentials()).signRequest(request, url, scope),
    credentialLibrary: { name: "the AWS SDK", load: async () => (await importCredentials()).importAwsLibraries() },
  };
}

function createMissingRegionError(): ConfigurationError {
  return new ConfigurationError("bedrock needs a region. Set AWS_REGION, for example to us-east-1.");
}

function createInvokeAdapter(region: string | undefined): Endpoint["adaptWire"] {
  return createMessagesAdapter({
    legacyVersion: "bedrock-2023-05-31",
    getPath: (model, stream) =>
      `/model/${encodePathSegment(toBedrockModelId(model, region))}/${stream ? "invoke-with-response-stream" : "invoke"}`,
    buildFields: (betas) => ({ stream: undefined, anthropic_beta: betas }),
  });
}

/** Converts one of Anthropic's own ids to the inference profile for `region`. Any other id is already Bedrock's. */
function toBedrockModelId(model: string, region = ""): string {
  const id = removeClaudePrefix(model);
  if (!id.startsWith("claude-")) return id;
  const profilePrefix = GEOGRAPHIES.find(([pattern]) => pattern.test(region))?.[1] ?? "global";
  return `${profilePrefix}.anthropic.${id}${/-\d{8}$/.test(id) ? "-v1:0" : ""}`;
}
