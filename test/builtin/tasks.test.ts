import { Agent, builtinTools } from "anyharness";
import { ScriptedLLM } from "anyharness/testing";
import { expect, test } from "vitest";
import { createCallReply, deepFreeze, getToolResults, runCalls } from "../agent/support.ts";

const tools = builtinTools({ allowed: ["tasks"] });
const buildCreateCall = (subject, description) => ["TaskCreate", { subject, description }];

test("the model maintains a task list, separate from the application's state", async () => {
  const calls = [
    "TaskList",
    buildCreateCall("Read", "All of it"),
    buildCreateCall("Write"),
    ["TaskUpdate", { taskId: "1", status: "completed" }],
    ["TaskUpdate", { taskId: "#2", subject: "Write up", description: "Briefly" }],
    "TaskList",
    ["TaskGet", { taskId: "1" }],
  ];
  const { results, state, tasks } = await runCalls({ tools }, calls, { state: { tasks: "mine" } });
  expect(results.map(({ content }) => content)).toEqual([
    "No tasks.",
    "Created task #1",
    "Created task #2",
    "#1 [completed] Read",
    "#2 [pending] Write up",
    "#1 [completed] Read\n#2 [pending] Write up",
    "#1 [completed] Read\nAll of it",
  ]);
  expect(state).toEqual({ tasks: "mine" });
  expect(tasks).toEqual([
    { id: "1", subject: "Read", description: "All of it", status: "completed" },
    { id: "2", subject: "Write up", description: "Briefly", status: "pending" },
  ]);
});

test.each([
  [buildCreateCall(""), /subject/],
  [["TaskUpdate", { taskId: "1", status: "finished" }], /status.*completed/],
  [["TaskUpdate", { taskId: "2", status: "completed" }], /There is no task 2/],
  [["TaskGet", {}], /taskId/],
])("%j is an error that changes nothing", async (call, message) => {
  const { results, tasks } = await runCalls({ tools }, [buildCreateCall("Read"), call]);
  expect(results[1]).toMatchObject({ isError: true, content: expect.stringMatching(message) });
  expect(tasks).toEqual([{ id: "1", subject: "Read", description: "", status: "pending" }]);
});

test("`from` continues the task list, and other runs start with an empty one", async () => {
  const { llm: _, ...firstResult } = await runCalls({ tools }, [buildCreateCall("Read")]);
  const agent = new Agent(
    new ScriptedLLM(({ messages }) =>
      messages.at(-1).role === "tool" ? "" : createCallReply(buildCreateCall("Write"), "TaskList"),
    ),
    { tools },
  );
  const listTasks = async (options) => getToolResults(await agent.run("More.", options)).at(-1).content;
  expect(await listTasks({ from: deepFreeze(firstResult) })).toBe("#1 [pending] Read\n#2 [pending] Write");
  expect(await listTasks({})).toBe("#1 [pending] Write");
});
