import { readFileSync } from "node:fs";
import { crc32, deflateRawSync } from "node:zlib";
import { formatDocumentText, parseDocument } from "../../src/documents/index.ts";

export const getSamplePath = (name) => `test/fixtures/documents/${name}`;
export const readSample = (name) => readFileSync(getSamplePath(name));
export const parseSample = (name) => parseDocument(readSample(name), name);
export const convertToText = async (content, name) =>
  formatDocumentText(await parseDocument(Buffer.from(content), name));

/** Builds a ZIP archive. `declaredSize` replaces the expanded size in the headers of the last entry. */
export function createZip(files, declaredSize = undefined) {
  const entries = Object.entries(files);
  const localRecords = [];
  const centralRecords = [];
  let offset = 0;
  for (const [index, [path, content]] of entries.entries()) {
    const name = Buffer.from(path);
    const data = deflateRawSync(content);
    const fields = Buffer.alloc(26);
    fields.writeUInt16LE(20, 0);
    fields.writeUInt16LE(8, 4);
    fields.writeUInt32LE(crc32(content), 10);
    fields.writeUInt32LE(data.length, 14);
    fields.writeUInt32LE((index === entries.length - 1 && declaredSize) || Buffer.byteLength(content), 18);
    fields.writeUInt16LE(name.length, 22);
    const centralFields = Buffer.alloc(14);
    centralFields.writeUInt32LE(offset, 10);
    localRecords.push(Buffer.from("PK\x03\x04"), fields, name, data);
    centralRecords.push(Buffer.from("PK\x01\x02\x14\x00"), fields, centralFields, name);
    offset += 30 + name.length + data.length;
  }
  const centralDirectory = Buffer.concat(centralRecords);
  const endRecord = Buffer.alloc(22);
  endRecord.write("PK\x05\x06");
  endRecord.writeUInt16LE(entries.length, 8);
  endRecord.writeUInt16LE(entries.length, 10);
  endRecord.writeUInt32LE(centralDirectory.length, 12);
  endRecord.writeUInt32LE(offset, 16);
  return Buffer.concat([...localRecords, centralDirectory, endRecord]);
}

export const formatRelationships = (...types) =>
  `<Relationships>${types.map((type) => `<Relationship Id="${type}" Type="x/${type}" Target="/${type}.xml"/>`).join("")}</Relationships>`;

/** Builds an Office file from its main part and related parts. Each key is the relationship's type and id. */
export function createOfficeFile(mainXml, relatedParts = {}, declaredSize = undefined) {
  const files = {
    "_rels/.rels": formatRelationships("officeDocument"),
    "_rels/officeDocument.xml.rels": formatRelationships(...Object.keys(relatedParts)),
    ...Object.fromEntries(Object.entries(relatedParts).map(([type, xml]) => [`${type}.xml`, xml])),
    "officeDocument.xml": mainXml,
  };
  return createZip(files, declaredSize);
}

/** Builds a PDF with one page for each content stream. `streamEntries` is added to each stream's dictionary, and `pageEntries` to each page's. */
export function createPdf(contentStreams, streamEntries = "", pageEntries = "") {
  const pageReferences = contentStreams.map((_, index) => `${3 + 2 * index} 0 R`);
  const font = "<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>";
  const objects = [
    "<</Type/Catalog/Pages 2 0 R>>",
    `<</Type/Pages/Count ${pageReferences.length}/Kids[${pageReferences.join(" ")}]>>`,
    ...contentStreams.flatMap((stream, index) => [
      `<</Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]${pageEntries}/Resources${font}/Contents ${4 + 2 * index} 0 R>>`,
      `<</Length ${stream.length}${streamEntries}>>\nstream\n${stream}\nendstream`,
    ]),
  ];
  let source = "%PDF-1.4\n";
  let crossReferenceTable = `xref\n0 ${objects.length + 1}\n0000000000 65535 f \n`;
  for (const [index, object] of objects.entries()) {
    crossReferenceTable += `${String(source.length).padStart(10, "0")} 00000 n \n`;
    source += `${index + 1} 0 obj\n${object}\nendobj\n`;
  }
  const trailer = `trailer\n<</Size ${objects.length + 1}/Root 1 0 R>>\nstartxref\n${source.length}\n%%EOF\n`;
  return Buffer.from(source + crossReferenceTable + trailer, "latin1");
}

/** An inline image that `matrix` positions. `hexData` has the samples that the dictionary `entries` describe. */
export const drawImage = (entries, hexData, matrix = "595 0 0 842 0 0") =>
  `q ${matrix} cm BI ${entries} /F /AHx ID ${hexData}> EI Q `;

export const drawText = (text, matrix = "1 0 0 1 72 700") => `BT /F 12 Tf ${matrix} Tm (${text}) Tj ET `;
