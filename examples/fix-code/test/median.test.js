import assert from "node:assert/strict";
import { test } from "node:test";
import { computeMedian } from "../median.js";

test("returns the mean of the two middle values for an even count", () => {
  assert.equal(computeMedian([4, 1, 3, 2]), 2.5);
});

test("orders values of different lengths numerically", () => {
  assert.equal(computeMedian([10, 9, 2]), 9);
});
