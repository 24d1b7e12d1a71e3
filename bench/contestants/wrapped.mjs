// anyharness inside every wrapper. No prompt repeats, so the cache adds only overhead.
import { Caching, Fallback, RateLimited, Retrying } from "anyharness";
import { createMessages } from "./common.mjs";
import { createProvider } from "./ours.mjs";

export async function generate(job) {
  const vendors = new Fallback([await createProvider(job), await createProvider(job)]);
  const llm = new Caching(new RateLimited(new Retrying(vendors), { rps: 1e6, burst: 1000 }));
  return async (prompt) => (await llm.generate(createMessages(prompt))).content;
}
