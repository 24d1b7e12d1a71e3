// An item calls `piece` once per turn, `pieces` times, and then submits. Each result names the next piece number.
import { appendFileSync } from "node:fs";
import { accept, tool } from "anyharness";

const { HANDLER_LOG } = process.env;

const piece = tool({
  name: "piece",
  description: "Submit one piece.",
  input: { type: "object", properties: { number: { type: "integer" } }, required: ["number"] },
  run({ number }, { state, deps: { id, resultBytes = 0 } }) {
    if (HANDLER_LOG) appendFileSync(HANDLER_LOG, `${id}/${number}\n`);
    state.pieces.push(number);
    return `Next piece: ${number + 1}.${" ".repeat(resultBytes)}`;
  },
});

const submit = tool({
  name: "submit",
  description: "Finish.",
  input: { type: "object", properties: { item: { type: "string" } }, required: ["item"] },
  run: ({ item }, { state }) => accept({ item, pieces: [...state.pieces] }),
});

export default (item) => ({
  prompt: `Item ${item.id} has ${item.pieces} pieces. Next piece: 0.`,
  tools: [piece, submit],
  submitTool: submit,
  state: { pieces: [] },
  deps: item,
  limits: item.limits,
});
