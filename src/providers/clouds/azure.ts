import { ConfigurationError } from "../../core/errors.ts";
import type { Env } from "../../core/options.ts";
import type { Endpoint, EndpointOptions } from "../endpoint.ts";
import type { Vendor } from "../vendors.ts";
import { buildBearerHeaders, type Wire } from "../wires/wire.ts";
import { hasExplicitUrl, isClaudeModel, readHostLabel, removeClaudePrefix, resolveCloudEndpoint } from "./cloud.ts";

/** The portal shows the endpoint with any of these paths, which all lead to the same resource. */
const API_PATH = /\/(openai|anthropic|api\/projects)(\/.*)?$/;
const CLAUDE_KEY_VARIABLE = "ANTHROPIC_FOUNDRY_API_KEY";
const OPENAI_KEY_VARIABLE = "AZURE_OPENAI_API_KEY";

/** Azure OpenAI, and the other Foundry models that share its API. */
export const azureVendor: Vendor = {
  name: "azure",
  baseUrl: "https://RESOURCE.openai.azure.com",
  keyVariables: [OPENAI_KEY_VARIABLE, "AZURE_API_KEY"],
  baseUrlVariables: ["AZURE_BASE_URL", "AZURE_OPENAI_ENDPOINT"],
  wires: ["responses", "chat"],
  supportsFullResponsesApi: true,
  selectVariant: (model) => (isClaudeModel(model) ? azureClaudeVendor : azureVendor),
  resolveEndpoint: resolveAzureEndpoint,
};

const azureClaudeVendor: Vendor = {
  ...azureVendor,
  keyVariables: [CLAUDE_KEY_VARIABLE, "AZURE_API_KEY"],
  baseUrlVariables: ["AZURE_BASE_URL", "ANTHROPIC_FOUNDRY_BASE_URL"],
  wires: ["anthropic"],
  defaultOutputTokens: 64_000,
};

function resolveAzureEndpoint(vendor: Vendor, options: EndpointOptions): Endpoint {
  const { env = process.env } = options;
  const isClaude = vendor.wires.includes("anthropic");
  const resource = isClaude ? readHostLabel(env, ["ANTHROPIC_FOUNDRY_RESOURCE"]) : undefined;
  if (!resource && !hasExplicitUrl(vendor, options)) {
    const variables = isClaude ? "ANTHROPIC_FOUNDRY_RESOURCE or ANTHROPIC_FOUNDRY_BASE_URL" : "AZURE_OPENAI_ENDPOINT";
    throw new ConfigurationError(`azure needs the endpoint of a resource. Set ${variables}.`, { option: "baseUrl" });
  }
  const { endpoint, usesCredentialChain } = resolveCloudEndpoint(
    resource ? { ...vendor, baseUrl: `https://${resource}.services.ai.azure.com` } : vendor,
    options,
    (path) => path.replace(API_PATH, "") + (isClaude ? "/anthropic" : "/openai/v1"),
  );
  // A URL that is copied from the portal has the version of the older, dated API.
  const url = new URL(endpoint.baseUrl);
  if (/^\d{4}-/.test(url.searchParams.get("api-version") ?? "")) url.searchParams.delete("api-version");

  const usesToken = usesCredentialChain || endpoint.getApiKey !== undefined;
  const keyHeader = isClaude ? "x-api-key" : "api-key";
  return {
    ...endpoint,
    ...(usesCredentialChain && createChainCredentials(env, isClaude ? CLAUDE_KEY_VARIABLE : OPENAI_KEY_VARIABLE)),
    baseUrl: url.href,
    adaptWire: (wire) => adaptWire(wire, usesToken ? undefined : keyHeader),
  };
}

function createChainCredentials(env: Env, keyVariable: string): Partial<Endpoint> {
  const importCredentials = () => import("./azure-credentials.ts");
  return {
    getApiKey: async () => (await importCredentials()).getEntraToken(env, keyVariable),
    credentialLibrary: {
      name: "@azure/identity",
      load: async () => (await importCredentials()).importAzureLibrary(keyVariable),
    },
  };
}

/** A resource key goes in `keyHeader`. Without that header, the credential is an Entra bearer token. */
function adaptWire(wire: Wire, keyHeader: string | undefined): Wire {
  return {
    ...wire,
    buildHeaders: ({ apiKey }, settings, customHeaders) => ({
      ...wire.buildHeaders({ apiKey: undefined }, settings, customHeaders),
      ...(keyHeader && apiKey ? { secretHeaders: { [keyHeader]: apiKey } } : buildBearerHeaders({ apiKey })),
    }),
    buildBody: (parts, settings) => {
      const body = wire.buildBody(parts, settings);
      return { ...body, model: removeClaudePrefix(String(body.model)) };
    },
  };
}
