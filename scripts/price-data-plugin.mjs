// The price list is a JavaScript literal of 1 MB, which V8 parses several times slower than the same data as JSON.
import { readFileSync } from "node:fs";
import { waitForUpdate as getBundledProviders } from "@pydantic/genai-prices";

/** The package's first statement, which declares the array of providers. */
const PROVIDERS_DECLARATION = /^(const \w+ = )\[\n.*?\n\]/s;
/** The package sorts the keys of a lookup key with this. Any order will do, and the first collator takes 7 ms to create. */
const LOCALE_COMPARISON = /(\w+)\.localeCompare\((\w+)\)/;
/** Prose and links, which `calcPrice` does not read. */
const UNUSED_KEYS = new Set(["description", "price_comments", "pricing_urls"]);

/** Each provider's models are parsed on first access, since a process uses few providers. */
function formatProvider({ models, ...provider }) {
  const toJson = (value) => JSON.stringify(value, (key, child) => (UNUSED_KEYS.has(key) ? undefined : child));
  const getter = `get models() { return (this.parsedModels ??= JSON.parse(${JSON.stringify(toJson(models))})); }`;
  return `{ ...${toJson(provider)}, ${getter} }`;
}

export const priceDataPlugin = {
  name: "price-data",
  setup({ onLoad }) {
    onLoad({ filter: /genai-prices[\\/]dist[\\/]index\.js$/ }, async ({ path }) => {
      const source = readFileSync(path, "utf8");
      if (!PROVIDERS_DECLARATION.test(source)) throw new Error(`Expected ${path} to match ${PROVIDERS_DECLARATION}`);
      const providers = (await getBundledProviders()).map(formatProvider);
      const contents = source
        .replace(LOCALE_COMPARISON, "($1 < $2 ? -1 : 1)")
        .replace(PROVIDERS_DECLARATION, (_, prefix) => `${prefix}[${providers.join()}]`);
      return { contents };
    });
  },
};
