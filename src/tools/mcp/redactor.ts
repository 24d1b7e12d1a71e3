import { unescape as unescapeUrl } from "node:querystring";
import { isCredentialName, redactSecrets } from "../../core/redact.ts";
import type { HttpServer, StdioServer } from "./connect-mcp.ts";

/** A shorter value, such as `1` or `stdio`, also occurs in unrelated text. */
const MIN_SECRET_CHARS = 8;
/** Splits a long or multi-line value, so that a part of it is recognized too. */
const SECRET_SEGMENT_PATTERN = /.{1,256}/g;
const FLAG_PATTERN = /^--?[a-z][a-z-]*$/;
/** A password such as `postgres`. Removing it everywhere would corrupt data. */
const SINGLE_WORD_PATTERN = /^[a-z]{1,15}$/i;

/** One value of a server's configuration, with the name of its header, variable, parameter or flag. */
type Setting = [name: string, value: string];

/** Removes a server's `args`, `env`, `url` and `headers` from text that the server or the MCP client produced. */
export class ServerRedactor {
  /** Names the server in errors: its executable or its origin. */
  readonly serverLabel: string;
  readonly #errorSecrets: string[];
  readonly #dataSecrets: string[];
  readonly #weakCredentialPatterns: RegExp[];

  constructor(server: StdioServer | HttpServer) {
    const settings = "url" in server ? listHttpSettings(server) : listStdioSettings(server);
    const allSettings = [...settings, ...settings.flatMap(([, value]) => listUrlCredentials(value))];
    const values = allSettings.flatMap(([, value]) => value.match(SECRET_SEGMENT_PATTERN) ?? []);
    const credentialSettings = allSettings.filter(([name]) => isCredentialName(name) || /(^|[_-])key$/i.test(name));
    const credentials = credentialSettings.flatMap(([, value]) => value.match(SECRET_SEGMENT_PATTERN) ?? []);
    this.#errorSecrets = [...new Set([...values.filter(hasSecretLength), ...credentials])].sort(
      (a, b) => b.length - a.length,
    );
    this.#dataSecrets = credentials.filter(isDistinctive);
    this.#weakCredentialPatterns = credentialSettings
      .filter(([, value]) => value !== "" && !isDistinctive(value))
      .map(createAssignmentPattern);
    this.serverLabel = "url" in server ? new URL(server.url).origin : server.command;
  }

  /** Removes every configured value. */
  redactError(text: string): string {
    return redactSecrets(text, this.#errorSecrets);
  }

  /** Changes only text that holds a configured credential: a result may need a path from `args`, or a page token. */
  redactData(text: string): string {
    const presentSecrets = this.#dataSecrets.filter((secret) => text.includes(secret));
    let redactedText = presentSecrets.length > 0 ? redactSecrets(text, presentSecrets) : text;
    for (const pattern of this.#weakCredentialPatterns) redactedText = redactedText.replace(pattern, "$1[redacted]");
    return redactedText;
  }
}

const hasSecretLength = (value: string) => value.length >= MIN_SECRET_CHARS;
const isDistinctive = (value: string) => hasSecretLength(value) && !SINGLE_WORD_PATTERN.test(value);
const escapeRegExp = (text: string) => text.replace(/\W/g, "\\$&");

/** Matches `value` as the password of a URL or after `name`, in plain text or JSON. Group 1 is the text before it. */
function createAssignmentPattern([name, value]: Setting): RegExp {
  const valueSource = escapeRegExp(value);
  const namePrefix = String.raw`${escapeRegExp(name)}[\s\\"':=,]{1,16}(?:(?:Bearer|Basic|Token) )?`;
  return new RegExp(String.raw`(:(?=${valueSource}@)|${namePrefix})${valueSource}(?![\w-])`, "gi");
}

function listHttpSettings({ url, headers = {} }: HttpServer): Setting[] {
  const { pathname, searchParams } = new URL(url);
  const segments = pathname.split("/").map((segment): Setting => ["", segment]);
  const headerSettings = Object.entries(headers).flatMap(([name, value]) => splitHeader(name, String(value)));
  return [...segments, ...searchParams, ...headerSettings];
}

/** Splits off the authentication scheme, and separates cookies. */
function splitHeader(name: string, value: string): Setting[] {
  const words = value.replace(/^(Bearer|Basic|Token) /i, "").split(/[\s;,]+/);
  return words.map((word) => [name, word]);
}

function listStdioSettings({ command, args = [], env = {} }: StdioServer): Setting[] {
  // `command` holds arguments when a whole command line was passed by mistake.
  const allArgs = [...command.split(" ").slice(1), ...args.map(String)];
  const argSettings = allArgs.flatMap((arg, index): Setting[] => {
    if (FLAG_PATTERN.test(arg)) return [];
    const previousArg = allArgs[index - 1] ?? "";
    const setting: Setting = [FLAG_PATTERN.test(previousArg) ? previousArg : "", arg];
    const [, name, value] = /^([\w-]+)(?:=|:(?!\/\/) ?)(.+)$/s.exec(arg) ?? [];
    return name && value ? [setting, ...splitHeader(name, value)] : [setting];
  });
  const variables = Object.entries(env).map(([name, value = ""]): Setting => [name, String(value)]);
  return [...argSettings, ...variables];
}

/** The password and the query of a value that is a URL, such as a connection string. */
function listUrlCredentials(value: string): Setting[] {
  const url = URL.parse(value);
  return url ? [["password", unescapeUrl(url.password)], ...url.searchParams] : [];
}
