import { Agent, runAgent } from "anyharness";
import { expect, test } from "vitest";
import { createCallReply, createServedLLM, createStubTool } from "./support.ts";

/** Creates a script that rejects every request containing FILTERED, as a vendor's input filter does. */
const createFilteringScript = (finalReply) => (request) => {
  const transcript = JSON.stringify(request.messages);
  if (transcript.includes("FILTERED")) return { fault: "invalid_request" };
  return transcript.includes("cannot be shown") ? finalReply : createCallReply("fetch");
};

test.each(["FILTERED", `FILTERED ${"word ".repeat(2000)}`].map((text) => [text.length, text]))(
  "a result of %i characters that the vendor's input filter rejects is replaced with a note",
  async (_, text) => {
    const tools = [createStubTool("fetch", () => text)];
    const { llm } = await createServedLLM("deepseek/deepseek-chat", createFilteringScript("Done."));
    expect((await new Agent(llm, { tools }).run("Go.")).output).toBe("Done.");

    const submitTool = createStubTool("submit", () => "ok");
    const script = createFilteringScript(createCallReply(["submit", { isDone: true }]));
    const { server } = await createServedLLM("deepseek/deepseek-chat", script);
    const options = { model: "deepseek/deepseek-chat", env: server.env, tools: [...tools, submitTool], submitTool };
    expect((await runAgent({ prompt: "Go.", ...options })).submitted).toEqual({ isDone: true });
  },
);
