import { readFileSync } from "node:fs";

// The bundler replaces this module with the text itself, so the thread also starts inside an application's own bundle.
export default readFileSync(new URL("../../../dist/search-worker.cjs", import.meta.url), "utf8");
