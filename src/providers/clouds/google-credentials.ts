import { existsSync } from "node:fs";
import { join } from "node:path";
import { type Env, readEnvVariable } from "../../core/options.ts";
import { importPeer } from "../../core/peers.ts";
import { assertProcessEnvApplies, getSharedChain } from "./credential-chain.ts";

const PACKAGE = "google-auth-library";
const SCOPE = "https://www.googleapis.com/auth/cloud-platform";
const SOURCE_VARIABLES =
  /^(GOOGLE_APPLICATION_CREDENTIALS|CLOUDSDK_CONFIG|METADATA_SERVER_DETECTION|GCE_METADATA_\w+)$/i;

export function importGoogleLibrary() {
  return importPeer("vertex without an API key", [PACKAGE], () => import("google-auth-library"));
}

/** Returns the headers for Application Default Credentials: the token, and the quota project if there is one. */
export async function getGoogleHeaders(env: Env, projectId: string): Promise<Record<string, string>> {
  const keyFilename = findCredentialsFile(env);
  if (!keyFilename)
    assertProcessEnvApplies(env, SOURCE_VARIABLES, PACKAGE, "Set GOOGLE_APPLICATION_CREDENTIALS in env.");
  const { GoogleAuth } = await importGoogleLibrary();
  const googleAuth = getSharedChain(
    ["google", keyFilename, projectId],
    () => new GoogleAuth({ keyFilename, projectId, scopes: SCOPE }),
  );
  const headers = Object.fromEntries(new Headers(await googleAuth.getRequestHeaders()));
  const quotaProject = readEnvVariable(env, "GOOGLE_CLOUD_QUOTA_PROJECT");
  return quotaProject ? { ...headers, "x-goog-user-project": quotaProject } : headers;
}

/** The file that the library would find if `env` were the environment of the process. */
function findCredentialsFile(env: Env): string | undefined {
  const explicitPath = readEnvVariable(env, "GOOGLE_APPLICATION_CREDENTIALS");
  if (explicitPath) return explicitPath;
  const configRoot = process.platform === "win32" ? env.APPDATA : env.HOME && join(env.HOME, ".config");
  const configDirectory = readEnvVariable(env, "CLOUDSDK_CONFIG") ?? (configRoot && join(configRoot, "gcloud"));
  const gcloudPath = configDirectory && join(configDirectory, "application_default_credentials.json");
  return gcloudPath && existsSync(gcloudPath) ? gcloudPath : undefined;
}
