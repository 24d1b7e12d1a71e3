/** A run of text. `transform` is its PDF matrix `[a, b, c, d, x, y]`, and `width` is along the baseline. */
export type TextRun = { str: string; transform: number[]; width: number };

/** Coordinates are in the frame of the text's own direction, with `y` increasing upwards. */
type PositionedRun = { text: string; x: number; y: number; width: number; fontSize: number };

// Distances, as multiples of the font size.
const MAX_BASELINE_OFFSET = 0.5;
const MIN_WORD_GAP = 0.15;
const MIN_COLUMN_GAP = 0.9;
const MIN_PARAGRAPH_GAP = 1.9;
const CHARACTER_WIDTH = 0.5;
const MAX_COLUMN_INDEX = 400;
const RIGHT_TO_LEFT_TEXT = /^[^\p{L}]*[\p{Script=Hebrew}\p{Script=Arabic}]/u;

/**
 * Arranges runs as they appear on the page. A PDF has no tables, only positions, so columns are aligned with spaces:
 * that keeps each value under its heading when a cell is empty, and in whatever order the producer drew the cells.
 */
export function layOutPage(runs: TextRun[]): string {
  const runsByAngle = new Map<number, PositionedRun[]>();
  for (const { str: text, transform, width } of runs) {
    if (!text.trim()) continue;
    const [a = 1, b = 0, c = 0, d = 1, x = 0, y = 0] = transform;
    // Rounded to 15 degrees, because an OCR layer follows the skew of the scan.
    const angleStep = (Math.round((Math.atan2(b, a) * 12) / Math.PI) + 24) % 24;
    const cos = Math.cos((angleStep * Math.PI) / 12);
    const sin = Math.sin((angleStep * Math.PI) / 12);
    const angleRuns = runsByAngle.get(angleStep) ?? [];
    angleRuns.push({ text, x: x * cos + y * sin, y: y * cos - x * sin, width, fontSize: Math.hypot(c, d) || 1 });
    runsByAngle.set(angleStep, angleRuns);
  }
  return [...runsByAngle.values()].map(layOutRuns).join("\n\n");
}

function layOutRuns(runs: PositionedRun[]): string {
  const leftMargin = runs.reduce((minimum, run) => Math.min(minimum, run.x), Infinity);
  const fontSizes = runs.map((run) => run.fontSize).sort((first, second) => first - second);
  const characterWidth = (fontSizes[fontSizes.length >> 1] ?? 1) * CHARACTER_WIDTH;
  const getColumnIndex = (x: number) => Math.min(Math.round((x - leftMargin) / characterWidth), MAX_COLUMN_INDEX);

  const lines: string[] = [];
  let previousY = -Infinity;
  for (const line of groupByBaseline(runs)) {
    if (previousY - line.y > line.fontSize * MIN_PARAGRAPH_GAP) lines.push("");
    lines.push(formatLine(line.runs, getColumnIndex));
    previousY = line.y;
  }
  return lines.join("\n");
}

function groupByBaseline(runs: PositionedRun[]): { y: number; fontSize: number; runs: PositionedRun[] }[] {
  const lines: ReturnType<typeof groupByBaseline> = [];
  for (const run of runs.toSorted((first, second) => second.y - first.y)) {
    const line = lines.at(-1);
    if (line && line.y - run.y <= Math.min(line.fontSize * 2, run.fontSize) * MAX_BASELINE_OFFSET) line.runs.push(run);
    else lines.push({ y: run.y, fontSize: run.fontSize, runs: [run] });
  }
  return lines;
}

function formatLine(runs: PositionedRun[], getColumnIndex: (x: number) => number): string {
  runs.sort((first, second) => first.x - second.x);
  const rightToLeftCount = runs.filter((run) => RIGHT_TO_LEFT_TEXT.test(run.text)).length;
  if (rightToLeftCount > runs.length / 2) return runs.reduceRight((line, run) => `${line} ${run.text}`, "").trim();

  let line = "";
  let previousRun: PositionedRun | undefined;
  for (const run of runs) {
    // Some producers simulate bold by drawing the same text twice.
    if (previousRun?.text === run.text && run.x - previousRun.x < run.width / run.text.length / 3) continue;
    const gap = previousRun ? (run.x - previousRun.x - previousRun.width) / run.fontSize : Infinity;
    if (gap > MIN_COLUMN_GAP) line += " ".repeat(Math.max(getColumnIndex(run.x) - line.length, previousRun ? 2 : 0));
    else if (Math.abs(gap) > MIN_WORD_GAP) line += " ";
    else if (previousRun && isExponent(run, previousRun)) line += "^";
    line += run.text;
    previousRun = run;
  }
  return line.trimEnd();
}

function isExponent(run: PositionedRun, base: PositionedRun): boolean {
  return run.y - base.y > base.fontSize / 5 && /\d$/.test(base.text) && /^[-−]?\d/.test(run.text);
}
