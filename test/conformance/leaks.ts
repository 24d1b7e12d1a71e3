import { createHook } from "node:async_hooks";
import { readdirSync } from "node:fs";
import { expect } from "vitest";

const countResources = (kind) => process.getActiveResourcesInfo().filter((resource) => resource === kind).length;

const getResourceSnapshot = () => ({
  // The model server is in this process, so a client's idle socket is counted through its server end.
  sockets: countResources("TCPSocketWrap"),
  children: countResources("ProcessWrap"),
  listeners: Object.fromEntries(process.eventNames().map((name) => [String(name), process.listenerCount(name)])),
  files: [process.env.TMPDIR, process.env.HOME].flatMap((path) => readdirSync(path)),
});

/** The first stack frame outside Node and clock.ts. */
function getCreatorFrame(error) {
  const [, , ...frames] = error.stack.split("\n");
  return frames.find((frame) => !/node:|conformance\/clock/.test(frame)) ?? "";
}

/** Returns a function that asserts that the process has no more resources than it has now. */
export function watchForLeaks() {
  const baseline = getResourceSnapshot();
  // Formatting a stack is slow under source maps, so it is read only for a timer that is still active.
  const creationErrorsByTimer = new Map();
  const hook = createHook({
    init(_id, type, _trigger, timer) {
      if (type === "Timeout") creationErrorsByTimer.set(timer, new Error());
    },
  }).enable();

  return async function expectNoLeaks() {
    hook.disable();
    const activeTimerFrames = [...creationErrorsByTimer]
      .filter(([timer]) => !timer._destroyed && timer.hasRef())
      .map(([, error]) => getCreatorFrame(error));
    expect(activeTimerFrames.filter((frame) => !frame.includes("vitest"))).toEqual([]);
    // The timeout is shorter than any client's keep-alive.
    await expect.poll(getResourceSnapshot, { timeout: 3000, interval: 2 }).toEqual(baseline);
  };
}
