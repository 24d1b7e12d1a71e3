import { posix } from "node:path";
import { crc32 } from "node:zlib";
import yauzl, { type Entry, type ZipFile } from "yauzl";
import { detectEncoding } from "../../core/encoding.ts";
import { decodeText } from "../decode-text.ts";
import { isCompoundFile, isZipArchive } from "../detect-format.ts";
import { DocumentError } from "../document-error.ts";
import { checkSizeLimit, MAX_EXPANDED_BYTES, MAX_MARKUP_BYTES } from "../limits.ts";
import { findElements, getChildElements, type MarkupElement, parseMarkup } from "../markup-tree.ts";

/** `type` is the last segment of the relationship's URI, which is the same in transitional and strict files. */
export type Relationship = { id: string; type: string; path: string };

const MAX_ENTRY_COUNT = 100_000;
const LOCAL_HEADER_BYTES = 30;
const ENCRYPTED_STREAM_NAME = Buffer.from("EncryptedPackage", "utf16le");

/** The parts of an Office Open XML file. */
export class OfficeArchive {
  readonly #zipFile: ZipFile;
  /** Keys are lowercase, since part names are case-insensitive. */
  readonly #entries: Map<string, Entry>;
  #readByteCount = 0;

  private constructor(zipFile: ZipFile, entries: Map<string, Entry>) {
    this.#zipFile = zipFile;
    this.#entries = entries;
  }

  /** Checks the declared sizes before anything is inflated. `yauzl` fails an entry that exceeds its declared size. */
  static async open(bytes: Buffer): Promise<OfficeArchive> {
    if (isCompoundFile(bytes)) {
      if (bytes.includes(ENCRYPTED_STREAM_NAME)) throw createEncryptedError();
      const message = "Office 97-2003 and Outlook files are not supported. Save the file as DOCX, XLSX, PPTX or EML.";
      throw new DocumentError("unsupported", message);
    }
    if (!isZipArchive(bytes)) throw new Error("it has no ZIP header");
    const zipFile = await yauzl.fromBufferPromise(bytes);
    checkSizeLimit("the number of archive entries", zipFile.entryCount, MAX_ENTRY_COUNT);
    const entries = new Map<string, Entry>();
    let expandedByteCount = 0;
    for await (const entry of zipFile.eachEntry()) {
      if (entry.isEncrypted()) throw createEncryptedError();
      // Names have no checksum, and a corrupt one would make an optional part, such as the footnotes, seem absent.
      const nameOffset = entry.relativeOffsetOfLocalHeader + LOCAL_HEADER_BYTES;
      if (!entry.fileNameRaw.equals(bytes.subarray(nameOffset, nameOffset + entry.fileNameLength))) {
        throw new Error(`the two headers of the entry ${entry.fileName} differ`);
      }
      expandedByteCount += entry.uncompressedSize;
      entries.set(entry.fileName.toLowerCase(), entry);
    }
    checkSizeLimit("the expanded size in bytes", expandedByteCount, MAX_EXPANDED_BYTES);
    return new OfficeArchive(zipFile, entries);
  }

  /** The document, workbook or presentation part. */
  async readMainPart(): Promise<{ path: string; root: MarkupElement }> {
    const path = (await this.readRelationships("")).find(({ type }) => type === "officeDocument")?.path;
    if (!path || path.endsWith(".bin")) {
      throw new DocumentError("unsupported", "expected DOCX, XLSX or PPTX, received another kind of ZIP archive");
    }
    return { path, root: await this.readXml(path) };
  }

  /** The paths of the images and other media, in the order of their numbers. */
  listMediaPaths(): string[] {
    const paths = [...this.#entries.keys()].filter((path) => /(^|\/)media\/[^/]+$/.test(path));
    return paths.sort(new Intl.Collator("en", { numeric: true }).compare);
  }

  async readRelationships(partPath: string): Promise<Relationship[]> {
    const directory = posix.dirname(partPath);
    const path = posix.join(directory, "_rels", `${posix.basename(partPath)}.rels`);
    if (!this.#entries.has(path.toLowerCase())) return [];
    return findElements(await this.readXml(path), "Relationship")
      .filter(({ attributes }) => attributes.TargetMode !== "External")
      .map(({ attributes: { Id = "", Type = "", Target = "" } }) => ({
        id: Id,
        type: posix.basename(Type),
        path: posix.resolve("/", directory, Target).slice(1),
      }));
  }

  /** The root element of the first part of `type` among `relationships`. */
  async readRelatedXml(relationships: Relationship[], type: string): Promise<MarkupElement | undefined> {
    const path = relationships.find((relationship) => relationship.type === type)?.path;
    return path === undefined ? undefined : this.readXml(path);
  }

  async readXml(path: string): Promise<MarkupElement> {
    const [root] = getChildElements(parseMarkup(decodeText(await this.readBytes(path)), "xml"));
    if (!root) throw new Error(`the part ${path} has no XML element`);
    return root;
  }

  async readBytes(path: string): Promise<Buffer> {
    checkSizeLimit(`the expanded size in bytes of ${path}`, this.#getEntry(path).uncompressedSize, MAX_MARKUP_BYTES);
    const chunks: Buffer[] = [];
    for await (const chunk of this.#streamBytes(path)) chunks.push(chunk);
    return Buffer.concat(chunks);
  }

  async *streamText(path: string): AsyncGenerator<string> {
    let decoder: InstanceType<typeof TextDecoder> | undefined;
    for await (const chunk of this.#streamBytes(path)) {
      decoder ??= new TextDecoder(detectEncoding(chunk)?.label, { fatal: true });
      yield decoder.decode(chunk, { stream: true });
    }
  }

  async *#streamBytes(path: string): AsyncGenerator<Buffer> {
    const entry = this.#getEntry(path);
    // A part that is referenced repeatedly counts each time.
    this.#readByteCount += entry.uncompressedSize;
    checkSizeLimit("the expanded size in bytes", this.#readByteCount, MAX_EXPANDED_BYTES);
    let checksum = 0;
    for await (const chunk of await this.#zipFile.openReadStreamPromise(entry)) {
      checksum = crc32(chunk, checksum);
      yield chunk;
    }
    if (checksum !== entry.crc32) throw new Error(`the part ${path} fails its CRC check`);
  }

  #getEntry(path: string): Entry {
    const entry = this.#entries.get(path.toLowerCase()) ?? this.#entries.get(decodeURI(path).toLowerCase());
    if (!entry) throw new Error(`the part ${path} is missing`);
    return entry;
  }
}

export function getRelationshipPath(relationships: Relationship[], id: string | undefined): string {
  const relationship = relationships.find((candidate) => candidate.id === id);
  if (!relationship) throw new Error(`the relationship ${id} is missing`);
  return relationship.path;
}

function createEncryptedError(): DocumentError {
  return new DocumentError("encrypted", "the file is encrypted and requires a password");
}
