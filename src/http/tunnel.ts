import type { ClientRequest } from "node:http";
import { HttpsProxyAgent } from "https-proxy-agent";

type ConnectOptions = Parameters<HttpsProxyAgent<string>["connect"]>[1];

/** HTTPS through a proxy. */
export class TunnelAgent extends HttpsProxyAgent<string> {
  /** The base class infers this from the call stack, fails to when a socket is freed, and never reuses that socket. */
  override isSecureEndpoint(): boolean {
    return true;
  }

  /** The request has no socket until the tunnel is open, so destroying it would leak the proxy connection. */
  override async connect(request: ClientRequest, options: ConnectOptions) {
    if (request.destroyed) throw new Error("the request was aborted");
    const abortController = new AbortController();
    const abortConnect = () => abortController.abort();
    request.once("abandoned", abortConnect);
    // The proxy's rejection would otherwise be read as the vendor's response.
    let rejectionStatus: number | undefined;
    request.once("proxyConnect", ({ statusCode }) => {
      if (statusCode !== 200) rejectionStatus = statusCode;
    });
    // `super.connect` reads these options synchronously.
    this.connectOpts = { ...this.connectOpts, signal: abortController.signal };
    const socket = await super.connect(request, options).finally(() => request.off("abandoned", abortConnect));
    if (rejectionStatus === undefined) return socket;
    socket.destroy();
    throw Object.assign(new Error(`the proxy rejected the CONNECT request with HTTP ${rejectionStatus}`), {
      code: "ERR_PROXY_TUNNEL",
    });
  }
}
