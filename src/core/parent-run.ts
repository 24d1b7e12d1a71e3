/** The key under which a tool's or a graph node's `ctx` holds its run. Registered, so that two copies of the package agree. */
export const PARENT_RUN: unique symbol = /* @__PURE__ */ Symbol.for("anyharness.parentRun");
