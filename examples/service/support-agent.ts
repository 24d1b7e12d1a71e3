// The task: a support agent that delegates billing questions to a sub-agent, whose refunds need approval.
import { Agent, type LLM, type ToolContext, tool } from "anyharness";
import { z } from "zod";

const ORDERS = new Map([["A-1042", { item: "Kettle", paidUsd: 49, status: "delivered" }]]);

const getOrder = tool({
  name: "get_order",
  description: "Look up an order.",
  input: z.object({ orderId: z.string() }),
  readOnly: true,
  run: ({ orderId }) => ORDERS.get(orderId) ?? "There is no such order.",
});

const refundOrder = tool({
  name: "refund",
  description: "Refund an order.",
  input: z.object({ orderId: z.string(), amountUsd: z.number().positive() }),
  needsApproval: true,
  run({ orderId, amountUsd }) {
    // A real service calls its payment provider here.
    console.log(`Refunded ${amountUsd} USD for order ${JSON.stringify(orderId)}`);
    return "The refund was issued.";
  },
});

const closeTicket = tool({
  name: "close_ticket",
  description: "Close the ticket, in the same reply as your final answer to the customer.",
  input: z.object({ resolution: z.enum(["refunded", "declined", "answered"]) }),
  run: () => "The ticket is closed.",
});

export function createSupportTask(llm: LLM) {
  const billingAgent = new Agent(llm, {
    label: "billing",
    system: "You handle billing. Check the order, and never refund more than was paid.",
    tools: [getOrder, refundOrder],
  });

  const askBilling = tool({
    name: "ask_billing",
    description: "Hand a billing request to the billing team.",
    input: z.object({ request: z.string() }),
    // After an approval the handler is entered again, and the sub-agent continues from the journal.
    resumable: true,
    async run({ request }, context: ToolContext) {
      const result = await billingAgent.run(request, { parent: context });
      return result.stopReason === "answer" ? result.output : "The billing team gave no answer.";
    },
  });

  return {
    llm,
    system: "You are the support agent of a shop. Hand billing requests to the billing team.",
    tools: [askBilling, closeTicket] as const,
    submitTool: closeTicket,
  };
}
