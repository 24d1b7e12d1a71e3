import { AgentTimeoutError, tool } from "anyharness";
import { expect, test } from "vitest";
import { PNG } from "../support/files.ts";
import { mockClock } from "./clock.ts";
import {
  addFallbackReply,
  countReplies,
  createCall,
  createCallReply,
  createKeepReply,
  createSubmitReply,
  describeEachBackend,
  FALLBACK_CONFIG,
  getToolResults,
  getUserText,
  repeatLastReply,
} from "./suite.ts";

const TRUNCATED_REPLY = { text: "It goes on and", finishReason: "length" };

describeEachBackend((setUpFixture, config) => {
  test.each([
    ["invalid JSON", createCallReply(createCall("keep", "{oops")), "repeatedFailures"],
    ["an invalid submission", createCallReply(createCall("submit", { answer: 7 })), "maxRejectedSubmissions"],
    ["the same rejected submission", createSubmitReply("wrong"), "maxRejectedSubmissions"],
    ["the same error", createKeepReply("bad"), "repeatedFailures"],
    ["a malformed call", { fault: "malformed" }, "repeatedFailures"],
    ["an interrupted stream", { fault: "connection", text: "Half a rep" }, "repeatedFailures"],
  ])("%s, five times in a row, causes a fallback", async (_name, reply, reason) => {
    const { run, requests, getEvents } = await setUpFixture(addFallbackReply(() => reply));
    expect((await run({ fallback: FALLBACK_CONFIG })).effectiveConfig).toEqual(FALLBACK_CONFIG);
    expect(requests).toHaveLength(6);
    expect(getEvents("fallback")).toMatchObject([{ error: { reason } }]);
  });

  test("fewer rejections than maxRejectedSubmissions cause no fallback", async () => {
    const rejectedReplies = Array.from({ length: 4 }, (_, index) => createSubmitReply(`wrong ${index}`));
    const { run } = await setUpFixture([...rejectedReplies, createSubmitReply("right")]);
    expect(await run({ fallback: FALLBACK_CONFIG })).toMatchObject({ effectiveConfig: config, turns: 5 });
  });

  test("exceeding maxNudges causes a fallback or an error, and progress resets the count", async () => {
    const fallbackFixture = await setUpFixture(addFallbackReply(() => "Done."));
    expect(await fallbackFixture.run({ fallback: FALLBACK_CONFIG })).toMatchObject({
      effectiveConfig: FALLBACK_CONFIG,
      turns: 4,
    });

    const { getRunError } = await setUpFixture(repeatLastReply("Done.", createKeepReply("a"), "Done."));
    expect(await getRunError({ limits: { maxNudges: 1 } })).toMatchObject({
      reason: "maxNudges",
      progress: { turns: 4 },
    });
  });

  test("a context overflow starts a new session with a briefing, up to maxContextResets", async () => {
    const { run, requests, getEvents } = await setUpFixture([
      createKeepReply("first-piece"),
      { fault: "context_length" },
      createSubmitReply("right"),
    ]);
    expect(await run({ fallback: FALLBACK_CONFIG })).toMatchObject({
      effectiveConfig: config,
      state: { pieces: ["first-piece"] },
    });
    expect(getEvents("reset")).toMatchObject([{ reason: "context_length" }]);
    expect(countReplies(requests[2])).toBe(0);
    expect(getUserText(requests[2])).toContain("first-piece");

    const overflowFixture = await setUpFixture(() => ({ fault: "context_length" }));
    expect(await overflowFixture.getRunError({ limits: { maxContextResets: 1 } })).toMatchObject({
      reason: "maxContextResets",
    });
    expect(overflowFixture.requests).toHaveLength(2);
  });

  test("repeated overflows from images are allowed while the state changes", async () => {
    const image = { type: "image", data: PNG, mimeType: "image/png" };
    const plotTool = tool({ name: "plot", description: "Plot.", input: { type: "object" }, run: () => [image] });
    let requestCount = 0;
    const { run, getEvents } = await setUpFixture(({ messages }) => {
      if (JSON.stringify(messages).split(PNG).length > 2) return { fault: "context_length" };
      return requestCount === 6
        ? createSubmitReply("right")
        : createCallReply(createCall("plot"), createCall("keep", { piece: `p${++requestCount}` }));
    });
    expect((await run({ tools: [plotTool] })).state.pieces).toHaveLength(6);
    expect(getEvents("reset")).toHaveLength(3);
  });

  test("cut-off replies start a new session, up to maxOutputResets, and every request is counted", async () => {
    const hasBriefing = (request) => getUserText(request).includes("Work so far");
    const getNextReply = repeatLastReply(createKeepReply("a"), TRUNCATED_REPLY);
    const recoveringFixture = await setUpFixture((request) =>
      hasBriefing(request) ? createSubmitReply("right") : getNextReply(),
    );
    const result = await recoveringFixture.run({ limits: { maxContextResets: 0 } });
    expect(result).toMatchObject({ turns: recoveringFixture.requests.length, state: { pieces: ["a"] } });
    expect(recoveringFixture.getEvents("reset")).toMatchObject([{ reason: "output_length" }]);

    const { getRunError, requests, getEvents } = await setUpFixture(() => TRUNCATED_REPLY);
    const error = await getRunError({ limits: { maxOutputResets: 1 } });
    expect(error).toMatchObject({ reason: "maxOutputResets", progress: { turns: requests.length } });
    expect(getEvents("session_started")).toHaveLength(2);
  });

  test.each([
    ["document", "application/zip"],
    ["image", "image/png"],
  ])("a tool's invalid %s of type %s is replaced by a note", async (type, mediaType) => {
    const data = btoa("\x00\xff\x01\xfe invalid bytes");
    const attachTool = tool({
      name: "attach",
      description: "Attach.",
      input: { type: "object" },
      run: () => [{ type, mediaType, data }],
    });
    const { run, requests } = await setUpFixture([createCallReply(createCall("attach")), createSubmitReply("right")]);
    await run({ tools: [attachTool] });
    expect(JSON.stringify(requests[1].body)).not.toContain(data);
    expect(getToolResults(requests[1])).toEqual([expect.stringContaining(type)]);
  });

  test("an image that the vendor rejects is replaced by a note, and the transcript continues", async () => {
    const image = { type: "image", data: PNG, mediaType: "image/png" };
    const plotTool = tool({ name: "plot", description: "Plot.", input: { type: "object" }, run: () => [image] });
    const replies = [createKeepReply("a"), createCallReply(createCall("plot")), createSubmitReply("right")];
    const { run, handlerCalls, requests } = await setUpFixture(({ body }) =>
      JSON.stringify(body).includes(PNG) ? { fault: "invalid_request" } : replies.shift(),
    );
    await run({ tools: [plotTool] });
    expect(handlerCalls).toEqual(["keep:a", "submit:right"]);
    expect(requests).toHaveLength(4);
    expect(getToolResults(requests[3])).toEqual(["kept a", expect.stringContaining("cannot be shown")]);
  });

  test("an unknown 400 on a grown conversation is treated as an overflow", async () => {
    const replies = [createKeepReply("a"), createKeepReply("b"), createSubmitReply("right")];
    const { run, handlerCalls, getEvents } = await setUpFixture((request) =>
      countReplies(request) === 2 ? { fault: "invalid_request" } : replies.shift(),
    );
    await run();
    expect(handlerCalls).toEqual(["keep:a", "keep:b", "submit:right"]);
    expect(getEvents("reset")).toHaveLength(1);
  });

  test("a model that repeats one successful call is warned, then stopped", async () => {
    const pollTool = tool({ name: "poll", description: "Poll.", input: { type: "object" }, run: () => "unchanged" });
    const { getRunError, requests, getEvents } = await setUpFixture(() => createCallReply(createCall("poll")));
    expect(await getRunError({ tools: [pollTool], maxTurns: 100 })).toMatchObject({ name: "AgentIncompleteError" });
    const [notice] = getEvents("prompted");
    expect(getUserText(requests.at(-1))).toContain(notice.text);
    expect(requests.length).toBeLessThan(30);
  });

  test("a filtered reply is thrown, and its calls do not run", async () => {
    const { getRunError, handlerCalls } = await setUpFixture(() => ({
      ...createSubmitReply("right"),
      finishReason: "content_filter",
    }));
    expect(await getRunError({ fallback: FALLBACK_CONFIG })).toMatchObject({ reason: "contentFilter" });
    expect(handlerCalls).toEqual([]);
  });

  test("maxTurns covers every session", async () => {
    let requestCount = 0;
    const { getRunError, requests, getEvents } = await setUpFixture(() =>
      ++requestCount % 3 === 0 ? { fault: "context_length" } : createKeepReply(`p${requestCount}`),
    );
    expect(await getRunError({ maxTurns: 7 })).toMatchObject({ reason: "maxTurns", progress: { turns: 7 } });
    expect(requests).toHaveLength(7);
    expect(getEvents("session_started")).toHaveLength(3);
  });

  test("wallMs covers every session", async () => {
    const advanceClock = mockClock();
    const workTool = tool({
      name: "work",
      description: "Work.",
      input: { type: "object" },
      run: () => advanceClock(600),
    });
    const { getRunError, getEvents } = await setUpFixture((request) =>
      countReplies(request) === 0 ? createCallReply(createCall("work")) : { fault: "context_length" },
    );
    const error = await getRunError({ tools: [workTool], limits: { wallMs: 1_000_000, maxContextResets: 100 } });
    expect(error).toBeInstanceOf(AgentTimeoutError);
    expect(error.progress.turns).toBe(3);
    expect(getEvents("session_started")).toHaveLength(2);
  });
});
