import type { Host } from "../../../agent/host.ts";
import type { AdapterOptions, HarnessSession } from "../harness.ts";
import { RelaySession } from "./relay-session.ts";

export async function open(options: AdapterOptions, host: Host): Promise<HarnessSession> {
  const session = new RelaySession(options, host);
  try {
    await session.start();
  } catch (error) {
    await session.close();
    throw error;
  }
  return {
    // After an accepted submit only the cost is awaited, and an abort or a crash must not discard the answer.
    send: (content) =>
      session.send(content).catch((error) => {
        if (!host.done) throw error;
      }),
    close: () => session.close(),
  };
}
