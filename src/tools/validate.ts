import type { StandardSchemaV1 } from "@standard-schema/spec";
import { asArray, asObject } from "../core/coerce-json.ts";
import type { JsonSchema } from "../core/json.ts";
import { isStandardSchema, type Schema } from "./schema.ts";
import { validateStandardSchema } from "./standard-schema.ts";

type Issue = StandardSchemaV1.Issue;

const MAX_ISSUE_LINES = 100;

let jsonSchemaModule: Promise<typeof import("./validate-json-schema.ts")> | undefined;

/** The value of a successful result has the schema's defaults and transforms applied. */
export async function validateValue(schema: Schema, value: unknown): Promise<StandardSchemaV1.Result<unknown>> {
  if (isStandardSchema(schema)) return validateStandardSchema(schema, value);
  jsonSchemaModule ??= import("./validate-json-schema.ts");
  return (await jsonSchemaModule).validateJsonSchema(schema as JsonSchema, value);
}

/** Formats one line for each invalid field. */
export function formatIssues(issues: readonly Issue[]): string {
  const lines = [...new Set(Array.from(issues).flatMap((issue) => formatIssue(issue, [], "")))];
  const omittedCount = lines.length - MAX_ISSUE_LINES;
  if (omittedCount > 0) lines.splice(MAX_ISSUE_LINES, omittedCount, `- … and ${omittedCount} more`);
  return lines.join("\n");
}

function formatIssue(issue: Issue, parentPath: readonly string[], suffix: string): string[] {
  const segments = Array.from(issue.path ?? [], (segment) =>
    String(typeof segment === "object" ? segment.key : segment),
  );
  const path = [...parentPath, ...segments];
  const line = `- ${path.length > 0 ? `${path.join(".")}: ` : ""}${issue.message}${suffix}`;

  // The issues of a union's branches are in `errors` (Zod, an array for each branch) or in `issues` (Valibot).
  const { errors, issues, code } = asObject(issue);
  const branchLines = asArray(code === "invalid_union" ? errors : []).flatMap((branchIssues, index) =>
    asArray(branchIssues).flatMap((child) => formatIssue(child as Issue, path, ` (alternative ${index + 1})`)),
  );
  const childLines = asArray(issues).flatMap((child) => formatIssue(child as Issue, path, suffix));
  return [line, ...branchLines, ...childLines];
}
