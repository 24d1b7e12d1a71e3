import { detectEncoding } from "../core/encoding.ts";
import { DocumentError } from "./document-error.ts";

/** Decodes by the byte order mark, else by `declaredEncoding`, and converts line endings to LF. */
export function decodeText(bytes: Buffer, declaredEncoding = "utf-8"): string {
  const encoding = detectEncoding(bytes);
  const label = encoding?.bomBytes ? encoding.label : declaredEncoding;
  try {
    // Without `stream`, some Node versions decode windows-1252 as Latin-1, which has no euro sign.
    const decoder = new TextDecoder(label, { fatal: true });
    const text = decoder.decode(bytes, { stream: true }) + decoder.decode();
    return text.replace(/\r\n?/g, "\n");
  } catch (cause) {
    throw new DocumentError("unsupported", `the text is not valid ${label}. Save the file as UTF-8.`, { cause });
  }
}
