import { format, getFormatDateInfo, isDateFormat } from "numfmt";
import { tryOrUndefined } from "../../core/errors.ts";
import { findChild, findElements, type MarkupElement } from "../markup-tree.ts";

/**
 * `displayed` applies the cell's number format. `stored` keeps full precision, and applies only zero padding. `omitted`
 * reads a numeric cell as empty.
 */
export type NumberStyle = "displayed" | "stored" | "omitted";

type NumberFormatter = (storedValue: string) => string;

const DAY_MS = 86_400_000;
const UNIX_EPOCH_SERIAL = 25_569;
const DAYS_FROM_1900_TO_1904 = 1_462;
/** Excel counts the nonexistent 29 February 1900, which has this serial number. */
const NONEXISTENT_LEAP_DAY_SERIAL = 60;
const MAX_DATE_SERIAL = 2_958_465;
const SIGNIFICANT_DIGITS = 15;
/** Formats for identifiers, such as `00000` and `000\-00\-0000`. */
const ZERO_PADDED_FORMAT = /^(?=(?:[^0]*0){2})(?:[0\- ]|\\.|"[^"]*")+$/;
const ELAPSED_TIME_FORMAT = /\[(h+|m+|s+)\]/i;

/** The built-in formats, which have no `numFmt` element. Currency formats depend on the locale and are omitted. */
function getBuiltInFormat(id: number): string | undefined {
  if (id === 46) return "[h]:mm:ss";
  if ((id >= 18 && id <= 21) || [32, 33, 45, 47].includes(id)) return "h:mm:ss";
  if ((id >= 14 && id <= 22) || (id >= 27 && id <= 36) || (id >= 50 && id <= 58)) return "yyyy-mm-dd";
  return { 1: "0", 2: "0.00", 3: "#,##0", 4: "#,##0.00", 9: "0%", 10: "0.00%" }[id];
}

/** Returns a formatter for each cell style index. Dates and times are ISO 8601 in both number styles. */
export function createNumberFormatters(
  styles: MarkupElement | undefined,
  numberStyle: NumberStyle,
  usesDate1904: boolean,
): NumberFormatter[] {
  const customFormats = new Map(
    findElements(findChild(styles, "numFmts"), "numFmt").map(({ attributes }) => [attributes.numFmtId, attributes]),
  );
  return findElements(findChild(styles, "cellXfs"), "xf").map(({ attributes: { numFmtId } }) => {
    const pattern = customFormats.get(numFmtId)?.formatCode ?? getBuiltInFormat(Number(numFmtId));
    // `numfmt` throws on a pattern that it cannot parse.
    return (pattern && tryOrUndefined(() => createFormatter(pattern, numberStyle, usesDate1904))) || formatStoredNumber;
  });
}

function createFormatter(pattern: string, numberStyle: NumberStyle, usesDate1904: boolean): NumberFormatter {
  if (/^(general|@)$/i.test(pattern)) return formatStoredNumber;
  if (ELAPSED_TIME_FORMAT.test(pattern)) return (value) => format("[h]:mm:ss", Number(value));
  if (isDateFormat(pattern)) {
    const { year, month, day } = getFormatDateInfo(pattern);
    return (value) => formatSerialDate(Number(value), year || month || day, usesDate1904) ?? formatStoredNumber(value);
  }
  const isZeroPadded = ZERO_PADDED_FORMAT.test(pattern);
  if (numberStyle === "stored" && !isZeroPadded) return formatStoredNumber;
  return (value) => {
    const number = Number(value);
    if (Math.abs(number) > Number.MAX_SAFE_INTEGER) return formatStoredNumber(value);
    if (isZeroPadded && !Number.isInteger(number)) return formatStoredNumber(value);
    return format(pattern, number, { nbsp: false, throws: false, invalid: "" }).trim() || formatStoredNumber(value);
  };
}

/** Removes floating-point error, as Excel does: 0.30000000000000004 is 0.3. Integers keep all their digits. */
export function formatStoredNumber(value: string): string {
  if (/^-?\d+$/.test(value) || !Number.isFinite(Number(value))) return value;
  const number = Number(value);
  return String(Number.isInteger(number) ? number : Number(number.toPrecision(SIGNIFICANT_DIGITS)));
}

function formatSerialDate(serial: number, showsDate: boolean, usesDate1904: boolean): string | undefined {
  const offset = usesDate1904 ? DAYS_FROM_1900_TO_1904 : Number(serial < NONEXISTENT_LEAP_DAY_SERIAL);
  if (!(serial >= 0 && serial + offset < MAX_DATE_SERIAL + 1)) return undefined;
  const seconds = Math.round(((serial + offset - UNIX_EPOCH_SERIAL) * DAY_MS) / 1000);
  const timestamp = new Date(seconds * 1000).toISOString().slice(0, 19);
  return !showsDate && serial < 1 ? timestamp.slice(11) : removeMidnight(timestamp);
}

export function removeMidnight(timestamp: string): string {
  return timestamp.replace(/T00:00:00(\.0+)?Z?$/, "");
}
