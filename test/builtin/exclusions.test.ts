import { createPrivateKey, generateKeyPairSync } from "node:crypto";
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { createTempDirectory } from "../support/files.ts";
import { createFileTools, encodeUtf16, getResultLines, mapPathsToContent } from "./support.ts";

const ALL_FILES = "{**/*,**/.*,**/.*/**}";

const CREDENTIAL_PATHS = `
  .env.production .env.local.bak deploy/staging.env app.env.local .dev.vars .flaskenv env.production
  id_ed25519 tls/server.key release.keystore client.P12 home/.ssh/deploy .gnupg/private/a
  .aws/config .azure/tokens.json .config/gcloud/adc.json .kube/config prod.kubeconfig .docker/config.json
  infra/terraform.tfstate.backup prod.auto.tfvars service-account-1.json client_secret_12.apps.json
  .npmrc auth.json .composer/auth.json .pypirc .m2/settings.xml .cargo/credentials.toml NuGet.Config
  .git/config .git/modules/lib/config .git-credentials _netrc .pgpass .my.cnf config/database.yml
  secrets.yaml secrets.prod.json k8s/db-secret.yml credentials secrets/db_password.txt .streamlit/secrets.toml
  env.list id_ed25519_deploy keystore.properties rootkey.csv clouds.yaml kubeconfig.prod .dbt/profiles.yml kaggle.json
  .snowflake/connections.toml .condarc .mcp.json .odbc.ini .token github_token.txt .openai_api_key token.json
`
  .trim()
  .split(/\s+/);

const ORDINARY_PATHS = `
  src/secrets.ts src/credentials.py src/secrets/store.go src/env.ts src/config.env.js src/vite-env.d.ts docs/secrets.md
  .env.example .env.local.sample example.env.template secrets.example.json terraform.tfvars.example sample.env
  id_ed25519.pub environment.yml config.json locales/en/auth.json secretary.txt keys.json .docker/Dockerfile .gitattributes main.tf
  src/token.ts tokens.txt tokenizer.json design/tokens.json id_ed25519_deploy.pub docs/kubeconfig.md bin/reset-password
`
  .trim()
  .split(/\s+/);

describe("credential files by name", () => {
  const cwd = createTempDirectory(mapPathsToContent([...CREDENTIAL_PATHS, ...ORDINARY_PATHS], "value"));
  const { read, glob, grep } = createFileTools(cwd);

  test.each(CREDENTIAL_PATHS)("%s is excluded", async (path) => {
    expect(await read(path)).toBe(`ERROR ${path} is excluded: it may hold credentials`);
    expect(await grep("value", { path })).toBe(`ERROR ${path} is excluded: it may hold credentials`);
  });

  test.each(ORDINARY_PATHS)("%s is readable", async (path) => {
    expect(await read(path)).toBe("value");
  });

  test("searches return only the ordinary files, and count the excluded ones", async () => {
    for (const result of [
      await glob(ALL_FILES),
      await grep("value", { glob: ALL_FILES, output_mode: "files_with_matches" }),
    ]) {
      expect(getResultLines(result)).toEqual(ORDINARY_PATHS.toSorted());
      expect(result).toMatch(/\[Paths excluded as credentials or by denyPaths: \d+\]$/);
    }
  });
});

describe("private keys by content", () => {
  const key = generateKeyPairSync("ec", { namedCurve: "P-256" }).privateKey.export({ type: "pkcs8", format: "pem" });
  const keyFiles = {
    deploy: key,
    "chain.pem": `${"certificate\n".repeat(2000)}${key}`,
    "project-1a2b.json": JSON.stringify({ private_key: key }),
    "values.yaml": `key: |\n${key.replace(/^/gm, "    ").replaceAll("\n", "\r\n")}`,
    "session.txt": "PuTTY-User-Key-File-3: ssh-ed25519\nEncryption: none",
    "identity.txt": `AGE-SECRET-KEY-1${"Q".repeat(58)}`,
    "tls.yaml": `tls.key: ${Buffer.from(key).toString("base64")}`,
    "signing.json": JSON.stringify(createPrivateKey(key).export({ format: "jwk" }), null, 2),
    "windows.txt": encodeUtf16(key),
    "cluster.yaml": "users:\n- user:\n    client-key-data: LS0tLS1CRUdJTiBSU0E=",
  };
  const ordinaryFiles = {
    "README.md": "-----BEGIN PRIVATE KEY-----\n...\n-----END PRIVATE KEY-----",
    "parse.ts": 'text.startsWith("-----BEGIN RSA PRIVATE KEY-----")',
  };
  const cwd = createTempDirectory({ ...keyFiles, ...ordinaryFiles });
  symlinkSync("deploy", join(cwd, "link.txt"));
  const { read, glob, grep } = createFileTools(cwd);

  test.each([...Object.keys(keyFiles), "link.txt"])("%s is excluded", async (path) => {
    expect(await read(path, { byte_offset: 40 })).toMatch(/^ERROR .*is excluded/);
  });

  test("searches return only files that mention a key marker", async () => {
    expect(getResultLines(await glob("*"))).toEqual(Object.keys(ordinaryFiles));
    expect(getResultLines(await grep(".", { output_mode: "files_with_matches" }))).toEqual(Object.keys(ordinaryFiles));
  });

  test.each([200_000, 3 * 65_536 - 150, 3 * 65_536 - 40])(
    "a key at offset %i of a large file is withheld",
    async (offset) => {
      const { read, grep } = createFileTools(createTempDirectory({ "app.log": `${"-\n".repeat(offset / 2)}${key}` }));
      expect(await read("app.log")).toMatch(/^-\n-\n/);
      expect(await read("app.log", { byte_offset: offset + 50, max_bytes: 20 })).toMatch(/^ERROR .*is excluded/);
      expect(await grep("^[A-Za-z0-9+/=]+$")).toMatch(/^No matches found\n.*excluded/);
    },
  );
});

describe("allowPaths and denyPaths", () => {
  const paths = [".aws/config", ".aws/credentials", "a.txt", "gold/labels.csv", "sub/answers.CSV", "sub/test.env"];
  const cwd = createTempDirectory(mapPathsToContent(paths, "value"));
  symlinkSync("gold/labels.csv", join(cwd, "link"));

  test.each([
    [
      { allowPaths: [".aws/config", "*.env"], denyPaths: ["gold/"] },
      [".aws/config", "a.txt", "sub/answers.CSV", "sub/test.env"],
    ],
    [{ denyPaths: ["*.csv"] }, ["a.txt"]],
    [{ denyPaths: ["./gold", `${cwd}/sub/**`] }, ["a.txt"]],
    [{ allowPaths: ["**"], denyPaths: ["{gold,sub}", "credentials"] }, [".aws/config", "a.txt"]],
  ])("case %# applies to Read, Glob and Grep", async (options, expectedPaths) => {
    const { read, glob, grep } = createFileTools(cwd, options);
    expect(getResultLines(await glob(ALL_FILES))).toEqual(expectedPaths);
    expect(getResultLines(await grep("value", { glob: ALL_FILES }))).toEqual(
      expectedPaths.map((path) => `${path}:1:value`),
    );
    for (const path of [...paths, "link"]) {
      expect(await read(path)).toMatch(expectedPaths.includes(path) ? /^value$/ : /^ERROR .*is excluded/);
    }
  });
});

describe("checkpoints and batch output", () => {
  const checkpoint = '{"type":"anyharness-checkpoint","version":1}\nvalue\n';
  const batchFiles = {
    "batch.json": '{ "type": "anyharness-batch", "version": 1 }',
    ...mapPathsToContent(["results.jsonl", "results.jsonl.1.a.tmp", "shards/1-of-1.jsonl", "runs/abc/x.job"], "value"),
  };

  async function expectOnlyVisible(files, visiblePaths) {
    const { read, glob, grep } = createFileTools(createTempDirectory(files), { allowPaths: ["**"] });
    expect(await glob(ALL_FILES)).toBe(visiblePaths.join("\n"));
    expect(await grep("value", { output_mode: "files_with_matches" })).toBe(visiblePaths.join("\n"));
    expect(await grep("absent")).toBe("No matches found");
    for (const path of Object.keys(files).filter((path) => !visiblePaths.includes(path))) {
      expect(await read(path)).toMatch(/^ERROR .*is excluded: it belongs to a checkpoint/);
    }
  }

  test("a checkpoint, its locks and its temporary files are invisible", async () => {
    const otherPaths = ["run.lock", "run.lock.takeover", "run.12.ab.tmp", "yarn.lock"];
    await expectOnlyVisible({ run: checkpoint, ".run": checkpoint, ...mapPathsToContent(otherPaths, "value") }, [
      "yarn.lock",
    ]);
  });

  test("an output directory is invisible, unlike a directory with another batch.json", async () => {
    const outputFiles = Object.entries({ ...batchFiles, "report.html": "value" }).map(([path, text]) => [
      `a/out/${path}`,
      text,
    ]);
    await expectOnlyVisible({ ...Object.fromEntries(outputFiles), "b/batch.json": '{"type":"value"}' }, [
      "b/batch.json",
    ]);
  });

  test("if cwd is the output directory, only the batch's entries are invisible", async () => {
    await expectOnlyVisible({ ...batchFiles, "a.txt": "value", "sub/runs/b.txt": "value" }, [
      "a.txt",
      "sub/runs/b.txt",
    ]);
  });
});
