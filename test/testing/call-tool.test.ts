import { accept, tool } from "anyharness";
import { callTool } from "anyharness/testing";
import { expect, test } from "vitest";
import { z } from "zod";

const bookTool = tool({
  name: "book",
  description: "Book a room.",
  input: z.object({ room: z.string() }),
  run({ room }, { state, deps }) {
    state.booked.push(room);
    if (!deps.free.has(room)) throw new Error(`${room} is taken`);
    return accept({ room }, "booked");
  },
});
const deps = { free: new Set(["A"]) };

test("passes deps to the tool, and commits to a copy of the state", async () => {
  const state = { booked: [] };
  expect(await callTool(bookTool, { room: "A" }, { state, deps })).toEqual({
    content: "booked",
    isError: false,
    submitted: { room: "A" },
    state: { booked: ["A"] },
  });
  expect(state).toEqual({ booked: [] });
});

test.each([
  [{ room: "B" }, "B is taken"],
  [{ room: 1 }, "- room: "],
])("%j is an error result that submits and changes nothing", async (args, words) => {
  expect(await callTool(bookTool, args, { state: { booked: [] }, deps })).toEqual({
    content: expect.stringContaining(words),
    isError: true,
    state: { booked: [] },
  });
});
