import { bindHarness } from "../fixture.ts";

export const { createRunner, setUpFixture } = bindHarness({ harness: "deepseek", model: "deepseek-flash" });
