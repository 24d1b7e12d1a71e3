import { configureLogging } from "anyharness";
import { startModelServer } from "anyharness/testing";
import { onTestFinished } from "vitest";
import { createFixture } from "../conformance/suite.ts";

configureLogging({ level: "silent" });

/** Creates the conformance fixture on the native harness, for adapter-independent behaviour. */
export async function setUpFixture(script) {
  const server = await startModelServer(script);
  onTestFinished(() => server.close());
  return createFixture(server, { harness: "native", model: "groq/first" });
}
