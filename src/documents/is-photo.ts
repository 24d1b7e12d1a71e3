import { inspectImage } from "../providers/media/inspect-image.ts";
import { detectFormat } from "./detect-format.ts";

/** A smaller image is taken for a logo. */
const MIN_SIDE_PIXELS = 400;

/** Whether an embedded file is an image that is large enough to be a photo or a scan of a document. */
export function isPhoto(bytes: Buffer, fileName: string): boolean {
  const image = detectFormat(bytes, fileName) === "binary" ? inspectImage(bytes) : undefined;
  return image !== undefined && Math.min(image.width, image.height) >= MIN_SIDE_PIXELS;
}
