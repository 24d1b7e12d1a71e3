import type { DocumentBlock, ImageBlock } from "../core/blocks.ts";
import { ConfigurationError, getErrorMessage } from "../core/errors.ts";

/** No vendor accepts a larger inline attachment. */
const MAX_ATTACHMENT_BYTES = 50 * 2 ** 20;

export const Image = {
  /** Reads an image file. Its extension determines the media type. */
  async fromPath(path: string | URL): Promise<ImageBlock> {
    const { mediaType, data } = await readAttachment(path, "image");
    return { type: "image", mediaType, data };
  },

  /** Creates a reference to an image that the vendor downloads. This library never fetches the URL. */
  fromUrl(url: string | URL): ImageBlock {
    const href = String(url);
    const [header, mediaType] = /^data:(image\/[\w.+-]+);base64,/i.exec(href) ?? [];
    if (header && mediaType) {
      return { type: "image", mediaType: mediaType.toLowerCase(), data: href.slice(header.length) };
    }
    if (!URL.canParse(href)) {
      throw new ConfigurationError(
        `url must be an absolute URL, received a string of length ${href.length}. For a file, use Image.fromPath.`,
      );
    }
    return { type: "image", url: href };
  },
};

export const Document = {
  /** Reads a PDF or a text file. Its extension determines the media type. */
  async fromPath(path: string | URL): Promise<DocumentBlock> {
    return { type: "document", ...(await readAttachment(path, "document")) };
  },
};

/** Returns the media type for the file extension in `url`. */
export function inferImageMediaType(url: string): string | undefined {
  const extension = /^[^?#]*\.(png|jpe?g|gif|webp|bmp|hei[cf]|avif)(?:[?#]|$)/i.exec(url)?.[1]?.toLowerCase();
  return extension && `image/${extension.replace("jpg", "jpeg")}`;
}

async function readAttachment(source: string | URL, kind: "image" | "document") {
  const { readFile, stat } = process.getBuiltinModule("node:fs/promises");
  const { lookup } = await import("mrmime");
  try {
    const path = source instanceof URL ? process.getBuiltinModule("node:url").fileURLToPath(source) : source;
    const { base: name, ext } = process.getBuiltinModule("node:path").parse(path);
    const mediaType: unknown = lookup(ext);
    if (typeof mediaType !== "string") throw new Error(`the file extension "${ext}" has no known media type`);
    if (mediaType.startsWith("image/") !== (kind === "image")) {
      throw new Error(`the media type is ${mediaType}; use ${kind === "image" ? "Document" : "Image"}.fromPath`);
    }
    const stats = await stat(path);
    if (!stats.isFile()) throw new Error("the path is not a regular file");
    if (stats.size === 0) throw new Error("the file is empty");
    if (stats.size > MAX_ATTACHMENT_BYTES)
      throw new Error(`file size ${stats.size} bytes exceeds the maximum of 50 MiB`);
    return { mediaType, data: await readFile(path, "base64"), name };
  } catch (error) {
    throw new ConfigurationError(`Cannot attach the ${kind} ${source}: ${getErrorMessage(error)}`, { cause: error });
  }
}
