import { bindHarness, createStubTool } from "../fixture.ts";

export const OPENAI_MODEL = "openai/gpt-6-luna";
export const ARK_MODEL = "ark/doubao-seed-2-1-turbo-260628";
export const CHAT_ENV = { OPENAI_AGENTS_API: "chat_completions" };
export const CHAINING_ENV = { OPENAI_AGENTS_SERVER_STATE: "1" };

export const createStepCall = (stepNumber, id = undefined) => ({ name: "step", arguments: { n: stepNumber }, id });

export const { createRunner, setUpFixture } = bindHarness({ harness: "openai", model: OPENAI_MODEL }, [
  createStubTool("step", ({ n: stepNumber }) => `did ${stepNumber}`),
]);
