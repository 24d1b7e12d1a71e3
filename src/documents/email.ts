import PostalMime, { type Address, type Attachment } from "postal-mime";
import { detectEncoding } from "../core/encoding.ts";
import type { EmbeddedFileConverter } from "./document.ts";
import { DocumentError } from "./document-error.ts";
import { convertHtml } from "./html.ts";
import { collapseBlankLines } from "./markdown-table.ts";

const LF = 0x0a;
const CR = 0x0d;
const ENCRYPTED_CONTENT_TYPE = /^multipart\/encrypted|^application\/(x-)?pkcs7-mime(?!.*signed-data)/is;
/** File names for the attachments that have none, from which the format is detected. */
const DEFAULT_FILE_NAMES = new Map([
  ["message/rfc822", "message.eml"],
  ["application/pdf", "attachment.pdf"],
  ["text/html", "attachment.html"],
]);

/** Converts a MIME message to its main headers, its body and the text of its attachments. */
export async function convertEmail(bytes: Buffer, convertEmbeddedFile: EmbeddedFileConverter): Promise<string> {
  const messageBytes = bytes.subarray(detectEncoding(bytes)?.bomBytes);
  // The parser recognizes LF and CRLF, but not CR alone.
  const email = await PostalMime.parse(
    messageBytes.includes(LF) ? messageBytes : messageBytes.map((byte) => (byte === CR ? LF : byte)),
  );
  const getHeader = (name: string) => email.headers.find(({ key }) => key === name)?.value;
  if (!["from", "to", "subject", "date", "content-type"].some(getHeader)) throw new Error("it has no email headers");
  if (ENCRYPTED_CONTENT_TYPE.test(getHeader("content-type") ?? "")) {
    throw new DocumentError("encrypted", "the message is encrypted with S/MIME or PGP");
  }

  const headers = {
    From: formatAddresses(email.from && [email.from]),
    To: formatAddresses(email.to),
    Cc: formatAddresses(email.cc),
    // `email.date` is in UTC, which can be another day than the sender's.
    Date: getHeader("date"),
    Subject: email.subject,
  };
  const headerLines = Object.entries(headers).flatMap(([name, value]) => (value ? `${name}: ${value}` : []));
  // The plain text alternative has no tables.
  const body = convertHtml(email.html ?? "") || collapseBlankLines(email.text ?? "");
  const sections = [headerLines.join("\n"), body];
  for (const attachment of email.attachments) sections.push(await convertAttachment(attachment, convertEmbeddedFile));
  return sections.filter(Boolean).join("\n\n");
}

function formatAddresses(addresses: Address[] = []): string {
  return addresses
    .flatMap((address) => address.group ?? address)
    .map(({ name, address }) => (name ? `${name} <${address}>` : address))
    .join(", ");
}

/** An attachment of an unsupported format, such as a logo, becomes a note. A corrupt or encrypted one is an error. */
async function convertAttachment(attachment: Attachment, convertEmbeddedFile: EmbeddedFileConverter): Promise<string> {
  const name = attachment.filename ?? DEFAULT_FILE_NAMES.get(attachment.mimeType) ?? "attachment";
  const omissionNote = `[Attachment: ${name} (${attachment.mimeType}), not converted to text]`;
  // An image that the HTML body refers to is part of its design.
  if (attachment.related && attachment.mimeType.startsWith("image/")) return omissionNote;
  try {
    return `[Attachment: ${name}]\n${await convertEmbeddedFile(Buffer.from(attachment.content as ArrayBuffer), name)}`;
  } catch (error) {
    if (!(error instanceof DocumentError) || error.reason !== "unsupported") throw error;
    return omissionNote;
  }
}
