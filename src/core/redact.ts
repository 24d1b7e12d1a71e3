// Each pattern here has bounded repetition or consumes what it scans, so that redaction takes linear time.
import { isPlainObject } from "./json.ts";

const REDACTED = "[redacted]";
const MAX_DEPTH = 512;
const MIN_ENV_SECRET_LENGTH = 8;

/** The endings of credential names. A pagination token, or one that a parser complains about, is not a credential. */
const NAME_SOURCE =
  "pass(?:word|wd|phrase)|secret|token(?<!(?:page|next|continuation|unexpected)[ _-]?token)|credentials?|cookie|" +
  "authorization|(?:api|access|account|private|secret|signing|subscription)[_-]?key|pwd(?<![a-z]pwd)|_pass";
const CREDENTIAL_NAME_IN_TEXT = new RegExp(NAME_SOURCE, "i");
const CREDENTIAL_NAME = new RegExp(`(?:${NAME_SOURCE})$`, "i");

/** Words that follow a flag's name in an error message, as in "--password is required". */
const PROSE_WORDS = "is|was|are|must|needs|requires|required|and|or|not|to|for|with|option|flag|argument|value";

/** Each pattern matches a prefix, in group 1, and the credential after it. */
const CREDENTIAL_PATTERNS = [
  /(-----BEGIN [A-Z ]{0,32}PRIVATE KEY-----)(?:[\w\s+/=:,]|\\[nr]|-(?!-))+/g,
  // The password of a URL. Digits before a slash are a port.
  /(:\/\/[^\s/:@"]{0,256}:)(?!\d{1,5}[/?#"])(?:[^\s/"]{1,512}|[^\s@"]{1,128})(?=@)/g,
  // A token as the user name of a URL.
  /(:\/\/)[\w-]{20,512}(?=@)/g,
  // Passwords in the options of curl and the MySQL clients.
  /(\bcurl [^\n]{0,512}?(?<= )(?:-[uU]|--(?:proxy-)?user)[ =]?["']?[^\s:]{1,256}:)[^\s"']+/g,
  /(\b(?:mysql|mariadb)[a-z-]{0,8} [^\n]{0,512}?(?<= )-p["']?)[^\s"']+/g,
  /([?&](?:key|sig|[\w-]{0,32}signature)=)[^\s"'&#]+/gi,
  /(\bBearer )(?=[\w.~+/-]{0,64}\d)[\w.~+/=-]{8,}/g,
  // Keys that are known by their vendor's prefix, and JSON Web Tokens.
  /(^|[^\w-])(?:sk-|[sr]k_live_|gh[pousr]_|github_pat_|glpat-|xox[abps]-|AIza|eyJ)(?=[\w.-]{0,64}\d)[\w.-]{20,}/g,
];

/** Like `CREDENTIAL_PATTERNS`, for text that contains a credential name. */
const NAMED_CREDENTIAL_PATTERNS = [
  /(authorization[:=] {0,4}(?:bearer|basic|token|digest|negotiate|api-?key) {1,4})[^\s"']+/gi,
  /(cookie: {0,4})[\w.-]{1,64}=[^\r\n"']*/gi,
  // A quoted value, as in JSON, YAML, source code and JSON within a JSON string.
  new RegExp(String.raw`((?:${NAME_SOURCE})["']? {0,4}[:=] {0,4}")(?:[^"\\\n]|\\.){1,4096}`, "gi"),
  new RegExp(String.raw`((?:${NAME_SOURCE})["']? {0,4}[:=] {0,4}')[^'\n]+`, "gi"),
  new RegExp(String.raw`((?:${NAME_SOURCE})\\" {0,4}: {0,4}\\")[^"\\]+`, "gi"),
  // `name=value`, as in a query, an environment or a connection string.
  new RegExp(String.raw`((?:${NAME_SOURCE})=)(?![=>'])[^\s"&;]+`, "gi"),
  // `name: value` and `name = value`. A value has a digit or a symbol, unlike the first word of a validation message.
  new RegExp(
    String.raw`((?:${NAME_SOURCE})(?:: {0,4}| = ))(?![[{"'\\])(?=[a-z_-]{0,64}[\d!@#$%^*+/])[^\s",;]{6,}`,
    "gi",
  ),
  new RegExp(
    String.raw`((?:${NAME_SOURCE})(?<=--[\w-]{1,64}) {1,4})(?!-|<|(?:${PROSE_WORDS})\b)(?:"[^"\n]*"|'[^'\n]*'|\S+)`,
    "gi",
  ),
];

/** True for the name of an argument, header, variable or query parameter whose value is a credential. */
export function isCredentialName(name: string): boolean {
  return CREDENTIAL_NAME.test(name);
}

/** The values of this process's variables that are named like a credential. A path, a word or a number is not one. */
export function listEnvSecrets(): string[] {
  return Object.keys(process.env)
    .filter((name) => isCredentialName(name) || name.endsWith("_KEY"))
    .map((name) => process.env[name] ?? "")
    .filter((value) => value.length >= MIN_ENV_SECRET_LENGTH && !/^(?:[/~.]|[a-z]:\\|[a-z_-]+$|\d+$)/i.test(value));
}

/**
 * Copies text or JSON data without its credentials: each of `secrets`, the password of any URL, and every value that is
 * named like a credential. Error results, logs and reports all use this function.
 */
export function redactSecrets<Value>(value: Value, secrets: readonly (string | undefined)[] = []): Value {
  const secretPatterns = secrets.flatMap((secret) => (secret ? createSecretPattern(secret) : []));
  return redactValue(value, secretPatterns, 0) as Value;
}

function redactValue(value: unknown, secretPatterns: readonly RegExp[], depth: number): unknown {
  if (typeof value === "string") return redactText(value, secretPatterns);
  if (depth > MAX_DEPTH) return REDACTED;
  const redactChild = (child: unknown, isCredential: boolean) => {
    const isPresenceFlag = typeof child === "boolean" || child === null || child === undefined;
    return isCredential && !isPresenceFlag ? REDACTED : redactValue(child, secretPatterns, depth + 1);
  };
  if (Array.isArray(value)) return value.map((child, index) => redactChild(child, isCredentialFlag(value[index - 1])));
  if (!isPlainObject(value)) return value;
  const entries = Object.entries(value).map(([name, child]) => [name, redactChild(child, isCredentialName(name))]);
  return Object.fromEntries(entries);
}

/** True for a command-line argument such as `--password`, whose value is the next argument. */
function isCredentialFlag(argument: unknown): boolean {
  return typeof argument === "string" && /^--[\w-]+$/.test(argument) && isCredentialName(argument);
}

function redactText(text: string, secretPatterns: readonly RegExp[]): string {
  let result = text;
  for (const pattern of secretPatterns) result = result.replace(pattern, REDACTED);
  for (const pattern of CREDENTIAL_PATTERNS) result = result.replace(pattern, `$1${REDACTED}`);
  if (!CREDENTIAL_NAME_IN_TEXT.test(result)) return result;
  for (const pattern of NAMED_CREDENTIAL_PATTERNS) result = result.replace(pattern, `$1${REDACTED}`);
  return result;
}

/** Also matches `secret` where some or all of its characters are escaped for a URL or for JSON. */
function createSecretPattern(secret: string): RegExp {
  const source = secret.replace(/\W/gu, createEncodingsPattern);
  // Without the boundaries, a placeholder key such as "k" would be removed from every word.
  return new RegExp(secret.length < 8 ? `(?<![\\w-])${source}(?![\\w-])` : source, "gi");
}

const ALTERNATIVE_ENCODINGS: Record<string, string> = { "/": "\\/", " ": "+" };

function createEncodingsPattern(character: string): string {
  const jsonEscape = JSON.stringify(character).slice(1, -1);
  const encodings = new Set([
    encodeURIComponent(character),
    jsonEscape,
    ALTERNATIVE_ENCODINGS[character] ?? character,
    character,
  ]);
  return `(?:${[...encodings].map((encoding) => encoding.replace(/\W/g, "\\$&")).join("|")})`;
}
