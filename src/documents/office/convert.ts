import { formatCount } from "../../core/text.ts";
import type { DocumentFormat, EmbeddedFile, EmbeddedFileConverter } from "../document.ts";
import { DocumentError } from "../document-error.ts";
import { isPhoto } from "../is-photo.ts";
import { OfficeArchive } from "./archive.ts";
import { convertDocx } from "./docx.ts";
import { convertPptx } from "./pptx.ts";
import { convertXlsx } from "./xlsx.ts";

const MAX_CAPTION_LENGTH = 100;

type OfficeText = { format: DocumentFormat; pages: string[] };

/**
 * A file with no more text than a caption on each page has its content in its images, which become `visualFiles`. The
 * text of any other file ends with the count of its images, so that the model knows what it has not received.
 */
export async function convertOfficeFile(
  bytes: Buffer,
  convertEmbeddedFile: EmbeddedFileConverter,
): Promise<OfficeText & { visualFiles: EmbeddedFile[] }> {
  const archive = await OfficeArchive.open(bytes);
  const { format, pages } = await convertMainPart(archive, convertEmbeddedFile);
  const mediaPaths = archive.listMediaPaths();
  if (mediaPaths.length > 0 && pages.some((page) => page.length > MAX_CAPTION_LENGTH)) {
    const notice = `[Not included: ${formatCount(mediaPaths.length, "embedded image")}]`;
    return { format, pages: pages.with(-1, `${pages.at(-1)}\n\n${notice}`), visualFiles: [] };
  }
  const visualFiles: EmbeddedFile[] = [];
  for (const path of mediaPaths) {
    const content = await archive.readBytes(path);
    if (isPhoto(content, path)) visualFiles.push({ name: path, bytes: content });
  }
  return { format, pages, visualFiles };
}

/** Selects the format by the root element of the main part, whatever the file's extension. */
async function convertMainPart(
  archive: OfficeArchive,
  convertEmbeddedFile: EmbeddedFileConverter,
): Promise<OfficeText> {
  const { path, root } = await archive.readMainPart();
  const relationships = await archive.readRelationships(path);
  switch (root.name) {
    case "document":
      return { format: "docx", pages: [await convertDocx(archive, root, relationships, convertEmbeddedFile)] };
    case "workbook":
      return { format: "xlsx", pages: [await convertXlsx(archive, root, relationships)] };
    case "presentation":
      return { format: "pptx", pages: await convertPptx(archive, root, relationships) };
    default:
      throw new DocumentError("unsupported", `expected DOCX, XLSX or PPTX, received a package of type ${root.name}`);
  }
}
