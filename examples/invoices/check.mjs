/** A returned string rejects the answer, and goes to the model as the reason. */
export default function checkInvoice({ lines, total }) {
  const lineSum = lines.reduce((sum, { amount }) => sum + amount, 0);
  if (Math.abs(lineSum - total) >= 0.005) return `The lines add up to ${lineSum.toFixed(2)}, but total is ${total}.`;
}
