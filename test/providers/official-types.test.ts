// Our request bodies are written out as TypeScript literals, and compiled against the vendors' own request types.
import { spawnSync } from "node:child_process";
import { symlinkSync } from "node:fs";
import { join, resolve } from "node:path";
import { createLLM, Image, Message } from "anyharness";
import { expect, test } from "vitest";
import { createTempDirectory, PNG } from "../support/files.ts";
import { startTestServer } from "../testing/serve.ts";
import { collectStreamEvents } from "./server.ts";

const HEADER = `
import type Anthropic from "@anthropic-ai/sdk";
import type * as Google from "@google/genai";
import type OpenAI from "openai";

type chat = OpenAI.Chat.ChatCompletionCreateParams;
type responses = OpenAI.Responses.ResponseCreateParams;
type anthropic = Anthropic.MessageCreateParams;
type anthropicBeta = Anthropic.Beta.Messages.MessageCreateParams;
// Google's SDK types the parts of a body but not the whole, and uses enums where JSON has their strings.
type Plain<T> = T extends string ? \`\${T}\` : T extends object ? { [K in keyof T]: Plain<T[K]> } : T;
type gemini = Plain<{
  contents: Google.Content[];
  systemInstruction?: Google.Content;
  tools?: Google.Tool[];
  toolConfig?: Google.ToolConfig;
  generationConfig?: Google.GenerationConfig;
}>;
`;

/** One for each type, deep in the body, to show that the check can fail. */
const INVALID_BODIES = {
  chat: { model: "m", messages: [{ role: "tool", content: "", tool_call_id: "a", name2: "f" }] },
  responses: {
    model: "m",
    input: [{ type: "function_call_output", call_id: "a", output: [{ type: "text", text: "" }] }],
  },
  anthropic: {
    model: "m",
    max_tokens: 1,
    messages: [{ role: "user", content: [{ type: "text", text: "", cache: 1 }] }],
  },
  gemini: { contents: [], generationConfig: { thinkingConfig: { thinkingLevel: "low" } } },
};

const TARGETS = [
  ["openai/gpt-6-luna", { api: "chat", temperature: 0.5 }],
  ["openai/gpt-6-luna", { api: "responses", temperature: 0.5 }],
  ["anthropic/claude-sonnet-5-6", {}],
  ["anthropic/claude-opus-4-8", {}],
  ["anthropic/claude-haiku-4-5", {}],
  ["gemini/gemini-3.8-flash", { temperature: 0.5 }],
  ["gemini/gemini-2.5-flash", {}],
];

const image = { type: "image", mediaType: "image/png", data: PNG };
const pdf = { type: "document", mediaType: "application/pdf", data: "JVBERg==", name: "a.pdf" };
const notes = { type: "document", mediaType: "text/markdown", data: btoa("# Notes"), name: "a.md" };
const inputSchema = { type: "object", properties: { q: { type: "string" } }, required: ["q"] };
const tools = ["look", "count"].map((name) => ({ name, description: "A tool.", inputSchema }));

test("request bodies have the types that the official SDKs give them", async () => {
  const toolCalls = [{ name: "look", arguments: { q: "x" } }, { name: "count" }, { name: "look" }];
  const server = await startTestServer(({ body }) => ({
    // OpenAI's own Chat Completions has no field for thinking.
    thinking: body.messages && body.model.startsWith("gpt") ? undefined : "Hm.",
    text: "Looking.",
    toolCalls,
  }));
  const otherVendorMessage = {
    role: "assistant",
    content: "Earlier.",
    toolCalls: [{ id: "a.b:0", name: "look", arguments: {} }],
  };

  for (const [spec, targetOptions] of TARGETS) {
    const allOptions = { ...targetOptions, maxOutputTokens: 4096, reasoningEffort: "high", cachePrompt: true };
    for (const options of [{ api: targetOptions.api }, allOptions]) {
      const llm = createLLM(spec, { env: server.env, ...options });
      const messages = [
        Message.system("Be brief."),
        Message.human(["Look.", image, Image.fromUrl("https://example.test/a.png"), pdf, notes]),
        otherVendorMessage,
        Message.human("Again."),
      ];
      await llm.generate(messages);
      for (const toolChoice of ["auto", "required", "none"]) {
        const reply = await collectStreamEvents(llm, messages, { tools, toolChoice });
        const contents = [["Seen.", image, pdf], ["Failed.", image], ""];
        const results = reply.toolCalls.map(({ id, name }, index) =>
          Message.tool(contents[index], { callId: id, name, isError: index === 1 }),
        );
        messages.push(Message.ai(reply), ...results);
      }
    }
  }

  const bodies = server.requests.map(({ wire, headers, body }) => [
    headers["anthropic-beta"] ? "anthropicBeta" : wire,
    body,
  ]);
  expect(new Set(bodies.map(([type]) => type)).size).toBe(5);
  const formatDeclaration = ([type, body], index) => `export const body${index}: ${type} = ${JSON.stringify(body)};\n`;
  const root = createTempDirectory({
    "ours.mts": HEADER + bodies.map(formatDeclaration).join(""),
    "mistakes.mts": HEADER + Object.entries(INVALID_BODIES).map(formatDeclaration).join(""),
    "tsconfig.json": JSON.stringify({
      compilerOptions: { strict: true, noEmit: true, skipLibCheck: true, module: "nodenext", types: ["node"] },
    }),
  });
  symlinkSync(resolve("node_modules"), join(root, "node_modules"));
  const { stdout } = spawnSync(process.execPath, [resolve("node_modules/typescript/bin/tsc")], {
    cwd: root,
    encoding: "utf8",
  });
  const errors = stdout.split(/\n(?=\S)/);
  expect(errors.filter((error) => !error.startsWith("mistakes.mts"))).toEqual([]);
  expect(errors).toHaveLength(Object.keys(INVALID_BODIES).length);
});
