/** An OpenTelemetry `Tracer`. It is described by shape, so that the API package stays optional. */
export type Tracer = { startSpan(name: string, ...args: never[]): unknown };

export type TracingOptions = {
  tracer?: Tracer;
  /** Puts prompts, replies, arguments, results and error messages on the spans. Default: false. */
  traceContent?: boolean;
};
