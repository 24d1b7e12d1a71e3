import { randomUUID } from "node:crypto";
import { Context } from "@deepseek-ai/cordis";
import Agents from "@deepseek-ai/dsh-agent";
import AgentLoop from "@deepseek-ai/dsh-agent-loop";
import Llm, { createUserMessage } from "@deepseek-ai/dsh-llm";
import { DeepSeekAdapter, resolveAdapterOptions } from "@deepseek-ai/dsh-llm-deepseek";
import Sessions, { SessionId } from "@deepseek-ai/dsh-session";
import SystemPrompt from "@deepseek-ai/dsh-system-prompt";
import Tools from "@deepseek-ai/dsh-tools";
import { SYSTEM_PROMPT } from "../../lib/data.mjs";

// The runtime needs this, and Node 20 lacks it.
Promise.withResolvers ??= () => {
  const resolvers = {};
  const promise = new Promise((resolve, reject) => Object.assign(resolvers, { resolve, reject }));
  return { promise, ...resolvers };
};

/** One runtime with DeepSeek's own model adapter, and an agent for each run. */
export async function createDirectClient({ model: name, env }, definitions) {
  const [provider, model] = name.split("/");
  const ctx = new Context();
  for (const plugin of [Llm, Sessions, Agents]) await ctx.plugin(plugin);
  await ctx.plugin(SystemPrompt, { includeHarnessIdentity: false, includeRuntimeContext: false });
  await ctx.plugin(Tools);
  await ctx.plugin(AgentLoop, { agents: [] });

  const settings = resolveAdapterOptions({ baseURL: env.DEEPSEEK_BASE_URL, models: [{ id: model }] });
  const keys = { resolveApiKey: async () => env.DEEPSEEK_API_KEY, resolveUserId: () => "bench" };
  ctx.llm.registerAdapter([provider], new DeepSeekAdapter({ options: () => settings, ...keys }));
  ctx.systemPrompt.section({ name: "system", order: 1, text: SYSTEM_PROMPT });

  let submitted;
  for (const { name, description, input, run } of definitions) {
    ctx.tools.register({
      name,
      description,
      parameters: structuredClone(input.toJSONSchema()),
      output: { schema: { type: "string" }, render: (_args, text) => [{ type: "text", text }] },
      async execute(args, call) {
        submitted = args.answer;
        if (name === "submit") call.concludeTurn();
        return run(input.parse(args));
      },
    });
  }

  return async (text) => {
    const sessionId = SessionId(randomUUID());
    const { agent, dispose } = await ctx.agents.create({ sessionId, agentOptions: { provider, model } });
    agent.followup(createUserMessage({ content: [{ type: "text", text }], source: { kind: "user" } }));
    await agent.whenIdle();
    await dispose();
    return submitted;
  };
}
