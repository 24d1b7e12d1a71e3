import { type Tool, type ToolContext, tool } from "../tool.ts";
import type { Task, ToolState } from "../tool-state.ts";

/** Every tool context carries the task list, but only these tools use it. */
const getTasks = (context: ToolContext<unknown>) => (context as ToolContext<unknown> & Pick<ToolState, "tasks">).tasks;

export const formatTaskHeading = (task: Task) => `#${task.id} [${task.status}] ${task.subject}`;

function getTask(context: ToolContext<unknown>, taskId: unknown): Task {
  const task = getTasks(context).find(({ id }) => id === String(taskId).replace("#", ""));
  if (!task) throw new Error(`There is no task ${taskId}. Call TaskList for the valid values of taskId.`);
  return task;
}

const TASK_ID_SCHEMA = { type: "string", description: "The task's number, as TaskCreate gave it." };
const SUBJECT_SCHEMA = { type: "string", minLength: 1, description: "A short title." };
const DESCRIPTION_SCHEMA = { type: "string", description: "What has to be done, and what you have found out." };

/** Creates the tools with which the model maintains its task list. */
export const createTaskTools = (): Tool[] => [
  tool({
    name: "TaskCreate",
    description: "Add a task to your checklist. The list is kept even if this conversation has to start again.",
    input: {
      type: "object",
      properties: { subject: SUBJECT_SCHEMA, description: DESCRIPTION_SCHEMA },
      required: ["subject"],
    },
    run(input, context: ToolContext<unknown>) {
      const tasks = getTasks(context);
      const id = String(tasks.length + 1);
      tasks.push({
        id,
        subject: String(input.subject),
        description: String(input.description ?? ""),
        status: "pending",
      });
      return `Created task #${id}`;
    },
  }),
  tool({
    name: "TaskUpdate",
    description: "Change the status, subject or description of a task on your checklist.",
    input: {
      type: "object",
      properties: {
        taskId: TASK_ID_SCHEMA,
        status: { type: "string", enum: ["pending", "in_progress", "completed"] },
        subject: SUBJECT_SCHEMA,
        description: DESCRIPTION_SCHEMA,
      },
      required: ["taskId"],
    },
    run(input, context: ToolContext<unknown>) {
      const task = getTask(context, input.taskId);
      const { status = task.status, subject = task.subject, description = task.description } = input;
      return formatTaskHeading(Object.assign(task, { status, subject, description }));
    },
  }),
  tool({
    name: "TaskList",
    description: "Show your checklist.",
    input: { type: "object", properties: {} },
    readOnly: true,
    run: (_input, context: ToolContext<unknown>) => getTasks(context).map(formatTaskHeading).join("\n") || "No tasks.",
  }),
  tool({
    name: "TaskGet",
    description: "Show one task with its description.",
    input: { type: "object", properties: { taskId: TASK_ID_SCHEMA }, required: ["taskId"] },
    readOnly: true,
    run(input, context: ToolContext<unknown>) {
      const task = getTask(context, input.taskId);
      return `${formatTaskHeading(task)}\n${task.description}`;
    },
  }),
];
