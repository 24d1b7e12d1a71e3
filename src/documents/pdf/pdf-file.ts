import { getResolvedPDFJS } from "unpdf";
import { DocumentError } from "../document-error.ts";

type PdfJs = Awaited<ReturnType<typeof getResolvedPDFJS>>;
type PdfFile = Awaited<ReturnType<PdfJs["getDocument"]>["promise"]>;
export type PdfPage = Awaited<ReturnType<PdfFile["getPage"]>>;

// Node 20 lacks this method. Without it, PDF.js ends a page's operator list at the first font, and reports no error.
if (!("transferToFixedLength" in ArrayBuffer.prototype)) {
  Object.defineProperty(ArrayBuffer.prototype, "transferToFixedLength", {
    configurable: true,
    writable: true,
    value(this: ArrayBuffer, byteLength = this.byteLength) {
      const bytes = new Uint8Array(byteLength);
      bytes.set(new Uint8Array(structuredClone(this, { transfer: [this] })).subarray(0, byteLength));
      return bytes.buffer;
    },
  });
}

/** Opens `bytes` with the PDF.js `options` for the duration of `operation`. */
export async function usePdfFile<Result>(
  bytes: Buffer,
  options: object,
  operation: (file: PdfFile) => Promise<Result>,
): Promise<Result> {
  const { getDocument } = await getResolvedPDFJS();
  // PDF.js detaches the buffer that it receives, so it gets a copy.
  const loadingTask = getDocument({ data: new Uint8Array(bytes), verbosity: 0, useSystemFonts: true, ...options });
  try {
    return await operation(await loadingTask.promise);
  } catch (cause) {
    if ((cause as Error).name !== "PasswordException") throw cause;
    throw new DocumentError("encrypted", "the PDF is encrypted and requires a password", { cause });
  } finally {
    await loadingTask.destroy();
  }
}
