import { OptionError } from "../core/errors.ts";
import { azureVendor } from "./clouds/azure.ts";
import { bedrockVendor } from "./clouds/bedrock.ts";
import { vertexVendor } from "./clouds/vertex.ts";
import type { Endpoint, EndpointOptions } from "./endpoint.ts";
import { GEMINI_IMAGE_SUBTYPES, WEB_IMAGE_SUBTYPES } from "./media/media-type.ts";

export type WireName = "chat" | "responses" | "anthropic" | "gemini";

export interface Vendor {
  /** The lower-case name that `createLLM` takes. */
  name: string;
  baseUrl: string;
  /** Variable names, in order of precedence. */
  keyVariables: readonly string[];
  baseUrlVariables: readonly string[];
  keyOptional?: boolean;
  /** Maps a header name to the environment variable that holds its value. */
  headerVariables?: Readonly<Record<string, string>>;
  /** The environment variable that holds additional headers, one `Name: value` on each line. */
  customHeadersVariable?: string;
  /** Truncates a prompt that exceeds the context window, and reports no error. */
  truncatesPrompts?: boolean;
  /** The first wire is the default on the vendor's own host. */
  wires: readonly WireName[];
  /** Model ids with this prefix need no vendor name. */
  modelPrefix?: string;
  /** The output token limit to send if the caller sets none. */
  defaultOutputTokens?: number;
  /** Overrides the wire's `callIdPattern`. */
  callIdPattern?: RegExp;
  /** Accepts `reasoning.summary`, and media inside a tool result, on the Responses wire. */
  supportsFullResponsesApi?: boolean;
  /** The supported image subtypes, if they are the same for all models. */
  imageTypes?: readonly string[];

  /** For a cloud, whose wire and variables depend on the model: returns the vendor entry for `model`. */
  selectVariant?(model: string): Vendor;
  /** For a cloud, whose URL and credentials are computed: replaces the default `resolveEndpoint`. */
  resolveEndpoint?(vendor: Vendor, options: EndpointOptions): Endpoint;

  // The remaining fields apply to the Chat Completions wire.

  /** Takes the output token limit in `max_tokens`, and not in `max_completion_tokens`. */
  usesMaxTokens?: boolean;
  /** The request fields for a reasoning effort. Default: `reasoning_effort`. */
  buildReasoningFields?(effort: string, model: string): object;
  /** Requires `reasoning_content` on every assistant message, even if empty. */
  needsReasoningContent?: boolean;
  rejectsStreamOptions?: boolean;
  /** Accepts only one system message, in first position, like the chat templates of most open models. */
  requiresLeadingSystem?: boolean;
  /** Rejects a user message directly after a tool result, and a final assistant message. */
  requiresAlternatingTurns?: boolean;
  /** Accepts a PDF as a `document_url` part. */
  supportsDocumentUrl?: boolean;
  /** Reports an overflowing context as a 400 with no body. */
  reportsOverflowAsEmpty400?: boolean;
  /** The models that are known to reject any request with an image. */
  textOnlyModels?: readonly string[];
}

function defineVendor(name: string, baseUrl: string, overrides: Partial<Vendor> = {}): Vendor {
  const prefix = name.toUpperCase();
  const variables = { keyVariables: [`${prefix}_API_KEY`], baseUrlVariables: [`${prefix}_BASE_URL`] };
  return { name, baseUrl, ...variables, wires: ["chat"], ...overrides };
}

const buildThinkingFields = (effort: string) =>
  effort === "none" ? { thinking: { type: "disabled" } } : { thinking: { type: "enabled" }, reasoning_effort: effort };

const buildChatTemplateFields = (effort: string) => ({
  chat_template_kwargs: { enable_thinking: effort !== "none" },
  reasoning_effort: effort === "none" ? undefined : effort,
});

/** Together's other reasoning models can only be switched on or off. */
const TOGETHER_EFFORT_MODELS = /gpt-oss|deepseek-v[4-9]/i;
const LOCAL_SERVER_DEFAULTS = {
  truncatesPrompts: true,
  keyOptional: true,
  usesMaxTokens: true,
  requiresLeadingSystem: true,
} satisfies Partial<Vendor>;

export const vendors = {
  openai: defineVendor("openai", "https://api.openai.com/v1", {
    wires: ["responses", "chat"],
    headerVariables: { "openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID" },
    customHeadersVariable: "OPENAI_CUSTOM_HEADERS",
    modelPrefix: "gpt-",
    supportsFullResponsesApi: true,
    imageTypes: WEB_IMAGE_SUBTYPES,
  }),
  anthropic: defineVendor("anthropic", "https://api.anthropic.com", {
    wires: ["anthropic"],
    keyVariables: ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"],
    customHeadersVariable: "ANTHROPIC_CUSTOM_HEADERS",
    modelPrefix: "claude-",
    defaultOutputTokens: 64_000,
    imageTypes: WEB_IMAGE_SUBTYPES,
  }),
  gemini: defineVendor("gemini", "https://generativelanguage.googleapis.com/v1beta", {
    wires: ["gemini"],
    keyVariables: ["GOOGLE_API_KEY", "GEMINI_API_KEY"],
    baseUrlVariables: ["GEMINI_BASE_URL", "GOOGLE_GEMINI_BASE_URL"],
    modelPrefix: "gemini-",
    imageTypes: GEMINI_IMAGE_SUBTYPES,
  }),
  groq: defineVendor("groq", "https://api.groq.com/openai/v1"),
  together: defineVendor("together", "https://api.together.ai/v1", {
    usesMaxTokens: true,
    buildReasoningFields: (effort, model) => ({
      reasoning: { enabled: effort !== "none" },
      reasoning_effort: effort !== "none" && TOGETHER_EFFORT_MODELS.test(model) ? effort : undefined,
    }),
  }),
  deepseek: defineVendor("deepseek", "https://api.deepseek.com", {
    modelPrefix: "deepseek-",
    usesMaxTokens: true,
    buildReasoningFields: buildThinkingFields,
    needsReasoningContent: true,
    textOnlyModels: ["deepseek-v4-pro"],
  }),
  mistral: defineVendor("mistral", "https://api.mistral.ai/v1", {
    callIdPattern: /^[a-zA-Z0-9]{9}$/,
    usesMaxTokens: true,
    rejectsStreamOptions: true,
    requiresLeadingSystem: true,
    requiresAlternatingTurns: true,
    supportsDocumentUrl: true,
  }),
  xai: defineVendor("xai", "https://api.x.ai/v1", { wires: ["chat", "responses"] }),
  openrouter: defineVendor("openrouter", "https://openrouter.ai/api/v1", {
    buildReasoningFields: (effort) => ({ reasoning: { effort } }),
  }),
  fireworks: defineVendor("fireworks", "https://api.fireworks.ai/inference/v1"),
  cerebras: defineVendor("cerebras", "https://api.cerebras.ai/v1", { reportsOverflowAsEmpty400: true }),
  ark: defineVendor("ark", "https://ark.cn-beijing.volces.com/api/v3", {
    wires: ["chat", "responses"],
    baseUrlVariables: ["ARK_BASE_URL", "DOUBAO_BASE_URL"],
    modelPrefix: "doubao-",
    defaultOutputTokens: 32_768,
    buildReasoningFields: (effort) => buildThinkingFields(effort === "minimal" ? "none" : effort),
  }),
  azure: azureVendor,
  bedrock: bedrockVendor,
  vertex: vertexVendor,
  ollama: defineVendor("ollama", "http://localhost:11434/v1", LOCAL_SERVER_DEFAULTS),
  vllm: defineVendor("vllm", "http://localhost:8000/v1", {
    ...LOCAL_SERVER_DEFAULTS,
    buildReasoningFields: buildChatTemplateFields,
  }),
  lmstudio: defineVendor("lmstudio", "http://localhost:1234/v1", LOCAL_SERVER_DEFAULTS),
  llamacpp: defineVendor("llamacpp", "http://localhost:8080/v1", {
    ...LOCAL_SERVER_DEFAULTS,
    buildReasoningFields: buildChatTemplateFields,
  }),
} satisfies Record<string, Vendor>;

export type VendorName = keyof typeof vendors;

export const isTextOnly = (vendor: Vendor, model: string) => vendor.textOnlyModels?.includes(model) === true;

/** Parses `vendor/model`, or a model id whose prefix identifies the vendor. `source` names the option in errors. */
export function parseModel(spec: string, source = "model"): { vendor: Vendor; id: string } {
  const [, name = "", id = ""] = /^([^/]*)\/(.*)$/s.exec(spec) ?? [];
  if (id && Object.hasOwn(vendors, name)) {
    const vendor = vendors[name as VendorName];
    return { vendor: vendor.selectVariant?.(id) ?? vendor, id };
  }
  // An id with a slash, such as "deepseek-ai/DeepSeek-V3", belongs to a hosting vendor and not to the model's developer.
  if (typeof spec === "string" && !spec.includes("/")) {
    const vendor = Object.values(vendors).find(({ modelPrefix }) => modelPrefix && spec.startsWith(modelPrefix));
    if (vendor) return { vendor, id: spec };
  }
  throw new OptionError(
    source,
    `must be written as vendor/model, such as "groq/openai/gpt-oss-120b", received ` +
      `${JSON.stringify(spec)}. The vendors are: ${Object.keys(vendors).join(", ")}`,
  );
}
