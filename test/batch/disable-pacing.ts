// Importing this removes the real waits of slow start from a test file that is not about pacing.
import { vi } from "vitest";
import { RateController } from "../../src/batch/rate-limit/rate-controller.ts";

vi.spyOn(RateController.prototype, "getRate").mockReturnValue(Infinity);
