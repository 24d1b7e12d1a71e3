// All request and response data derives from a seed, so the server and the client compute it independently.

/** Numbers in [0, 1), by a linear congruential generator. */
export function createRandom(seed) {
  let state = Math.imul(seed + 1, 0x9e3779b1);
  return () => {
    state = Math.imul(state, 1664525) + 1013904223;
    return (state >>> 0) / 2 ** 32;
  };
}

const pickRandom = (random, list) => list[Math.floor(random() * list.length)];

const ASCII_WORDS = 'the of and a to in is that for it with as result model answer, file. "quoted" line\n 42'.split(
  " ",
);
const NON_ASCII_WORDS = "naïve größer — données данные ответ 模型 答案 ファイル 결과 🙂 🚀".split(" ");
const NON_ASCII_RATIOS = [0.01, 0, 0.5, 0.001, 0.1];

/** Returns `count` words, each with a leading space. Depending on `seed`, up to half are non-ASCII. */
export function generateWords(seed, count, variant = 0) {
  const random = createRandom(seed * 7919 + variant);
  const nonAsciiRatio = NON_ASCII_RATIOS[seed % NON_ASCII_RATIOS.length];
  return Array.from(
    { length: count },
    () => ` ${pickRandom(random, random() < nonAsciiRatio ? NON_ASCII_WORDS : ASCII_WORDS)}`,
  );
}

/** About `bytes` of text. */
export function generateText(seed, bytes, variant = 0) {
  let text = "";
  let byteCount = 0;
  for (const word of generateWords(seed, Math.ceil(bytes / 2), variant)) {
    if (byteCount >= bytes) break;
    text += word;
    byteCount += Buffer.byteLength(word);
  }
  return `${text.trim()}.`;
}

export const SYSTEM_PROMPT = "You are a careful assistant. Answer briefly.";
export const createQuestion = (id) => `Question ${id}: what does the file say?`;
export const parseQuestionId = (prompt) => Number(prompt.match(/Question (\d+)/)[1]);
export const createAnswer = (seed, id) => `Answer ${id}: ${generateText(seed, 80, id)}`;

/** The field types of tool inputs: a zod schema factory and a valid value. */
const FIELDS = [
  [(z) => z.string().describe("What to look for"), "left-pad"],
  [(z) => z.number().int().min(0).max(1000), 42],
  [(z) => z.boolean(), true],
  [(z) => z.enum(["open", "closed", "draft"]), "open"],
  [(z) => z.array(z.string()), ["a", "b", "c"]],
  [(z) => z.object({ from: z.number(), to: z.number() }), { from: 1, to: 20 }],
];

/** Ten tools. Each has a `turn` and two to five other fields. */
export function createToolSpecs(seed) {
  const random = createRandom(seed);
  return Array.from({ length: 10 }, (_, index) => {
    const fields = Array.from({ length: 2 + Math.floor(random() * 4) }, (_, fieldIndex) => [
      `field${fieldIndex}`,
      pickRandom(random, FIELDS),
    ]);
    const mapFields = (select) => Object.fromEntries(fields.map(([name, field]) => [name, select(field)]));
    return {
      name: `lookup_${index}`,
      description: generateText(seed, 80, index),
      schema: (z) => z.object({ turn: z.number(), ...mapFields(([schema]) => schema(z)) }),
      example: mapFields(([, value]) => value),
    };
  });
}

/** The tool result of each turn. */
export const createToolResults = ({ seed, turns, resultBytes }) =>
  Array.from({ length: turns }, (_, turn) => generateText(seed, resultBytes, turn));

/** Library-independent tool definitions, which each contestant adapts. */
export async function createTools(job) {
  const { z } = await import("zod");
  const results = createToolResults(job);
  return createToolSpecs(job.seed).map(({ name, description, schema }) => ({
    name,
    description,
    input: schema(z),
    run: ({ turn }) => results[turn],
  }));
}

export async function createSubmitTool() {
  const { z } = await import("zod");
  const input = z.object({ answer: z.string() });
  return { name: "submit", description: "Hands in the answer.", input, run: () => "accepted" };
}

export const WRITE_FILE_TOOL = {
  name: "write_file",
  description: "Writes a file.",
  parameters: {
    type: "object",
    properties: { content: { type: "string" } },
    required: ["content"],
    additionalProperties: false,
  },
};
