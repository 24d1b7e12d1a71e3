import type { Endpoint } from "../endpoint.ts";
import { LEGACY_API_VERSION } from "../wires/anthropic.ts";
import { buildBearerHeaders, type ModelSettings, type RequestBody } from "../wires/wire.ts";

type MessagesDialect = {
  /** The cloud's name for the legacy API version. */
  legacyVersion: string;
  getPath(model: string, stream: boolean): string;
  /** The cloud's other changes to the body. `betas` are those of the `anthropic-beta` header. */
  buildFields?(betas: string[] | undefined): RequestBody;
};

/** The Messages API as Bedrock and Vertex serve it: the model is in the path, and the API version in the body. */
export function createMessagesAdapter(dialect: MessagesDialect): NonNullable<Endpoint["adaptWire"]> {
  return (wire, customHeaders) => {
    const buildApiHeaders = (settings: ModelSettings) => ({
      ...customHeaders,
      ...wire.buildHeaders({ apiKey: undefined }, settings, customHeaders).publicHeaders,
    });
    return {
      ...wire,
      getPath: dialect.getPath,
      buildHeaders(credentials, settings) {
        const betaHeader = buildApiHeaders(settings)["anthropic-beta"];
        const publicHeaders = betaHeader ? { "anthropic-beta": betaHeader } : undefined;
        return { ...buildBearerHeaders(credentials), publicHeaders };
      },
      buildBody(parts, settings) {
        const { "anthropic-version": version, "anthropic-beta": betaHeader } = buildApiHeaders(settings);
        return {
          ...wire.buildBody(parts, settings),
          model: undefined,
          anthropic_version: version === LEGACY_API_VERSION ? dialect.legacyVersion : version,
          ...dialect.buildFields?.(betaHeader ? betaHeader.split(",").map((beta) => beta.trim()) : undefined),
        };
      },
    };
  };
}
