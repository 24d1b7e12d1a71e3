import { createHash } from "node:crypto";
import { escapeControlCharacters } from "../core/text.ts";
import { REPORT_PREFIX } from "../workspace/run-files.ts";

// The bundler builds these from ./page.
declare const REPORT_SCRIPT: string;
declare const REPORT_STYLE: string;

const computeCspHash = (source: string) => `'sha256-${createHash("sha256").update(source).digest("base64")}'`;

/** All run text enters the page here. With "<" escaped, it cannot close the element. */
export function renderDataElement(id: string, value: unknown): string {
  // Control characters are escaped too, since the page may be printed to a terminal.
  const json = escapeControlCharacters(JSON.stringify(value)).replaceAll("<", "\\u003c");
  return `<script type="application/json" id="${id}">${json}</script>\n`;
}

/** Returns HTML chunks. The policy allows only the page's own script, style and embedded images. */
export function renderPage(dataElements: string[]): string[] {
  const policyDirectives = [
    "default-src 'none'",
    `script-src ${computeCspHash(REPORT_SCRIPT)}`,
    `style-src ${computeCspHash(REPORT_STYLE)}`,
    "img-src data:",
    "base-uri 'none'",
    "form-action 'none'",
    "require-trusted-types-for 'script'",
  ];
  const headHtml = `${REPORT_PREFIX}

<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${policyDirectives.join("; ")}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>anyharness report</title>
<link rel="icon" href="data:,">
<style>${REPORT_STYLE}</style>
<main><noscript>This report needs JavaScript. It uses no network.</noscript></main>
`;
  return [headHtml, ...dataElements, `<script>${REPORT_SCRIPT}</script>\n</html>\n`];
}
