import { createPromptTask, runAgent, type ToolContext, tool } from "anyharness";
import { z } from "zod";
import { expectType } from "./support.ts";

const prompt = "Extract.";
const output = z.object({ total: z.number() });
const countTool = tool({
  name: "count",
  description: "",
  input: z.object({}),
  run: (_input, { state }: ToolContext<{ count: number }>) => state.count,
});

expectType((await runAgent({ prompt, output, check: ({ total }) => total > 0 })).submitted).is<{ total: number }>();
expectType((await runAgent({ prompt, output: z.array(z.string()) })).submitted).is<string[]>();
expectType((await runAgent({ prompt, output: { type: "string" } })).submitted).is<unknown>();
expectType((await runAgent({ prompt, output, tools: [countTool], state: { count: 0 } })).state).is<{ count: number }>();
createPromptTask({ prompt, output, check: (answer) => void expectType(answer).is<{ total: number }>() });

// @ts-expect-error the tool needs state
runAgent({ prompt, output, tools: [countTool] });
// @ts-expect-error output creates the submit tool
runAgent({ prompt, output, tools: [countTool], submitTool: "count", state: { count: 0 } });
