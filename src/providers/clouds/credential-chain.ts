import { LRUCache } from "lru-cache";
import { ConfigurationError } from "../../core/errors.ts";
import { type Env, readEnvVariable } from "../../core/options.ts";

/** A chain refreshes credentials that expire, but reads a file with static ones only once. */
const CHAIN_LIFETIME_MS = 15 * 60_000;

const chains = new LRUCache<string, object>({ max: 100, ttl: CHAIN_LIFETIME_MS });

/** Shares a chain, and so its tokens, among all the clients in the process whose `identity` is equal. */
export function getSharedChain<Chain extends object>(identity: unknown[], createChain: () => Chain): Chain {
  const key = JSON.stringify(identity);
  const cachedChain = chains.get(key) as Chain | undefined;
  if (cachedChain) return cachedChain;
  const chain = createChain();
  chains.set(key, chain);
  return chain;
}

/**
 * The clouds' libraries read only `process.env`. Returns a variable that matches `pattern` and has another value in
 * `env`, in which case the library could authenticate as an identity that the caller did not select.
 */
export function findOverriddenVariable(env: Env, pattern: RegExp): string | undefined {
  if (env === process.env) return undefined;
  return Object.keys({ ...process.env, ...env }).find(
    (name) => pattern.test(name) && readEnvVariable(env, name) !== readEnvVariable(process.env, name),
  );
}

export function assertProcessEnvApplies(env: Env, pattern: RegExp, packageName: string, nextStep: string): void {
  const name = findOverriddenVariable(env, pattern);
  if (!name) return;
  throw new ConfigurationError(
    `${packageName} reads ${name} from process.env, but the env option has another value. ${nextStep}`,
    { option: "apiKey" },
  );
}
