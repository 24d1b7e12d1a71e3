import { DocumentError, toDocumentError } from "./document-error.ts";
import { OfficeArchive } from "./office/archive.ts";
import { listWorksheets, type Worksheet } from "./office/xlsx.ts";
import type { NumberStyle } from "./office/xlsx-numbers.ts";
import { readDocumentBytes } from "./parse-document.ts";

export async function readWorksheets(path: string, numberStyle: NumberStyle): Promise<Worksheet[]> {
  const worksheets = await openWorksheets(await readDocumentBytes(path), numberStyle).catch((error) => {
    throw toDocumentError(error, path);
  });
  return worksheets.map((worksheet) => ({
    ...worksheet,
    async *readRows() {
      try {
        yield* worksheet.readRows();
      } catch (error) {
        throw toDocumentError(error, `sheet ${JSON.stringify(worksheet.name)} of ${path}`);
      }
    },
  }));
}

async function openWorksheets(bytes: Buffer, numberStyle: NumberStyle): Promise<Worksheet[]> {
  const archive = await OfficeArchive.open(bytes);
  const { path, root } = await archive.readMainPart();
  if (root.name !== "workbook") throw new DocumentError("unsupported", `expected a workbook, received a ${root.name}`);
  return listWorksheets(archive, root, await archive.readRelationships(path), numberStyle);
}
