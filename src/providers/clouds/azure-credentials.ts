import type { Env } from "../../core/options.ts";
import { importPeer } from "../../core/peers.ts";
import { assertProcessEnvApplies, getSharedChain } from "./credential-chain.ts";

const PACKAGE = "@azure/identity";
const SCOPE = "https://ai.azure.com/.default";
const SOURCE_VARIABLES = /^AZURE_(CLIENT_\w+|TENANT_ID|TOKEN_CREDENTIALS|FEDERATED_TOKEN_FILE|AUTHORITY_HOST)$/;

export function importAzureLibrary(keyVariable: string) {
  return importPeer(`azure without ${keyVariable}`, [PACKAGE], () => import("@azure/identity"));
}

/** Returns a Microsoft Entra token from the default chain. `keyVariable` is the alternative that errors name. */
export async function getEntraToken(env: Env, keyVariable: string): Promise<string> {
  assertProcessEnvApplies(env, SOURCE_VARIABLES, PACKAGE, `Set it in process.env, or set ${keyVariable}.`);
  const identityLibrary = await importAzureLibrary(keyVariable);
  const getToken = getSharedChain(["azure"], () =>
    identityLibrary.getBearerTokenProvider(new identityLibrary.DefaultAzureCredential(), SCOPE),
  );
  return getToken();
}
