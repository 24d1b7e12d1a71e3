export type { Sandbox, SandboxCommand, SandboxMount, SandboxOptions } from "../../workspace/sandbox/sandbox.ts";
export { type Builtin, type BuiltinOptions, builtinTools } from "./builtin-tools.ts";
