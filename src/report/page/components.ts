import type { ItemStatus } from "../../batch/tables/types.ts";
import { alignToCodePoint, escapeControlCharacters, truncateText } from "../../core/text.ts";
import type { Excerpt, QuoteExcerpt, RunStatus } from "../data.ts";
import { type Child, createElement } from "./dom.ts";

export const formatNumber = new Intl.NumberFormat("en").format;
export const formatCompactNumber = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 })
  .format;
export const formatQuantity = (quantity: number, noun: string) =>
  `${formatNumber(quantity)} ${noun}${quantity === 1 ? "" : "s"}`;
export const formatPercent = (part: number, total: number) => `${(100 * part) / (total || 1)}%`;

export const renderBadge = (status: RunStatus | ItemStatus) =>
  createElement("span", `badge ${status}`, status.replace("_", " "));

/** Escapes control characters. The tooltip has the part that a narrow cell hides. */
export const renderText = (text: string) => createElement("span", { title: text }, escapeControlCharacters(text));

/** Shows at most `contextChars` characters on each side of the highlighted quote. */
export function renderQuote({ location, before, match, after }: QuoteExcerpt, contextChars: number): HTMLElement {
  const formatText = (text: string) => escapeControlCharacters(text.replace(/\s+/g, " "));
  const prefix = formatText(before);
  const suffix = formatText(after);
  const startIndex = alignToCodePoint(prefix, Math.max(prefix.length - contextChars, 0));
  return createElement(
    "p",
    { className: "quote", title: before + match + after },
    startIndex > 0 ? prefix.slice(startIndex).replace(/^(\S{0,12}\s)?/, "… ") : prefix,
    createElement("mark", "", formatText(match)),
    suffix.length > contextChars ? truncateText(suffix, contextChars).replace(/\s\S{0,12}…$/, " …") : suffix,
    createElement("small", "", escapeControlCharacters(location)),
  );
}

export function renderHeading(subtitle: Child, title: string, ...badges: Child[]): HTMLElement {
  return createElement(
    "header",
    "",
    createElement("p", "kicker", subtitle),
    createElement("div", "title", createElement("h1", "", escapeControlCharacters(title)), badges),
  );
}

export function renderMetrics(values: Record<string, string | undefined>): HTMLElement {
  const renderMetric = ([name, value]: [string, string | undefined]) =>
    value && createElement("div", "", createElement("dt", "", name), createElement("dd", "", value));
  return createElement("dl", "figures", Object.entries(values).map(renderMetric));
}

export function renderSection(title: string, headerContent: Child, ...body: Child[]): HTMLElement {
  return createElement(
    "section",
    { ariaLabel: title },
    createElement("div", "section-head", createElement("h2", "", title), headerContent),
    body,
  );
}

/** `labels` is keyed by the CSS class of each colour. */
export function renderLegend(labels: Record<string, string | false>): HTMLElement {
  const renderItem = ([className, label]: [string, string | false]) =>
    label && createElement("li", "", createElement("i", className), label);
  return createElement("ul", "legend", Object.entries(labels).map(renderItem));
}

/** A stacked bar. `parts` is keyed by the CSS class of each colour. */
export function renderBar(parts: Record<string, number>, total: number): HTMLElement {
  const renderSegment = ([className, size]: [string, number]) =>
    size > 0 && createElement("i", { className, style: { width: formatPercent(size, total) } });
  return createElement("span", "bar", Object.entries(parts).map(renderSegment));
}

export function renderExcerpt({ text, omittedChars }: Excerpt, className = ""): HTMLElement {
  const omissionNote =
    omittedChars !== undefined &&
    createElement("span", "cut", ` … ${formatQuantity(omittedChars, "more character")} left out`);
  return createElement("pre", className, text, omissionNote);
}

export const renderNotice = (...body: Child[]) => createElement("p", "notice", body);

/** The shell-quoted command that writes a report for `path`. */
export function renderReportCommand(path: string): HTMLElement {
  const argument = path.replace(/^-/, "./-");
  const quotedArgument = /^[\w./-]+$/.test(argument) ? argument : `'${argument.replaceAll("'", "'\\''")}'`;
  return createElement("code", "command", `anyharness report ${quotedArgument}`);
}
