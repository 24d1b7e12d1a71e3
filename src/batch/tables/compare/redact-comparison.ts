import { redactSecrets } from "../../../core/redact.ts";
import type { Comparison, FieldDifference } from "./comparison.ts";

/** Redacts `value` as it would be inside the answer, where the name of any enclosing field can mark a credential. */
export function redactFieldValue(field: string, value: unknown): unknown {
  return field.split(".").reduce((redactedValue, name) => redactSecrets({ [name]: redactedValue })[name], value);
}

function redactDifference({ field, values, expected, isCorrect }: FieldDifference): FieldDifference {
  const redactedValues = values.map((value) => redactFieldValue(field, value));
  return { field, values: redactedValues, expected: redactFieldValue(field, expected), isCorrect };
}

/** Returns a copy without credentials, for printing or for a page. */
export function redactComparison(comparison: Comparison): Comparison {
  const disagreements = comparison.disagreements.map(({ id, runs, fields }) => ({
    id: redactSecrets(id),
    runs,
    fields: fields.map(redactDifference),
  }));
  return { ...comparison, disagreements, warnings: redactSecrets(comparison.warnings) };
}
