const PROMPT = `Read the attached support message.
Return the customer's name, the order number, and what the customer requests.
Use null for a value that the message does not give.
`;

const SCHEMA = {
  type: "object",
  properties: {
    customer: { type: "string" },
    orderNumber: { type: ["string", "null"] },
    request: { type: "string", enum: ["refund", "replacement", "information"] },
  },
  required: ["customer", "orderNumber", "request"],
  additionalProperties: false,
};

// The module imports no package, so it also runs where anyharness is installed globally.
const TASK_MODULE = `import { readFileSync } from "node:fs";

const readProjectFile = (name) => readFileSync(new URL(name, import.meta.url), "utf8");
const prompt = readProjectFile("prompt.md");
const output = JSON.parse(readProjectFile("schema.json"));

/**
 * Maps an item to the options of runAgent. For a directory, an item is { id, path }.
 * The model comes from the MODEL variable, unless the options have \`model\`.
 */
export default function createTask({ path }) {
  return {
    prompt,
    output,
    attachments: [path],
    // A returned string rejects the answer, and goes to the model as the reason.
    check({ customer }) {
      if (customer.trim() === "") return "customer must be the name that signs the message, received an empty string";
    },
  };
}
`;

/** The content of each file that `init` writes, by relative path. */
export const STARTER_FILES = {
  "prompt.md": PROMPT,
  "schema.json": `${JSON.stringify(SCHEMA, null, 2)}\n`,
  "task.mjs": TASK_MODULE,
  "messages/1.txt": "The kettle in order A-1042 leaks. Please refund it.\n\nExample Cafe\n",
  "messages/2.txt": "Do you deliver on Saturdays?\n\nSample Bakery\n",
};

/** The arguments of each command that runs the starter files. */
export const STARTER_COMMANDS = [
  "run --prompt-file prompt.md --schema schema.json --attach messages/1.txt",
  "batch messages --prompt-file prompt.md --schema schema.json --out out/prompt",
  "batch task.mjs messages --out out/task",
];
