// Validates against plain JSON Schema. This module loads on first use, since ajv is slow to import.
import type { StandardSchemaV1 } from "@standard-schema/spec";
import { Ajv2020, type ErrorObject, type Options } from "ajv/dist/2020.js";
import { fullFormats } from "ajv-formats/dist/formats.js";
import { LRUCache } from "lru-cache";
import { asObject } from "../core/coerce-json.ts";
import { cloneJson, isRecord, type JsonSchema, setOwn } from "../core/json.ts";
import { formatJsonPointer, parseJsonPointer } from "../core/json-pointer.ts";
import { type ConditionTest, mapValue, type ValueLocation, visitSchema } from "../providers/schema/traverse.ts";
import { upgradeSchema } from "../providers/schema/upgrade.ts";
import { allowsValue, getConjuncts, matchesBranch } from "./match-schema.ts";

type Validator = (value: unknown) => StandardSchemaV1.Result<unknown>;

const AJV_OPTIONS: Options = {
  allErrors: true,
  ownProperties: true,
  // `checkJsonSchema` has checked the keywords, and compiling the meta-schema would take longer than all else.
  meta: false,
  validateSchema: false,
  strict: false,
  logger: false,
  // Without a tolerance, 19.99 is not a multiple of 0.01.
  multipleOfPrecision: 6,
  formats: { ...fullFormats, time: fullFormats["iso-time"] },
};

/** The name under which an ajv instance resolves pointers into its schema. */
const ROOT_KEY = "anyharness-root";

const validatorsByIdentity = new WeakMap<JsonSchema, Validator>();
/** A batch builds an equal schema for each item. */
const validatorsByContent = new LRUCache<string, Validator>({
  max: 500,
  memoMethod: (schemaText) => compileValidator(JSON.parse(schemaText)),
});

export function validateJsonSchema(schema: JsonSchema, value: unknown): StandardSchemaV1.Result<unknown> {
  let validator = validatorsByIdentity.get(schema);
  if (!validator) {
    validator = validatorsByContent.memo(JSON.stringify(schema));
    validatorsByIdentity.set(schema, validator);
  }
  return validator(value);
}

function compileValidator(original: JsonSchema): Validator {
  // With `$async`, ajv would return a promise, which reads as success.
  const { $async: _async, ...schema } = upgradeSchema(original);
  // An instance retains all that it compiles and refuses a repeated `$id`, so each schema has its own.
  const ajv = new Ajv2020(AJV_OPTIONS);
  const isValid = ajv.compile(schema);
  const testCondition = JSON.stringify(schema).includes('"default":') && createConditionTest(ajv, schema);
  return (value) => {
    if (!isValid(value)) return { issues: (isValid.errors ?? []).map(toIssue) };
    return { value: testCondition ? applyDefaults(value, schema, testCondition) : value };
  };
}

function createConditionTest(ajv: Ajv2020, root: JsonSchema): ConditionTest {
  const conditionUris = new Map<JsonSchema, string>();
  visitSchema(root, (node, path) => {
    if ("if" in node) conditionUris.set(node, ROOT_KEY + formatJsonPointer([...path, "if"]));
  });
  if (conditionUris.size > 0) ajv.addSchema(root, ROOT_KEY);
  return (node, value) => ajv.getSchema(conditionUris.get(node) ?? "")?.(value) === true;
}

/** Unlike ajv's `useDefaults`, this follows references and the matching branch of a union or a condition. */
function applyDefaults(value: unknown, root: JsonSchema, testCondition: ConditionTest): unknown {
  const addDefaults = (part: unknown, { schemas }: ValueLocation) => {
    if (!isRecord(part)) return part;
    const result = { ...part };
    for (const [name, property] of schemas.flatMap(({ properties }) => Object.entries(asObject(properties)))) {
      if (Object.hasOwn(result, name)) continue;
      const defaultValue = getConjuncts(property, root).find((schema) => "default" in schema)?.default;
      // Schema generators write `default: null` for an optional field that is not nullable.
      const isUsable = defaultValue !== undefined && allowsValue(property, defaultValue, root);
      if (isUsable) setOwn(result, name, cloneJson(defaultValue));
    }
    return result;
  };
  const selectBranch = (branches: readonly unknown[], part: unknown) =>
    branches.filter((branch) => matchesBranch(branch, part, root)).slice(0, 1);
  return mapValue(value, root, addDefaults, selectBranch, testCondition);
}

function toIssue({ instancePath, keyword, params, message = keyword }: ErrorObject): StandardSchemaV1.Issue {
  const path = parseJsonPointer(instancePath).slice(1);
  const extraProperty = params.additionalProperty ?? params.unevaluatedProperty;
  if (extraProperty !== undefined) return { path: [...path, extraProperty], message: "This field is not allowed." };
  if (keyword === "required") return { path: [...path, params.missingProperty], message: "This field is required." };
  if (keyword === "enum") return { path, message: `must be one of ${JSON.stringify(params.allowedValues)}` };
  if (keyword === "const") return { path, message: `must be ${JSON.stringify(params.allowedValue)}` };
  return { path, message };
}
