// Tests one tool and one agent offline: alone, with a model in memory, and through a real provider.
import assert from "node:assert/strict";
import { Agent, createLLM, tool } from "anyharness";
import { callTool, ScriptedLLM, startModelServer } from "anyharness/testing";
import { z } from "zod";

const addNumbers = tool({
  name: "add",
  description: "Adds two numbers.",
  input: z.object({ a: z.number(), b: z.number() }),
  run: ({ a, b }) => a + b,
});

assert.equal((await callTool(addNumbers, { a: 2, b: "three" })).isError, true);

function getScriptedReply({ messages }) {
  const lastMessage = messages.at(-1);
  if (lastMessage.role === "tool") return `The sum is ${lastMessage.content}.`;
  return { thinking: "There is a tool for this.", toolCalls: [{ name: "add", arguments: { a: 2, b: 3 } }] };
}

const server = await startModelServer(getScriptedReply);
try {
  for (const llm of [
    new ScriptedLLM(getScriptedReply),
    createLLM("claude-sonnet-5-6", { baseUrl: server.url, apiKey: "any" }),
  ]) {
    const { output } = await new Agent(llm, { tools: [addNumbers] }).run("What is 2 + 3?");
    assert.equal(output, "The sum is 5.");
    console.log(output);
  }
  console.log(`The server answered ${server.requests.length} requests on the ${server.requests[0].wire} wire.`);
} finally {
  await server.close();
}
