// Every secret, file and server in these tests is a dummy that the test creates.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { chmodSync, existsSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { Agent, builtinTools, diffRun, undoRun } from "anyharness";
import { ScriptedLLM } from "anyharness/testing";
import { afterEach, expect, test, vi } from "vitest";
import { writeFiles } from "../../builtin/support.ts";
import { createTempDirectory } from "../../support/files.ts";
import {
  createBashCall,
  createCall,
  createWriteTools,
  createWritingRun,
  readText,
  readTree,
  SUBMIT_CALL,
} from "../../workspace/support.ts";

afterEach(() => void vi.unstubAllEnvs());

const runGit = (cwd, args, input?) =>
  execFileSync("git", ["-c", "user.name=test", "-c", "user.email=test@example.invalid", ...args], {
    cwd,
    input,
    stdio: "pipe",
  });

function createRepository(cwd) {
  for (const args of [["init"], ["add", "-A"], ["commit", "-m", "first"]]) runGit(cwd, args);
}

test("a command runs at the workspace's own path, with both streams in order", async () => {
  const cwd = createTempDirectory();
  const { bash } = createWriteTools(cwd);
  expect(await bash("pwd; echo two > /dev/stderr; node -p 1+2; echo x > /tmp/x; cat")).toBe(`${cwd}\ntwo\n3\n`);
  expect(await bash("test -e /tmp/x || exit 7")).toBe("ERROR Exit code 7\n");
  expect(await bash("test -w /usr/bin || test -w / || echo read-only")).toBe("read-only\n");
});

test("variables and mounts are available only as options", async () => {
  vi.stubEnv("DUMMY_TOKEN", "SECRET-host");
  const [cwd, inputPath, outputPath] = [{}, { "data.txt": "data" }, {}].map((files) => createTempDirectory(files));
  expect(await createWriteTools(cwd).bash(`env; cat /proc/*/environ ${inputPath}/data.txt`)).not.toMatch(
    /SECRET|data$/,
  );
  const sandbox = { env: { GREETING: "hello" }, mounts: [inputPath, { path: outputPath, writable: true }] };
  await createWriteTools(cwd, { sandbox }).bash(
    `echo $GREETING $(cat ${inputPath}/data.txt) | tee ${outputPath}/out ${inputPath}/out`,
  );
  expect(readText(outputPath, "out")).toBe("hello data\n");
  expect(existsSync(join(inputPath, "out"))).toBe(false);
});

test("a loopback server needs network, and a socket in the workspace is unreachable", async ({ onTestFinished }) => {
  const cwd = createTempDirectory();
  const [tcpServer, unixServer] = [0, 1].map(() => createServer((socket) => socket.end("connected")));
  onTestFinished(() => void [tcpServer.close(), unixServer.close()]);
  await once(tcpServer.listen(0, "127.0.0.1"), "listening");
  await once(unixServer.listen(join(cwd, "s")), "listening");
  const command = `cat < /dev/tcp/127.0.0.1/${tcpServer.address().port}`;
  expect(await createWriteTools(cwd).bash(command)).toMatch(/^ERROR .*refused/s);
  expect(await createWriteTools(cwd, { sandbox: { network: true } }).bash(command)).toBe("connected");
  expect(await createWriteTools(cwd).bash(`node -e 'net.connect("s").pipe(process.stdout)'`)).toMatch(/^ERROR /);
});

test("a toolchain on PATH works, read-only and without the files around it", async () => {
  const prefix = createTempDirectory({
    "bin/greet": '#!/bin/sh\ncat "$(dirname "$0")/../lib/greeting"',
    "lib/greeting": "hello",
    "credentials.toml": "SECRET",
  });
  chmodSync(join(prefix, "bin/greet"), 0o755);
  vi.stubEnv("PATH", `${prefix}/bin:${process.env.PATH}`);
  const { bash } = createWriteTools(createTempDirectory());
  expect(await bash("greet")).toBe("hello");
  expect(await bash(`cat ${prefix}/credentials.toml`)).toContain("No such file");
  expect(await bash(`touch ${prefix}/lib/x`)).toContain("Read-only");
});

test("a bwrap in the workspace is not used, even if it is first on PATH", async () => {
  const cwd = createTempDirectory({ "bin/bwrap": "#!/bin/sh\necho unconfined" });
  chmodSync(join(cwd, "bin/bwrap"), 0o755);
  vi.stubEnv("PATH", `${cwd}/bin:${process.env.PATH}`);
  expect(await createWriteTools(cwd).bash("echo confined")).toBe("confined\n");
});

test("excluded files are unreadable and unchangeable, and cannot be moved out of their rule", async () => {
  const cwd = createTempDirectory({
    ".env": "SECRET",
    ".aws/config": "SECRET",
    "config/database.yml": "SECRET",
    "private/labels.csv": "SECRET",
    "notes.txt": `-----BEGIN PRIVATE KEY-----\n${"SECRET".repeat(10)}\n`,
    "old.jsonl": '{"type":"anyharness-checkpoint","version":2} SECRET',
    "out/batch.json": '{"type":"anyharness-batch"}',
    "out/results.jsonl": "SECRET",
    "public.txt": "public",
  });
  const originalTree = readTree(cwd);
  const { bash } = createWriteTools(cwd, { denyPaths: ["private/labels.csv"] });
  await bash("mv config c; mv private p; mv .env e; ln .env e; echo x > .env; rm -rf .aws out notes.txt old.jsonl");
  expect(await bash("grep -rh .")).toBe("public\n");
  expect(readTree(cwd)).toEqual(originalTree);
  expect(await bash(`node -e 'fs.renameSync("public.txt", "config/public.txt")'`)).toBe("(no output)");
  expect(await createWriteTools(cwd, { allowPaths: [".env"] }).bash("cat .env")).toBe("SECRET");
});

test("protected files, links and .git stay unchanged, and nothing new appears under a protected glob", async () => {
  const cwd = createTempDirectory({ "pkg/test/a.js": "a", "src/b.spec.js": "b", "src/b.js": "b" });
  symlinkSync("b.js", join(cwd, "src/link.spec.js"));
  createRepository(cwd);
  const originalTree = readTree(cwd);
  const { bash } = createWriteTools(cwd, { protect: ["pkg/test/**", "*.spec.js", "fixtures/**"] });
  const result =
    await bash(`echo x | tee pkg/test/a.js pkg/test/new.js src/b.spec.js src/new.spec.js .git/hooks/pre-commit
    mv pkg other; rm -rf .git src/*link*; mkdir -p fixtures/deep src/.git; true`);
  expect(result).toMatch(/^ERROR .*reverted: src\/.git, src\/new.spec.js, src\/link.spec.js/);
  expect(readTree(cwd)).toEqual(originalTree);
  expect(result).toMatch(/fixtures\/deep.: Read-only/);
  expect(await bash("git log --format=%s; git status --short")).toBe("first\n");
});

test("a change between two commands applies to the second, although its sandbox starts before the scan", async () => {
  const cwd = createTempDirectory({ "notes.txt": "public", ".env": "SECRET", "test/a.js": "a" });
  const { bash } = createWriteTools(cwd, { protect: ["test/**"] });
  expect(await bash("cat notes.txt .env")).toBe("public");
  writeFiles(cwd, { "notes.txt": `-----BEGIN PRIVATE KEY-----\n${"SECRET".repeat(10)}\n` });
  expect(await bash("cat notes.txt .env; echo once >> count")).toBe("(no output)");
  rmSync(join(cwd, "test"), { recursive: true });
  expect(await bash("cat count; touch test/new.js")).toMatch(/^ERROR Exit code 1\nonce\ntouch: .*Read-only/);
});

test("a command arrives unchanged, and one with a NUL is refused", async () => {
  const { bash } = createWriteTools(createTempDirectory());
  const text = `  a\\b $HOME é😀\t"\n${"x".repeat(10_000)}\n`;
  expect(await bash(`cat <<'END'\n${text}END`)).toBe(text);
  expect(await bash("echo a\0b")).toMatch(/^ERROR command must be a string without NUL/);
});

test("an Agent edits and runs commands in the sandbox", async () => {
  const cwd = createTempDirectory({ "a.txt": "old", ".env": "SECRET", "test/t.txt": "test" });
  const editCall = createCall("Edit", { file_path: "a.txt", old_string: "old", new_string: "new" });
  const llm = new ScriptedLLM([editCall, createBashCall("cat a.txt .env | tee b.txt test/t.txt"), "Done."]);
  await new Agent(llm, { tools: builtinTools({ cwd, write: true, protect: ["test/**"] }) }).run("Work.");
  expect([readText(cwd, "b.txt"), readText(cwd, "test/t.txt")]).toEqual(["new", "test"]);
});

test("a check that creates a protected file and removes it again is rejected", async () => {
  const check = "[ -e fixed ] || { touch a.ok && test -e a.ok && rm a.ok; }";
  const { run } = createWritingRun({}, { check, protect: ["*.ok"] });
  const { toolResults } = await run([SUBMIT_CALL, createBashCall("touch fixed"), SUBMIT_CALL]);
  expect(toolResults).toEqual([expect.stringContaining("temporarily created: a.ok"), "(no output)", "accepted"]);
});

test("git cannot show an excluded file that it tracks", async () => {
  const cwd = createTempDirectory({ "labels.csv": "SECRET" });
  createRepository(cwd);
  expect(await createWriteTools(cwd).bash("git show HEAD:labels.csv")).toBe("SECRET");
  expect(await createWriteTools(cwd, { denyPaths: ["labels.csv"] }).bash("git show HEAD:labels.csv")).toMatch(
    /^ERROR /,
  );
});

test.each([
  ["exits", "", {}, /^\(no output\)$/],
  ["times out", "sleep 100", { timeout: 1500 }, /^ERROR Timed out/],
])("no process is left when a command %s", async (_name, suffix, input, expectedResult) => {
  const cwd = createTempDirectory();
  const command = `setsid sh -c 'while :; do echo >> ticks; sleep 0.01; done' & until [ -e ticks ]; do sleep 0.01; done; ${suffix}`;
  expect(await createWriteTools(cwd).bash(command, input)).toMatch(expectedResult);
  const ticks = readText(cwd, "ticks");
  await setTimeout(150);
  expect(readText(cwd, "ticks")).toBe(ticks);
});

test("endless output stops the command", async () => {
  expect(await createWriteTools(createTempDirectory()).bash("yes")).toMatch(/^ERROR Output exceeded 256 MiB/);
});

test("git applies the patch, and the repository and a nested one are untouched", async () => {
  const files = { "a b.txt": "1\r\n2", "old.txt": "old\n", "run.sh": "", swap: "file\n", ".gitignore": "*.log\n" };
  const { cwd, checkpoint, run } = createWritingRun({ ...files, "nested/n.txt": "n\n" });
  createRepository(join(cwd, "nested"));
  createRepository(cwd);
  const originalTree = readTree(cwd);
  const command = `printf '1\\r\\n3' > 'a b.txt'; rm old.txt swap; ln -s run.sh swap; chmod +x run.sh; touch empty x.log
    head -c 1000 /dev/urandom > image.bin; echo é > $'quote"\\nname'; echo m >> nested/n.txt`;
  await run([createBashCall(command), SUBMIT_CALL]);

  const copyPath = createTempDirectory();
  writeFiles(copyPath, { ...files, "nested/n.txt": "n\n" });
  runGit(copyPath, ["apply"], await diffRun(checkpoint));
  const expectedEntries = Object.entries(readTree(cwd)).filter(([path]) => !/(^|\/)\.git(\/|$)|\.log$/.test(path));
  expect(readTree(copyPath)).toEqual(Object.fromEntries(expectedEntries));
  expect(readFileSync(join(copyPath, "image.bin"))).toHaveLength(1000);
  await undoRun(checkpoint);
  expect(readTree(cwd)).toEqual(originalTree);
});
