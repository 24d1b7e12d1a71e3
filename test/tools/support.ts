import { tool } from "anyharness";

export const createObjectSchema = (properties, required = []) => ({ type: "object", properties, required });

/** Creates a tool that returns its validated arguments. */
export const createEchoTool = (input) => tool({ name: "echo", description: "Echoes.", input, run: (args) => args });
