export const PDF_MEDIA_TYPE = "application/pdf";
export const WEB_IMAGE_SUBTYPES = ["jpeg", "png", "gif", "webp"];
export const GEMINI_IMAGE_SUBTYPES = [...WEB_IMAGE_SUBTYPES, "bmp", "heic", "heif", "avif"];

export function isTextMediaType(mediaType: string): boolean {
  return /^text\/|[/+](json|xml|yaml|toml)$/.test(mediaType);
}
