import type { IncomingHttpHeaders } from "node:http";
import { vendors, type WireName } from "../providers/vendors.ts";
import { MockApiError } from "./wires/wire.ts";

const CLOUD_CLAUDE_PATH = /\/models?\/([^/]+)[:/](invoke|invoke-with-response-stream|rawPredict|streamRawPredict)$/;

const createDummyKey = (vendor: string) => `dummy-key-of-the-model-server-for-${vendor}`;

/** Throws `MockApiError` if `headers` contain the dummy key of a vendor other than `vendor`. */
export function checkKeyVendor(vendor: string | undefined, headers: IncomingHttpHeaders): void {
  const credentials = [headers.authorization, headers["x-api-key"], headers["x-goog-api-key"]].join();
  const keyVendor = Object.keys(vendors).find((name) => credentials.includes(createDummyKey(name)));
  if (vendor && keyVendor && keyVendor !== vendor) {
    throw new MockApiError(`The key of ${keyVendor} was sent to ${vendor}`, { kind: "auth" });
  }
}

/** Environment variables that route each vendor to `url/<vendor name>/<path of the vendor's base URL>`. */
export function createServerEnvironment(url: string): Record<string, string> {
  return Object.fromEntries(
    Object.values(vendors).flatMap(({ name, baseUrl }) => [
      [`${name.toUpperCase()}_BASE_URL`, `${url}/${name}${new URL(baseUrl).pathname}`.replace(/\/$/, "")],
      [`${name.toUpperCase()}_API_KEY`, createDummyKey(name)],
    ]),
  );
}

export type ApiRoute = {
  wire: WireName;
  vendor: string | undefined;
  isTokenCount: boolean;
  /** Gemini, Bedrock and Vertex put `model` and `stream` in the path. The others put them in the body. */
  model?: string;
  stream?: boolean;
};

export function parseVendor(path: string): string | undefined {
  const [, firstSegment = ""] = path.split("/");
  return Object.hasOwn(vendors, firstSegment) ? firstSegment : undefined;
}

export function parseRoute(path: string): ApiRoute | undefined {
  const vendor = parseVendor(path);
  if (path.endsWith("/chat/completions")) return { wire: "chat", vendor, isTokenCount: false };
  if (path.endsWith("/responses")) return { wire: "responses", vendor, isTokenCount: false };
  if (path.endsWith("/messages")) return { wire: "anthropic", vendor, isTokenCount: false };
  if (path.endsWith("/messages/count_tokens")) return { wire: "anthropic", vendor, isTokenCount: true };
  const [, claudeModel, claudeMethod = ""] = CLOUD_CLAUDE_PATH.exec(path) ?? [];
  if (claudeModel) {
    const stream = claudeMethod.includes("stream");
    return { wire: "anthropic", vendor, isTokenCount: false, model: decodeURIComponent(claudeModel), stream };
  }
  const [, model, method] = /\/models\/(.+):(generateContent|streamGenerateContent)$/.exec(path) ?? [];
  if (!model) return undefined;
  return {
    wire: "gemini",
    vendor,
    isTokenCount: false,
    model: decodeURIComponent(model),
    stream: method !== "generateContent",
  };
}
