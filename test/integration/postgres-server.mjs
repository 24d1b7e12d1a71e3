import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { delimiter, join } from "node:path";
import { promisify } from "node:util";
import pg from "pg";

export const PASSWORD = "test-p@ss/w0rd";
const DEBIAN_DIRECTORY = "/usr/lib/postgresql";
const NOBODY_ID = 65534;

function findBinaryDirectory() {
  const versions = existsSync(DEBIAN_DIRECTORY) ? readdirSync(DEBIAN_DIRECTORY) : [];
  const directories = [
    ...versions.map((version) => join(DEBIAN_DIRECTORY, version, "bin")),
    ...process.env.PATH.split(delimiter),
  ];
  const directory = directories.find((candidate) => existsSync(join(candidate, "initdb")));
  if (!directory) throw new Error("initdb was not found. Install PostgreSQL from Debian or conda-forge.");
  return directory;
}

async function findFreePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await promisify(server.close.bind(server))();
  return port;
}

/** Starts a PostgreSQL server on a loopback port, with its data in a temporary directory. */
export async function startPostgres() {
  const binaryDirectory = findBinaryDirectory();
  // PostgreSQL refuses to run as root, and another user cannot enter the test's own temporary directory.
  const processOwner = process.getuid() === 0 ? { uid: NOBODY_ID, gid: NOBODY_ID } : {};
  const directory = mkdtempSync("/tmp/anyharness-postgres-");
  if (processOwner.uid) chownSync(directory, processOwner.uid, processOwner.gid);
  const spawnOptions = { ...processOwner, cwd: directory, env: { LC_ALL: "C" } };
  writeFileSync(join(directory, "password"), PASSWORD, { mode: 0o644 });
  const initArguments = "-D data -U test --pwfile=password -A scram-sha-256 -E UTF8 --no-sync".split(" ");
  await promisify(execFile)(join(binaryDirectory, "initdb"), initArguments, spawnOptions);

  const port = await findFreePort();
  const formatUrl = (database) => `postgres://test:${encodeURIComponent(PASSWORD)}@127.0.0.1:${port}/${database}`;
  let child;
  let databaseCount = 0;

  function startServer() {
    const serverArguments = ["-D", "data", "-h", "127.0.0.1", "-p", String(port), "-k", ""];
    child = spawn(join(binaryDirectory, "postgres"), serverArguments, spawnOptions);
    return new Promise((resolve, reject) => {
      let log = "";
      child.stderr.on("data", (chunk) => {
        log += chunk;
        if (log.includes("ready to accept connections")) resolve();
      });
      child.once("exit", () => reject(new Error(`postgres exited:\n${log}`)));
    });
  }

  /** Shuts down immediately, so that the next start runs crash recovery. */
  async function crashServer() {
    if (child.kill("SIGQUIT")) await once(child, "exit");
  }

  async function runQuery(connectionString, text) {
    const client = new pg.Client({ connectionString });
    await client.connect();
    return (await client.query(text).finally(() => client.end())).rows;
  }

  /** Resolves to the connection string of a new, empty database. */
  async function createDatabase() {
    const name = `test_${++databaseCount}`;
    await runQuery(formatUrl("postgres"), `CREATE DATABASE ${name}`);
    return formatUrl(name);
  }

  async function closeServer() {
    await crashServer();
    rmSync(directory, { recursive: true, force: true });
  }

  await startServer();
  return { start: startServer, crash: crashServer, query: runQuery, createDatabase, close: closeServer };
}
