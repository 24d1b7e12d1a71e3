import { findChild, findElements, type MarkupElement } from "../markup-tree.ts";

const MAX_LEVEL_INDEX = 8;
/** Upper bound on the length of a `basedOn` chain, which can be cyclic. */
const MAX_STYLE_DEPTH = 20;
const MAX_NON_DECIMAL_NUMBER = 3_999;
const ROMAN_DIGITS = {
  m: 1000,
  cm: 900,
  d: 500,
  cd: 400,
  c: 100,
  xc: 90,
  l: 50,
  xl: 40,
  x: 10,
  ix: 9,
  v: 5,
  iv: 4,
  i: 1,
};

/** The `val` attribute of the descendant at `path`. */
export function getValAttribute(element: MarkupElement | undefined, ...path: string[]): string | undefined {
  return findChild(element, ...path)?.attributes.val;
}

function indexElements(root: MarkupElement | undefined, name: string, attribute: string) {
  return new Map(findElements(root, name).map((element) => [element.attributes[attribute], element]));
}

/** Computes heading markers and list numbers. A DOCX stores only their rules, yet its text refers to "clause 2.1". */
export class ParagraphNumbering {
  readonly #stylesById: Map<string | undefined, MarkupElement>;
  readonly #listsById: Map<string | undefined, MarkupElement>;
  readonly #definitionsById: Map<string | undefined, MarkupElement>;
  /** The current number at each level. Lists with the same definition continue each other. */
  readonly #countersByDefinition = new Map<MarkupElement, number[]>();
  readonly #appliedOverrides = new Set<MarkupElement>();

  constructor(styles: MarkupElement | undefined, numbering: MarkupElement | undefined) {
    this.#stylesById = indexElements(styles, "style", "styleId");
    this.#listsById = indexElements(numbering, "num", "numId");
    this.#definitionsById = indexElements(numbering, "abstractNum", "abstractNumId");
  }

  /** Returns the prefix of `paragraph`, such as `## 2.1 `. Must be called in document order. */
  createPrefix(paragraph: MarkupElement): string {
    const sources = [paragraph];
    let style = this.#stylesById.get(getValAttribute(paragraph, "pPr", "pStyle"));
    for (; style && sources.length < MAX_STYLE_DEPTH; style = this.#stylesById.get(getValAttribute(style, "basedOn"))) {
      sources.push(style);
    }
    const getProperty = (...path: string[]) => sources.map((source) => getValAttribute(source, ...path)).find(Boolean);
    const headingLevel = Number(/^heading ([1-6])$/i.exec(getProperty("name") ?? "")?.[1] ?? 0);
    const levelIndex = Math.min(Math.abs(Number(getProperty("pPr", "numPr", "ilvl")) || 0), MAX_LEVEL_INDEX);
    const label = this.#advanceList(getProperty("pPr", "numPr", "numId"), levelIndex);
    if (headingLevel > 0) return `${"#".repeat(headingLevel)} ${label && `${label} `}`;
    return label && `${"  ".repeat(levelIndex)}${label} `;
  }

  #advanceList(listId: string | undefined, levelIndex: number): string {
    const list = this.#listsById.get(listId);
    const definition = this.#resolveDefinition(list);
    if (!definition) return "";
    const overrides = indexElements(list, "lvlOverride", "ilvl");
    const levels = indexElements(definition, "lvl", "ilvl");
    const getLevel = (index: number) => findChild(overrides.get(`${index}`), "lvl") ?? levels.get(`${index}`);
    const getStart = (index: number) => Number(getValAttribute(getLevel(index), "start") ?? 1);

    const counters = (this.#countersByDefinition.get(definition) ?? []).slice(0, levelIndex + 1);
    counters[levelIndex] = (counters[levelIndex] ?? getStart(levelIndex) - 1) + 1;
    const startOverride = findChild(overrides.get(`${levelIndex}`), "startOverride");
    if (startOverride && !this.#appliedOverrides.has(startOverride)) {
      this.#appliedOverrides.add(startOverride);
      counters[levelIndex] = Number(startOverride.attributes.val);
    }
    this.#countersByDefinition.set(definition, counters);

    const level = getLevel(levelIndex);
    if (getValAttribute(level, "numFmt") === "bullet") return "-";
    return (getValAttribute(level, "lvlText") ?? "").replace(/%([1-9])/g, (_, digit) => {
      const index = Number(digit) - 1;
      const format = findChild(level, "isLgl") ? "decimal" : getValAttribute(getLevel(index), "numFmt");
      return formatListNumber(counters[index] ?? getStart(index), format);
    });
  }

  #resolveDefinition(list: MarkupElement | undefined): MarkupElement | undefined {
    const definition = this.#definitionsById.get(getValAttribute(list, "abstractNumId"));
    const linkedStyle = this.#stylesById.get(getValAttribute(definition, "numStyleLink"));
    const linkedList = this.#listsById.get(getValAttribute(linkedStyle, "pPr", "numPr", "numId"));
    return this.#definitionsById.get(getValAttribute(linkedList, "abstractNumId")) ?? definition;
  }
}

function formatListNumber(value: number, format = "decimal"): string {
  if (format === "none") return "";
  if (format === "decimalZero") return String(value).padStart(2, "0");
  if (!/^(lower|upper)(Letter|Roman)$/.test(format) || !(value >= 1 && value <= MAX_NON_DECIMAL_NUMBER)) {
    return String(value);
  }
  const letters = String.fromCharCode(97 + ((value - 1) % 26)).repeat(Math.ceil(value / 26));
  const text = format.endsWith("Roman") ? formatRomanNumeral(value) : letters;
  return format.startsWith("upper") ? text.toUpperCase() : text;
}

function formatRomanNumeral(value: number): string {
  let numeral = "";
  let remainder = value;
  for (const [digit, digitValue] of Object.entries(ROMAN_DIGITS)) {
    numeral += digit.repeat(Math.floor(remainder / digitValue));
    remainder %= digitValue;
  }
  return numeral;
}
