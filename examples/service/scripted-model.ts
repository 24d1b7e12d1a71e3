// The scripted model that is used when MODEL is not set. It treats every ticket as a refund request for order A-1042.
import type { Reply, ScriptRequest } from "anyharness/testing";

const ORDER_ID = "A-1042";

const createCallReply = (text: string, name: string, input: object): Reply => ({
  text,
  toolCalls: [{ name, arguments: input }],
});

export function getScriptedReply({ messages, tools }: ScriptRequest): Reply {
  const results = messages.filter((message) => message.role === "tool");
  const isRefunded = JSON.stringify(results.at(-1)?.content ?? "").includes("was issued");

  if (tools.some(({ name }) => name === "refund")) {
    if (results.length === 0) return createCallReply("Checking the order.", "get_order", { orderId: ORDER_ID });
    if (results.length > 1) return isRefunded ? "The refund was issued." : "The refund was declined.";
    return createCallReply("The kettle qualifies for a full refund.", "refund", { orderId: ORDER_ID, amountUsd: 49 });
  }
  if (results.length === 0) {
    const request = `Refund order ${ORDER_ID}: the kettle arrived broken.`;
    return createCallReply("I am sorry about that. I will ask our billing team.", "ask_billing", { request });
  }
  return isRefunded
    ? createCallReply("Your refund of $49 is on its way.", "close_ticket", { resolution: "refunded" })
    : createCallReply("We cannot refund this order.", "close_ticket", { resolution: "declined" });
}
