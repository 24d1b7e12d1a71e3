// Recognizes credential files. Names are compared case-insensitively, as many file systems compare them.
import { detectEncoding } from "../core/encoding.ts";

/** Compiles alternatives that each match whole segments at the end of a path. */
const compileSuffixes = (alternatives: RegExp[]) =>
  new RegExp(`(?:^|/)(?:${alternatives.map(({ source }) => source).join("|")})$`, "i");

/** Directories whose whole content is excluded. */
const CREDENTIAL_DIRECTORY = compileSuffixes([
  /\.(ssh|gnupg|aws|azure|gcloud|oci|kube|secrets|password-store|envs?|env\.d)/,
  /\.(kaggle|snowsql|snowflake|dbeaver|dbt|talos|fly|mc|aliyun|subversion|wrangler\/config)/,
  /\.config\/(gcloud|gh|hub|glab-cli|doctl|rclone|sops|helm|openstack|hcloud|openai)/,
]);

const CREDENTIAL_FILE = compileSuffixes([
  // Environment files
  /\.env[^/]*|[^/]*\.env|\.flaskenv|\.dev\.vars[^/]*|local\.settings\.json/,
  /env[._-](local|dev|development|test|stage|staging|prod|production|list)/,
  // Private keys and key stores
  /id_(rsa|dsa|ecdsa|ed25519)([_-][\w-]+)?|key(store)?\.properties|[^/]*\.(key|p8|p12|pfx|ppk|jks|keystore|keytab|kdbx)/,
  // Clouds and clusters
  /[^/]*\.(tfstate(\.[^/]*)?|tfvars(\.json)?)|\.terraformrc|terraform\.rc|\.vault[-_](token|pass[^/]*)/,
  /\.s3cfg|\.boto|\.databrickscfg|rclone\.conf|[^/]*accesskeys\.csv|service[-_]?account[^/]*\.json/,
  /rootkey\.csv|clouds\.ya?ml|azureauth\.json|[^/]*\.publishsettings|\.passwd-s3fs|\.?vault[-_]pass[^/]*\.txt/,
  /([^/]*[._-])?kubeconfig([._-](ya?ml|dev|staging|prod))?|\.dockercfg|\.dockerconfigjson|\.docker\/config\.json/,
  // Package registries
  /\.npmrc|\.yarnrc(\.yml)?|\.pypirc|pip\.(conf|ini)|nuget\.config|\.bundle\/config|\.condarc|\.?bunfig\.toml/,
  /(^|\.[^/]+\/([^/]+\/)?)auth\.(json|toml)/,
  /\.m2\/settings(-security)?\.xml|\.gradle\/gradle\.properties|\.?huggingface\/(stored_)?tokens?|kaggle\.json/,
  // Git and HTTP
  /\.git\/(.+\/)?config(\.worktree)?|\.gitconfig|\.gitcookies|[._]netrc|\.authinfo|\.ht(passwd|digest)|\.hgrc|\.msmtprc|\.sentryclirc|\.?mcp\.json/,
  // Databases
  /\.pgpass|pgpass\.conf|\.?pg_service\.conf|\.my(login)?\.cnf|config\/database\.yml|wp-config\.php|\.\w+_history/,
  /\.?odbc\.ini|\.mongo(sh)?rc\.js|\.rediscli_auth/,
  // Data files that are named after their content, such as secrets.json, .git-credentials and client_secret_1.json
  /([^/]*[._-])?(secrets?|credentials?)(\.[\w-]+)??(\.(json|ya?ml|toml|ini|cfg|conf|properties|xml|csv|txt))/,
  /([^/]*[._-])?(secrets?|credentials)|client_secret[^/]*\.json/,
  // Files that hold one value, such as .token, github_token.txt and .openai_api_key, and Google's OAuth token.json
  /([^/]*[._-])?(api[_-]?keys?|passwords?|token)\.txt|\.([^/]*[._-])?(api[_-]?key|password|token)|token\.(json|pickle)/,
]);

/** Paths that hold credentials unless they are source code or documentation. */
const CREDENTIAL_DATA = compileSuffixes([/(secrets|credentials)\/.+/, /[^/]+\.env\.[^/]+/]);
const SOURCE_FILE =
  /\.([cm]?[jt]sx?|vue|svelte|pyi?|rb|go|rs|java|kts?|scala|swift|cs|c|h|[ch]pp|cc|php|exs?|dart|tf|proto|html|s?css|mdx?|rst)$/i;

const TEMPLATE_FILE = /(^|[/._-])(example|sample|template|tmpl|tpl|dist)(\.\w+)?$/i;
const BACKUP_SUFFIX = /(~|\.(bak|backup|old|orig|save))$/i;

/** Tests a directory's relative path, with forward slashes. */
export function isCredentialDirectory(path: string): boolean {
  return CREDENTIAL_DIRECTORY.test(path) || isInCredentialDirectory(path);
}

/** Tests a file's relative path, with forward slashes. Source files and templates such as `.env.example` pass. */
export function isCredentialPath(path: string): boolean {
  if (isInCredentialDirectory(path)) return true;
  const originalPath = path.replace(BACKUP_SUFFIX, "");
  if (TEMPLATE_FILE.test(originalPath.slice(originalPath.lastIndexOf("/") + 1))) return false;
  return CREDENTIAL_FILE.test(originalPath) || (CREDENTIAL_DATA.test(originalPath) && !SOURCE_FILE.test(originalPath));
}

function isInCredentialDirectory(path: string): boolean {
  const separatorIndex = path.lastIndexOf("/");
  return separatorIndex > 0 && isCredentialDirectory(path.slice(0, separatorIndex));
}

// Key material must adjoin the marker, so that code and documentation which only mention a marker stay readable.
// A line break may be escaped, as in a service account's JSON file.
const LINE_BREAK = String.raw`(?:[ \t]{0,8}(?:[\r\n]|\\{1,2}[rn])){1,4}[ \t"'+]{0,40}`;
const KEY_LABEL = "[A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)? ?-{4}";

/** `marker` is a substring of every match of `pattern`. Searching for it first is several times faster. */
const PRIVATE_KEY_FORMATS = [
  {
    marker: "VATE KEY",
    pattern: new RegExp(
      `BEGIN ${KEY_LABEL}-?(?:${LINE_BREAK}(?:[A-Za-z0-9+/]{8}|Proc-Type:|Version:|Comment:)| ?[A-Za-z0-9+/]{40})|` +
        `-----END (?<=[A-Za-z0-9+/]{40}(?:${LINE_BREAK}[A-Za-z0-9+/=]{1,76}){0,2}${LINE_BREAK}-----END )${KEY_LABEL}`,
    ),
  },
  { marker: "Y-User-Key", pattern: /PuTTY-User-Key-File-\d: (?:ssh|ecdsa)-/ },
  { marker: "KEY-1", pattern: /AGE-SECRET-KEY-1[A-Z0-9]{50}/ },
  // A PEM key in base64, as in a Kubernetes secret: "-----BEGIN ", then "PRIV", "RSA PRIV", "EC PRIV" or "OPENSSH".
  { marker: "LS0tLS1CRUdJTi", pattern: /LS0tLS1CRUdJTi(?:BQUklW|BSU0EgUFJJV|BFQyBQUklW|BPUEVOU1NI)[A-Za-z0-9+/]{60}/ },
  // A JSON Web Key with its private parameter.
  { marker: '"kty"', pattern: /"d" ?: ?"[\w-]{43}/ },
  { marker: "-key-data", pattern: /client-key-data"?: "?[A-Za-z0-9+/]{8}/ },
];

/** Tests text, or the bytes at the start of a file, for a PEM, OpenSSH, PGP, PuTTY, age, JWK or kubeconfig private key. */
export function containsPrivateKey(content: Buffer | string): boolean {
  const text = typeof content === "string" ? content : decodeHead(content);
  return PRIVATE_KEY_FORMATS.some(({ marker, pattern }) => text.includes(marker) && pattern.test(text));
}

/** Keys are ASCII, so Latin-1, which decodes fastest, serves for UTF-8. */
function decodeHead(head: Buffer): string {
  const label = detectEncoding(head)?.label ?? "utf-8";
  return label === "utf-8" ? head.toString("latin1") : new TextDecoder(label).decode(head);
}
