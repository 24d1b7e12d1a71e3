// The texts of a job, its one tool, and the scripted model.
import { CHARS_PER_TOKEN } from "./prompt-cache.mjs";

export const MODELS = { anthropic: "claude-sonnet-5", openai: "gpt-6-luna" };
export const ANSWER = "The answer is ready.";

export const FETCH_TOOL = {
  name: "fetch_page",
  description: "Returns one page of the record.",
  schema: { type: "object", properties: { page: { type: "integer" } }, required: ["page"] },
};

/** Lines that start with `label`, so that two texts with different labels share no line. */
function createText(label, tokenCount) {
  const length = tokenCount * CHARS_PER_TOKEN;
  let text = "";
  for (let index = 0; text.length < length; index++) text += `${label}, line ${index}: the clause applies as stated.\n`;
  return `${text.slice(0, length - 1)}\n`;
}

export const createInstructions = (job) => createText("Instructions", job.instructionTokens);
export const createItemText = (job, itemIndex) => createText(`Record ${itemIndex}`, job.itemTokens);
export const createPageText = (job, page) => createText(`Page ${page}`, job.pageTokens);
export const REPLY_TEXT = createText("Reasoning", 100);

export function createPrompts(job, itemIndex) {
  const instructions = createInstructions(job);
  const itemText = createItemText(job, itemIndex);
  return job.hasInstructionsInPrompt ? { prompt: instructions + itemText } : { system: instructions, prompt: itemText };
}

/** The model has no memory: it fetches the page after the last one that the request shows, and then answers. */
export function chooseReply(job, { blocks, toolNames }) {
  const pages = blocks.flatMap(({ text }) =>
    [...text.matchAll(/Page (\d+), line 0:/g)].map((match) => Number(match[1])),
  );
  const page = Math.max(0, ...pages) + 1;
  const findTool = (name) => toolNames.find((toolName) => toolName.endsWith(name));
  if (page < job.turnCount) return { text: REPLY_TEXT, call: { name: findTool(FETCH_TOOL.name), input: { page } } };
  const submitName = findTool("submit");
  return { text: REPLY_TEXT + ANSWER, call: submitName && { name: submitName, input: {} } };
}
