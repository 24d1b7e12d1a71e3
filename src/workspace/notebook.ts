import { isRecord, parseJson } from "../core/json.ts";

/** nbformat stores text as a string or as a list of lines. */
const joinText = (value: unknown) => (Array.isArray(value) ? value.join("") : String(value ?? "")).trimEnd();

const listRecords = (value: unknown) => (Array.isArray(value) ? value.filter(isRecord) : []);

/** Renders a Jupyter notebook's cells and text outputs. Returns undefined if `json` is not an nbformat 4 notebook. */
export function renderNotebook(json: string): string | undefined {
  const notebook = parseJson(json);
  if (!isRecord(notebook) || !Array.isArray(notebook.cells)) return undefined;
  const cells = listRecords(notebook.cells).map((cell, index) => {
    const outputs = listRecords(cell.outputs).map((output) => `[Output]\n${renderOutput(output)}`);
    return [`[Cell ${index + 1}: ${cell.cell_type}]`, joinText(cell.source), ...outputs].join("\n");
  });
  return `${cells.join("\n\n")}\n`;
}

function renderOutput(output: Record<string, unknown>): string {
  if (output.output_type === "error") return `${output.ename}: ${output.evalue}`;
  if (!isRecord(output.data)) return joinText(output.text);
  const { "text/plain": text, ...otherData } = output.data;
  const omissions = Object.keys(otherData).map((mediaType) => `(${mediaType} omitted)`);
  return [joinText(text), ...omissions].filter(Boolean).join("\n");
}
