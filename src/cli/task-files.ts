import { createReadStream } from "node:fs";
import { buffer } from "node:stream/consumers";
import { detectEncoding } from "../core/encoding.ts";
import { ConfigurationError, getErrorMessage, tryOrUndefined } from "../core/errors.ts";
import { isRecord, type JsonSchema } from "../core/json.ts";
import { toJsonSchema } from "../tools/schema.ts";

const MAX_FILE_BYTES = 2 ** 20;
const CONSTRAINT_KEYWORDS = ["type", "properties", "items", "enum", "const", "$ref", "anyOf", "oneOf", "allOf"];
const EXAMPLE_SCHEMA = '{ "type": "object", "properties": { "name": { "type": "string" } }, "required": ["name"] }';

const DEFAULT_SCHEMA: JsonSchema = {
  type: "object",
  properties: { answer: { type: "string" } },
  required: ["answer"],
  additionalProperties: false,
};

/** Reads the UTF-8 or UTF-16 file that `flag` names. */
async function readTextFile(flag: string, path: string): Promise<string> {
  const createError = (reason: string) => new ConfigurationError(`${flag} ${path} ${reason}`);
  const bytes = await buffer(createReadStream(path, { end: MAX_FILE_BYTES })).catch((error) => {
    if (error.code === "ENOENT") throw createError("does not exist. Check the path.");
    throw createError(
      error.code === "EISDIR" ? "is a directory, expected a file" : `cannot be read: ${getErrorMessage(error)}`,
    );
  });
  if (bytes.length > MAX_FILE_BYTES) throw createError("exceeds the maximum size of 1 MiB");
  const encodingLabel = detectEncoding(bytes)?.label;
  const text = encodingLabel && tryOrUndefined(() => new TextDecoder(encodingLabel, { fatal: true }).decode(bytes));
  if (text === undefined) throw createError("is not UTF-8 or UTF-16 text. Save it as UTF-8.");
  return text;
}

/** Reads the value of `--prompt-file`, with its line endings normalized. */
export async function readPromptFile(path: string): Promise<string> {
  const prompt = (await readTextFile("--prompt-file", path)).replace(/\r\n?/g, "\n").trim();
  if (prompt === "")
    throw new ConfigurationError(`--prompt-file ${path} is empty. Write the instructions for the model in it.`);
  return prompt;
}

/** Returns the validated schema in the file that `--schema` names, or the default schema without the flag. */
export async function resolveOutputSchema(path: string | undefined): Promise<JsonSchema> {
  if (path === undefined) return DEFAULT_SCHEMA;
  const schema = await readSchemaFile(path);
  toJsonSchema(schema, `--schema ${path}`);
  return schema;
}

async function readSchemaFile(path: string): Promise<JsonSchema> {
  const createError = (reason: string) => new ConfigurationError(`--schema ${path} ${reason}`);
  if (path.trimStart().startsWith("{"))
    throw new ConfigurationError("--schema must be a file path, received JSON. Save the schema in a file.");
  const text = await readTextFile("--schema", path);
  let schema: unknown;
  try {
    schema = JSON.parse(text);
  } catch (error) {
    throw createError(`is not JSON: ${getErrorMessage(error).replace(/\s+/g, " ")}`);
  }
  // A sample answer is also a valid schema, which accepts any value. `checkJsonSchema` finds those with a keyword.
  if (isRecord(schema) && CONSTRAINT_KEYWORDS.some((keyword) => keyword in schema)) return schema;
  throw createError(`is not a JSON Schema. Expected a schema such as ${EXAMPLE_SCHEMA}`);
}
