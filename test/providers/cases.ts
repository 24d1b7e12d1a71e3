import { readdirSync, readFileSync } from "node:fs";

const fixtureDirectory = new URL("../fixtures/wire-cases/", import.meta.url);

export const wireCases = readdirSync(fixtureDirectory)
  .filter((name) => name.endsWith(".json"))
  .map((name) => JSON.parse(readFileSync(new URL(name, fixtureDirectory), "utf8")))
  .map((wireCase) => ({ ...wireCase, wire: wireCase.wire.replace("openai-", "") }));
