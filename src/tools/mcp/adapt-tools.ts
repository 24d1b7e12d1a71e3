import { asObject } from "../../core/coerce-json.ts";
import { ConfigurationError } from "../../core/errors.ts";
import { MAX_NAME_CHARS, sanitizeToolName } from "../../core/tool-name.ts";
import { normalizeSchema } from "../../providers/schema/normalize.ts";
import { type AnyTool, type ToolContext, tool } from "../tool.ts";
import { adaptResult } from "./adapt-result.ts";
import type { McpServer } from "./connect-mcp.ts";
import type { RemoteTool } from "./connection.ts";
import type { McpSession } from "./session.ts";

type ApprovalOption = NonNullable<McpServer["needsApproval"]>;
type Arguments = Record<string, unknown>;

export function adaptTools(
  remoteTools: RemoteTool[],
  session: McpSession,
  approvalOption: ApprovalOption = false,
): AnyTool<unknown, unknown>[] {
  const toolsByName = assignToolNames(remoteTools);
  if (typeof approvalOption === "object") checkApprovalNames(approvalOption, toolsByName);

  return [...toolsByName].map(([name, remoteTool]) => {
    const readOnly = asObject(remoteTool.annotations).readOnlyHint === true;
    const description = session.redactor.redactData(buildDescription(name, remoteTool));
    const definition = {
      name,
      readOnly,
      // The session applies its own timeout, which progress extends.
      timeoutMs: Infinity,
      needsApproval: resolveApproval(approvalOption, { name, remoteName: remoteTool.name, readOnly }),
      run: async (args: Arguments, { signal }: ToolContext<unknown>) =>
        adaptResult(await session.callTool(remoteTool, args, signal), session.redactor),
    };
    try {
      return tool({ ...definition, description, input: normalizeSchema(remoteTool.inputSchema) });
    } catch {
      // A model can still read a schema that cannot be repaired, and the server validates its arguments.
      const descriptionWithSchema = `${description}\nArguments: ${JSON.stringify(remoteTool.inputSchema)}`;
      return tool({ ...definition, description: descriptionWithSchema, input: { type: "object", properties: {} } });
    }
  });
}

/** Gives each tool a unique name that vendors accept. A name that is already valid is never changed. */
function assignToolNames(remoteTools: RemoteTool[]): Map<string, RemoteTool> {
  const toolsByRemoteName = new Map(remoteTools.map((remoteTool) => [remoteTool.name, remoteTool]));
  const toolsByName = new Map<string, RemoteTool>();
  const lastSuffixes = new Map<string, number>();
  for (const [remoteName, remoteTool] of toolsByRemoteName) {
    const baseName = sanitizeToolName(remoteName);
    let name = baseName;
    while (name !== remoteName && (toolsByName.has(name) || toolsByRemoteName.has(name))) {
      const suffix = (lastSuffixes.get(baseName) ?? 1) + 1;
      lastSuffixes.set(baseName, suffix);
      name = `${baseName.slice(0, MAX_NAME_CHARS - `_${suffix}`.length)}_${suffix}`;
    }
    toolsByName.set(name, remoteTool);
  }
  return toolsByName;
}

/** Includes the original name if it was changed, since a name in another script is reduced to underscores. */
function buildDescription(name: string, remoteTool: RemoteTool): string {
  const description = String(remoteTool.description ?? remoteTool.title ?? "");
  return name === remoteTool.name ? description : `Original name: ${remoteTool.name}\n${description}`.trim();
}

/** A misspelled name would let its tool run without approval. */
function checkApprovalNames(names: readonly string[], toolsByName: Map<string, RemoteTool>): void {
  const remoteNames = [...toolsByName.values()].map((remoteTool) => remoteTool.name);
  for (const name of names) {
    if (toolsByName.has(name) || remoteNames.includes(name)) continue;
    throw new ConfigurationError(
      `needsApproval must name tools of the server (${remoteNames.join(", ")}), received ${JSON.stringify(name)}`,
    );
  }
}

function resolveApproval(
  option: ApprovalOption,
  { name, remoteName, readOnly }: { name: string; remoteName: string; readOnly: boolean },
) {
  if (typeof option === "function") return (args: Arguments) => option({ name: remoteName, arguments: args, readOnly });
  return typeof option === "boolean" ? option : option.includes(name) || option.includes(remoteName);
}
