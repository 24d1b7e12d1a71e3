import type { StandardJSONSchemaV1, StandardSchemaV1 } from "@standard-schema/spec";
import type { JsonSchema } from "../core/json.ts";
import { isObjectSchema, type Schema, toJsonSchema } from "./schema.ts";
import { type Tool, tool } from "./tool.ts";
import { validateValue } from "./validate.ts";

/** Creates a submit tool that accepts any answer which matches `schema`. `label` names the schema in errors. */
export function createAnswerTool(schema: Schema, label: string): Tool<"submit_answer", unknown, string> {
  const jsonSchema = toJsonSchema(schema, label);
  return tool({
    name: "submit_answer",
    description: "Hand in your final answer. The task is not done until a call of this tool has been accepted.",
    input: (isObjectSchema(jsonSchema) ? schema : wrapInAnswerField(schema, jsonSchema)) as StandardSchemaV1,
    run: (_answer, _context: unknown) => "accepted",
  });
}

/** Arguments are always an object, so an array, a string or a union is passed in the field `answer`. */
function wrapInAnswerField(schema: Schema, jsonSchema: JsonSchema): StandardSchemaV1 & StandardJSONSchemaV1 {
  const answerSchema = JSON.parse(JSON.stringify(jsonSchema), (key, value) =>
    key === "$ref" && typeof value === "string" ? value.replace(/^#(?=\/|$)/, "#/properties/answer") : value,
  );
  const getJsonSchema = () => ({ type: "object", properties: { answer: answerSchema }, required: ["answer"] });
  return {
    "~standard": {
      version: 1,
      vendor: "anyharness",
      jsonSchema: { input: getJsonSchema, output: getJsonSchema },
      async validate(args) {
        const { answer } = args as { answer?: unknown };
        if (answer === undefined) return { issues: [{ path: ["answer"], message: "This field is required." }] };
        const result = await validateValue(schema, answer);
        if (!result.issues) return result;
        const issues = Array.from(result.issues, (issue) => ({
          ...issue,
          // ArkType defines `message` on the prototype, which a spread omits.
          message: issue.message,
          path: ["answer", ...(issue.path ?? [])],
        }));
        return { issues };
      },
    },
  };
}
