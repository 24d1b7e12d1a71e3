import { GEMINI_IMAGE_SUBTYPES, WEB_IMAGE_SUBTYPES } from "./media-type.ts";

/** The model that will receive the content. */
export type MediaTarget = { vendor?: string; model?: string };

/** Limits on one image or document. Byte limits apply to the decoded data. */
export type MediaLimits = {
  imageSubtypes: readonly string[];
  maxImageBytes: number;
  /** Applies to the width and to the height. */
  maxImagePixels: number;
  acceptsAnimatedGif: boolean;
  maxDocumentBytes: number;
  maxPdfPages: number;
  acceptsEncryptedPdf: boolean;
  acceptsAudioAndVideo: boolean;
};

const MIB = 2 ** 20;
/** Converts a limit on the base64 length to one on the decoded length. */
const DECODED_RATIO = 3 / 4;

/** The most permissive value of each limit. A stricter server is handled when it rejects the request. */
const DEFAULT_LIMITS: MediaLimits = {
  imageSubtypes: [...WEB_IMAGE_SUBTYPES, "bmp", "tiff", "heic", "heif", "avif"],
  maxImageBytes: 100 * MIB,
  maxImagePixels: Infinity,
  acceptsAnimatedGif: true,
  maxDocumentBytes: 100 * MIB,
  maxPdfPages: Infinity,
  acceptsEncryptedPdf: true,
  acceptsAudioAndVideo: true,
};

const VENDOR_LIMITS = new Map<string | undefined, Partial<MediaLimits>>([
  [
    "anthropic",
    {
      imageSubtypes: WEB_IMAGE_SUBTYPES,
      maxImageBytes: 5 * MIB * DECODED_RATIO,
      maxImagePixels: 8_000,
      maxDocumentBytes: 32 * MIB * DECODED_RATIO,
      maxPdfPages: 600,
      acceptsEncryptedPdf: false,
    },
  ],
  ["openai", { imageSubtypes: WEB_IMAGE_SUBTYPES, acceptsAnimatedGif: false, maxDocumentBytes: 50 * MIB }],
  [
    "gemini",
    {
      imageSubtypes: GEMINI_IMAGE_SUBTYPES,
      maxDocumentBytes: 50 * MIB,
      maxPdfPages: 1_000,
    },
  ],
]);

/** Claude models with a 200,000-token context window, which accept fewer PDF pages. */
const SMALL_WINDOW_CLAUDE = /claude-(3|haiku-4|opus-4([.-][0-5]\b|-\d{8}))/;

export function getMediaLimits({ vendor, model = "" }: MediaTarget): MediaLimits {
  // Claude has the same limits behind a gateway or a cloud platform.
  const modelVendor = /\bclaude-/.test(model) ? "anthropic" : vendor;
  const limits = { ...DEFAULT_LIMITS, ...VENDOR_LIMITS.get(modelVendor) };
  if (SMALL_WINDOW_CLAUDE.test(model)) limits.maxPdfPages = 100;
  // Only the Gemini protocol has a content part for audio and video.
  limits.acceptsAudioAndVideo = vendor === undefined || vendor === "gemini" || model.startsWith("gemini");
  return limits;
}
