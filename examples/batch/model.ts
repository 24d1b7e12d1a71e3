import type { Reply, ScriptRequest } from "anyharness/testing";

/** A scripted model for the task in task.ts. */
export function createModelReply({ messages }: ScriptRequest): Reply {
  const [quote, mentionsPayment, mentionsDelivery] =
    JSON.stringify(messages).match(/(charged|invoice)|(parcel)|closes/) ?? [];
  const team = mentionsPayment ? "billing" : mentionsDelivery ? "shipping" : "support";
  return { toolCalls: [{ name: "route", arguments: { team, quote } }] };
}
