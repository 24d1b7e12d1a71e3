import { join } from "node:path";
import { Sha256 } from "@smithy/core/checksum";
import { type Env, readEnvVariable } from "../../core/options.ts";
import { importPeer } from "../../core/peers.ts";
import type { HttpRequest } from "../../http/send.ts";
import { findOverriddenVariable, getSharedChain } from "./credential-chain.ts";

const FEATURE = "bedrock without AWS_BEARER_TOKEN_BEDROCK";
const PACKAGES = ["@smithy/signature-v4", "@aws-sdk/credential-provider-node", "@aws-sdk/credential-provider-ini"];
/** The variables that select the source of the default chain. */
const SOURCE_VARIABLES = /^AWS_(PROFILE$|ACCESS_KEY_ID$|ROLE_ARN$|WEB_IDENTITY_|CONTAINER_|EC2_METADATA_)/;

type AwsCredentials = { accessKeyId: string; secretAccessKey: string; sessionToken?: string };

export type SigningScope = { env: Env; region: string; service: string };

export function importAwsLibraries() {
  return importPeer(FEATURE, PACKAGES, async () => ({
    SignatureV4: (await import("@smithy/signature-v4")).SignatureV4,
    defaultProvider: (await import("@aws-sdk/credential-provider-node")).defaultProvider,
    fromIni: (await import("@aws-sdk/credential-provider-ini")).fromIni,
  }));
}

/** Returns the Signature Version 4 headers for a POST of `request` to `url`. */
export async function signRequest(
  request: HttpRequest,
  url: URL,
  scope: SigningScope,
): Promise<Record<string, string>> {
  const { SignatureV4 } = await importAwsLibraries();
  const { env, region, service } = scope;
  const credentials = readStaticCredentials(env) ?? (await resolveChainCredentials(scope));
  const signedRequest = await new SignatureV4({ credentials, region, service, sha256: Sha256 }).sign({
    method: "POST",
    protocol: url.protocol,
    hostname: url.hostname,
    path: url.pathname,
    query: Object.fromEntries(url.searchParams),
    headers: { host: url.host },
    body: Buffer.concat(request.body),
  });
  // The HTTP client sets the host header.
  const { host: _host, ...signatureHeaders } = signedRequest.headers;
  return signatureHeaders;
}

/** As in the AWS SDK, a named profile takes precedence over keys in the environment. */
function readStaticCredentials(env: Env): AwsCredentials | undefined {
  const accessKeyId = readEnvVariable(env, "AWS_ACCESS_KEY_ID");
  const secretAccessKey = readEnvVariable(env, "AWS_SECRET_ACCESS_KEY");
  if (!accessKeyId || !secretAccessKey || readEnvVariable(env, "AWS_PROFILE")) return undefined;
  return { accessKeyId, secretAccessKey, sessionToken: readEnvVariable(env, "AWS_SESSION_TOKEN") };
}

async function resolveChainCredentials({ env, region }: SigningScope): Promise<AwsCredentials> {
  const homeDirectory = readEnvVariable(env, "HOME") ?? readEnvVariable(env, "USERPROFILE");
  const getFilePath = (variable: string, fileName: string) =>
    readEnvVariable(env, variable) ?? (homeDirectory && join(homeDirectory, ".aws", fileName));
  const usesProfileOnly = findOverriddenVariable(env, SOURCE_VARIABLES) !== undefined;
  const chainOptions = {
    profile: readEnvVariable(env, "AWS_PROFILE") ?? (usesProfileOnly ? "default" : undefined),
    filepath: getFilePath("AWS_SHARED_CREDENTIALS_FILE", "credentials"),
    configFilepath: getFilePath("AWS_CONFIG_FILE", "config"),
    ignoreCache: true,
    parentClientConfig: { region: async () => region },
  };
  const { fromIni, defaultProvider } = await importAwsLibraries();
  const createChain = usesProfileOnly ? fromIni : defaultProvider;
  const identity = ["aws", usesProfileOnly, region, chainOptions];
  return getSharedChain(identity, () => cacheCredentials(createChain(chainOptions)))();
}

const REFRESH_MARGIN_MS = 5 * 60_000;

/** `fromIni` would assume its role or run its process for each request. Concurrent requests share one lookup. */
function cacheCredentials(
  fetchCredentials: () => Promise<AwsCredentials & { expiration?: Date }>,
): () => Promise<AwsCredentials> {
  let pendingCredentials: Promise<AwsCredentials> | undefined;
  let refreshAtMs = 0;
  return () => {
    if (pendingCredentials && Date.now() < refreshAtMs) return pendingCredentials;
    refreshAtMs = Infinity;
    pendingCredentials = fetchCredentials().then(
      (credentials) => {
        refreshAtMs = (credentials.expiration?.getTime() ?? Infinity) - REFRESH_MARGIN_MS;
        return credentials;
      },
      (error) => {
        refreshAtMs = 0;
        throw error;
      },
    );
    return pendingCredentials;
  };
}
