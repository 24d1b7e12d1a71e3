export { Caching, type CachingOptions } from "./caching.ts";
export { Fallback, type FallbackOptions } from "./fallback.ts";
export { RateLimited, type RateLimitedOptions } from "./rate-limited.ts";
export { Retrying, type RetryingOptions } from "./retrying.ts";
