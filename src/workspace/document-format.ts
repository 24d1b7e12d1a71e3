import { detectFormat } from "../documents/detect-format.ts";

export const isNotebook = (path: string) => /\.ipynb$/i.test(path);

/** Whether Read and Grep use the file's extracted text. HTML and CSV are used as they are, like other source files. */
export function isDocument(path: string, head: Buffer): boolean {
  return isNotebook(path) || ["pdf", "office", "email"].includes(detectFormat(head, path));
}
