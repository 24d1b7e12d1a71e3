// The entry point of a search thread.
import { once } from "node:events";
import { type MessagePort, parentPort } from "node:worker_threads";
import { getErrorMessage } from "../../core/errors.ts";
import { PathError } from "../errors.ts";
import type { ResolvedPath } from "../workspace.ts";
import { runJob } from "./jobs.ts";
import type { DocumentReply, SearchJob, WorkerMessage } from "./protocol.ts";

const port = parentPort as MessagePort;
const sendMessage = (message: WorkerMessage) => port.postMessage(message);

async function loadDocument(file: ResolvedPath): Promise<DocumentReply> {
  sendMessage({ type: "document", file });
  const [reply] = await once(port, "message");
  return reply;
}

port.on("message", async (message: SearchJob | DocumentReply) => {
  if (!("query" in message)) return;
  try {
    const summary = await runJob(message, (line) => sendMessage({ type: "line", line }), loadDocument);
    sendMessage({ type: "done", summary });
  } catch (error) {
    if (error instanceof PathError) sendMessage({ type: "path_error", message: error.message, code: error.code });
    else sendMessage({ type: "error", message: getErrorMessage(error), code: (error as NodeJS.ErrnoException).code });
  }
});
