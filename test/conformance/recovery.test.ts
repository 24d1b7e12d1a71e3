// Recovery from failed requests.
import { once } from "node:events";
import { createServer } from "node:net";
import { AgentWaitError, ProviderError } from "anyharness";
import { expect, test } from "vitest";
import { waitUntil } from "../support/async.ts";
import { mockClock } from "./clock.ts";
import {
  addFallbackReply,
  countReplies,
  createKeepReply,
  createSubmitReply,
  describeEachBackend,
  FALLBACK_CONFIG,
  getToolResults,
  repeatLastReply,
} from "./suite.ts";

const repeatValue = (count, reply) => Array(count).fill(reply);

describeEachBackend((setUpFixture, config) => {
  test("twenty 429s repeat no turn, add nothing to the conversation and cause no fallback", async () => {
    const rateLimitFaults = repeatValue(20, { fault: "rate_limit", retryAfterMs: 1 });
    const { run, handlerCalls, requests, getEvents } = await setUpFixture([
      createKeepReply("a"),
      ...rateLimitFaults,
      createKeepReply("b"),
      createSubmitReply("right"),
    ]);
    expect(await run({ fallback: FALLBACK_CONFIG, limits: { outageMs: 0 } })).toMatchObject({
      effectiveConfig: config,
      turns: 3,
      usageComplete: true,
      state: { pieces: ["a", "b"] },
    });
    expect(handlerCalls).toEqual(["keep:a", "keep:b", "submit:right"]);
    expect(getEvents("waiting").map(({ kind }) => kind)).toEqual(repeatValue(20, "rate_limit"));
    expect(getEvents("session_started")).toHaveLength(1);
    expect(countReplies(requests[21])).toBe(1);
    expect(getToolResults(requests[21])).toHaveLength(1);
  });

  test("the run waits for the vendor's retry delay after rate_limit, overloaded and quota", async () => {
    const kinds = ["rate_limit", "overloaded", "quota"];
    const replies = kinds.flatMap((fault) => [{ fault, retryAfterMs: 20 }, createKeepReply(fault)]);
    const { run, getEvents } = await setUpFixture([...replies, createSubmitReply("right")]);
    expect((await run({ fallback: FALLBACK_CONFIG })).effectiveConfig).toEqual(config);
    expect(getEvents("waiting")).toMatchObject(kinds.map((kind) => ({ kind, ms: 20 })));
  });

  test.each([
    [{ fault: "server" }, true],
    [{ fault: "timeout" }, true],
    [{ fault: "connection", text: "Half a rep" }, false],
    [{ fault: "server", text: "Half a rep" }, undefined],
    [{ fault: "stall" }, false],
    [{ fault: "stall", text: "Half a rep" }, false],
  ])("%j: the run continues in the same session", async (fault, usageComplete) => {
    const usage = { promptTokens: 100, completionTokens: 10 };
    const advanceClock = mockClock();
    const replies = [{ ...createKeepReply("a"), usage }, fault, { ...createSubmitReply("right"), usage }];
    const { run, handlerCalls, requests, events, getEvents } = await setUpFixture(replies);
    const runPromise = run({ fallback: FALLBACK_CONFIG, limits: { requestTimeoutMs: 30_000 } });
    if (fault.fault === "stall") {
      await waitUntil(() => expect(requests).toHaveLength(2));
      if (fault.text) await waitUntil(() => expect(events.at(-1).type).toBe("text_delta"));
      // Output that is still in transit restarts the timeout, so one advance may not be enough.
      await waitUntil(() => {
        if (getEvents("request_failed").length === 0) advanceClock(30);
        expect(getEvents("request_failed")).toHaveLength(1);
      });
    }
    const result = await runPromise;
    expect(result).toMatchObject({ effectiveConfig: config, turns: 2 });
    expect(result.usage.totalTokens).toBeGreaterThanOrEqual(220);
    if (usageComplete !== undefined) expect(result.usageComplete).toBe(usageComplete);
    expect(handlerCalls).toEqual(["keep:a", "submit:right"]);
    expect(getEvents("request_failed")).toHaveLength(1);
    expect(getEvents("session_started")).toHaveLength(1);
    expect(getToolResults(requests[2])).toHaveLength(1);
  });

  test("a connection that drops before any reply may have been billed", async () => {
    const { run, getEvents } = await setUpFixture([{ fault: "connection" }, createSubmitReply("right")]);
    expect(await run()).toMatchObject({ turns: 1, usageComplete: false });
    expect(getEvents("waiting")).toMatchObject([{ kind: "connection" }]);
  });

  test("an outage causes a fallback after outageMs", async () => {
    const { run, getEvents } = await setUpFixture(
      addFallbackReply(repeatLastReply(createKeepReply("a"), { fault: "server" })),
    );
    const result = await run({ fallback: FALLBACK_CONFIG, limits: { outageMs: 30, maxBackoffMs: 10 } });
    expect(result).toMatchObject({ effectiveConfig: FALLBACK_CONFIG, state: { pieces: ["a"] } });
    expect(getEvents("fallback")).toMatchObject([{ error: { kind: "server" } }]);
  });

  test("with no other candidate the run retries during an outage, up to maxTotalWaitMs", async () => {
    const recoveringFixture = await setUpFixture([...repeatValue(8, { fault: "server" }), createSubmitReply("right")]);
    expect((await recoveringFixture.run({ limits: { outageMs: 0 } })).turns).toBe(1);

    const { getRunError } = await setUpFixture(repeatLastReply(createKeepReply("a"), { fault: "server" }));
    const error = await getRunError({ limits: { maxTotalWaitMs: 30, maxBackoffMs: 10 } });
    expect(error).toBeInstanceOf(AgentWaitError);
    expect(error.progress.state).toEqual({ pieces: ["a"] });
  });

  test("an endpoint that has never responded is not retried", async () => {
    const tcpServer = createServer().listen(0, "127.0.0.1");
    await once(tcpServer, "listening");
    // `localhost` is another origin than 127.0.0.1, where an earlier test's server may have used this port.
    const url = `http://localhost:${tcpServer.address().port}`;
    await once(tcpServer.close(), "close");
    const { getRunError, server } = await setUpFixture([]);
    const error = await getRunError({
      env: { ...server.env, [`${config.model.split("/")[0].toUpperCase()}_BASE_URL`]: url },
    });
    expect(error).toBeInstanceOf(ProviderError);
    expect(error.kind).toBe("connection");
  });

  test.each(["auth", "permission", "unknown_model", "quota"])(
    "%s causes an immediate fallback, or is thrown without a next candidate",
    async (fault) => {
      const fallbackFixture = await setUpFixture(addFallbackReply(() => ({ fault })));
      expect((await fallbackFixture.run({ fallback: FALLBACK_CONFIG })).effectiveConfig).toEqual(FALLBACK_CONFIG);
      expect(fallbackFixture.getEvents("waiting")).toEqual([]);

      const error = await (await setUpFixture(repeatLastReply(createKeepReply("a"), { fault }))).getRunError();
      expect(error).toBeInstanceOf(ProviderError);
      expect(error).toMatchObject({ kind: fault, progress: { state: { pieces: ["a"] } } });
      expect(error.progress.usage.totalTokens).toBeGreaterThan(0);
    },
  );

  test("a candidate without a key is skipped", async () => {
    const { run, server, requests } = await setUpFixture([createSubmitReply("right")]);
    const env = { ...server.env, [`${config.model.split("/")[0].toUpperCase()}_API_KEY`]: undefined };
    expect((await run({ fallback: FALLBACK_CONFIG, env })).effectiveConfig).toEqual(FALLBACK_CONFIG);
    expect(requests).toHaveLength(1);
  });

  test.each(["invalid_request", "protocol"])("%s is thrown", async (fault) => {
    const { getRunError, getEvents } = await setUpFixture(() => ({ fault }));
    expect(await getRunError({ fallback: FALLBACK_CONFIG })).toMatchObject({ name: "ProviderError", kind: fault });
    expect(getEvents("fallback")).toEqual([]);
  });
});
