// The loopback server: the three wires, and the Batch APIs of Anthropic and OpenAI.
import { once } from "node:events";
import { createServer } from "node:http";
import { text as readText } from "node:stream/consumers";

/** The time to the first token of a request that writes a new prefix. Requests that arrive within it cannot read it. */
const COLD_LATENCY_MS = 1000;
/** Assumptions about a Batch API: each job waits this long, and then runs this many requests at a time. */
const JOB_QUEUE_MS = 10 * 60_000;
const JOB_CONCURRENCY = 32;
const CLOCK_STEP_MS = 5000;
/** The real time that a client gets to send a request after one of its timers has fired. */
const REACTION_MS = 300;

const WIRES = { messages: "anthropic", responses: "responses", completions: "chat" };
const getWire = (path) => WIRES[path.split("/").at(-1)];
const formatJsonLines = (values) => values.map((value) => `${JSON.stringify(value)}\n`).join("");

export async function startServer(job, vendor, clock) {
  const batchApi = new BatchApi(vendor, clock);
  let isSkipping = false;

  /** Advances the clock from the first refusal until the client's next turn has been answered. */
  async function skipRateLimit() {
    isSkipping = true;
    await clock.sleepRealTime(REACTION_MS);
    while (vendor.replyCount < job.rateLimitedTurn && server.listening) {
      await clock.sleepRealTime(clock.advanceTime(CLOCK_STEP_MS) ? REACTION_MS : 1);
    }
  }

  async function answerModelRequest(wire, body, response) {
    const answer = vendor.answerRequest(wire, body, clock.getTimeMs());
    if (answer.status === 429 && !isSkipping) skipRateLimit();
    if (answer.isColdWrite && job.itemCount > 1) await clock.sleepRealTime(COLD_LATENCY_MS);
    answer.publishEntries?.();
    const isStreamed = body.stream && answer.events;
    const contentType = isStreamed ? "text/event-stream" : "application/json";
    response.writeHead(answer.status, { "content-type": contentType, ...answer.headers });
    const formatEvent = (event) => `${event.type ? `event: ${event.type}\n` : ""}data: ${JSON.stringify(event)}\n\n`;
    response.end(isStreamed ? answer.events.map(formatEvent).join("") : JSON.stringify(answer.body));
  }

  const server = createServer({ keepAliveTimeout: 0 }, async (request, response) => {
    const [path] = request.url.split("?");
    const bodyText = await readText(request);
    if (getWire(path)) return answerModelRequest(getWire(path), JSON.parse(bodyText), response);
    const result = batchApi.handleRequest(request.method, path, bodyText);
    response.writeHead(result === undefined ? 404 : 200, { "content-type": "application/json" });
    response.end(typeof result === "string" ? result : JSON.stringify(result ?? {}));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return { url: `http://127.0.0.1:${server.address().port}`, close: () => server.close().closeAllConnections() };
}

class BatchApi {
  #vendor;
  #clock;
  #queuedMs = 0;
  /** Uploaded files and results, by index. */
  #files = [];

  constructor(vendor, clock) {
    this.#vendor = vendor;
    this.#clock = clock;
  }

  handleRequest(method, path, bodyText) {
    const [, resource, id, suffix] = /\/(batches|files)(?:\/(\d+))?(\/\w+)?$/.exec(path) ?? [];
    if (!resource) return undefined;
    if (suffix) return this.#files[id];
    if (id) return { id, status: "completed", processing_status: "ended", output_file_id: id };
    if (method === "GET") return { data: [], has_more: false };
    const content = resource === "files" ? bodyText : formatJsonLines(this.#runJob(JSON.parse(bodyText)));
    return { id: String(this.#files.push(content) - 1) };
  }

  #runJob({ requests, input_file_id: fileId, endpoint = "messages" }) {
    const lines = requests ?? this.#files[fileId].match(/^\{.*$/gm).map((line) => JSON.parse(line));
    this.#queuedMs += JOB_QUEUE_MS;
    const nowMs = this.#clock.getTimeMs() + this.#queuedMs;
    const answers = [];
    for (let index = 0; index < lines.length; index += JOB_CONCURRENCY) {
      const concurrentAnswers = lines
        .slice(index, index + JOB_CONCURRENCY)
        .map(({ params, body = params }) => this.#vendor.answerRequest(getWire(endpoint), body, nowMs, "batch"));
      for (const answer of concurrentAnswers) answer.publishEntries?.();
      answers.push(...concurrentAnswers);
    }
    return answers.map(({ status, body }, index) => ({
      custom_id: lines[index].custom_id,
      result: status === 200 ? { type: "succeeded", message: body } : { type: "errored", error: body },
      response: { status_code: status, body },
    }));
  }
}
