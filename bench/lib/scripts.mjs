// The mock model of each job type: job => request body => reply.
import assert from "node:assert/strict";
import {
  createAnswer,
  createToolResults,
  createToolSpecs,
  generateText,
  generateWords,
  parseQuestionId,
  WRITE_FILE_TOOL,
} from "./data.mjs";

const extractText = ({ content }) =>
  typeof content === "string" ? content : content.map((part) => part.text).join("");
const extractQuestionId = ({ messages }) => parseQuestionId(extractText(messages.find(({ role }) => role === "user")));
const splitText = (text, length) => text.match(new RegExp(`.{1,${length}}`, "gsu"));
const createToolCallReply = (name, input, id, length = 8) => ({
  call: { id, name },
  chunks: splitText(JSON.stringify(input), length),
});
const createConstantScript = (reply) => () => reply;

export const scripts = {
  answer:
    ({ seed }) =>
    (body) => ({ chunks: splitText(createAnswer(seed, extractQuestionId(body)), 8) }),

  deltas: ({ seed, deltas }) => createConstantScript({ chunks: generateWords(seed, deltas) }),

  toolCall: ({ seed, bytes }) =>
    createConstantScript(
      createToolCallReply(WRITE_FILE_TOOL.name, { content: generateText(seed, bytes) }, "call_1", 20),
    ),

  /** A tool call on each turn but the last. Asserts that every request contains the tools and all earlier results. */
  agent(job) {
    const toolSpecs = createToolSpecs(job.seed);
    const expected = createToolResults(job);
    return (body) => {
      const id = extractQuestionId(body);
      const results = body.messages.filter(({ role }) => role === "tool").map(extractText);
      const toolNames = body.tools.map((tool) => tool.function.name);
      const turn = results.length;
      assert.deepEqual(results, expected.slice(0, turn));
      assert(toolSpecs.every(({ name }) => toolNames.includes(name)));

      const { name, example } = toolSpecs[(id + turn) % toolSpecs.length];
      if (turn < job.turns - 1) return createToolCallReply(name, { turn, ...example }, `call_${id}_${turn}`);
      if (toolNames.includes("submit"))
        return createToolCallReply("submit", { answer: createAnswer(job.seed, id) }, `call_${id}_${turn}`);
      return { chunks: splitText(createAnswer(job.seed, id), 8) };
    };
  },

  /** For the command line: reads `notes.txt` on each turn but the last. */
  reader:
    ({ seed, turns, resultBytes }) =>
    (body) => {
      const results = body.messages.filter(({ role }) => role === "tool").map(extractText);
      const notes = generateText(seed, resultBytes);
      assert(results.every((result) => result.includes(notes)));
      const id = `call_${results.length}`;
      // The spelling alternates, since a run ends when the model repeats one call.
      const path = results.length % 2 === 0 ? "notes.txt" : "./notes.txt";
      if (results.length < turns - 1) return createToolCallReply("Read", { file_path: path }, id);
      return createToolCallReply("submit_answer", { answer: createAnswer(seed, extractQuestionId(body)) }, id);
    },
};
