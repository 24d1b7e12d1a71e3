import type { Agent } from "node:http";
import type { request } from "node:https";
import type { Socket } from "node:net";
import { ConfigurationError } from "../core/errors.ts";
import type { Env } from "../core/options.ts";

/** The connection pool for one origin and proxy. Routes are shared by the whole process. */
export type Route = { request: typeof request; agent: Agent; referenceCount: number; sweepTimer?: NodeJS.Timeout };

export const KEEP_ALIVE_MS = 30_000;

/** A connection that is idle from one sweep to the next is closed. An idle connection keeps no process alive. */
const SWEEP_INTERVAL_MS = 30_000;

const AGENT_OPTIONS = {
  keepAlive: true,
  keepAliveMsecs: KEEP_ALIVE_MS,
  maxFreeSockets: 1024,
  // Node allows 250 ms for each address of a host, which is less than an intercontinental round trip can take.
  autoSelectFamilyAttemptTimeout: 1000,
};
const PROXY_VARIABLES = ["https_proxy", "HTTPS_PROXY", "http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"];
/** Matches a hostname as `URL` normalizes it. */
const LOOPBACK_HOSTNAME = /^((.+\.)?localhost\.?|127(\.\d+){3}|0\.0\.0\.0|\[::1?\]|\[::ffff:7f..:\w+\])$/;
/** The `NO_PROXY` entry that sends loopback requests through the proxy, as in Chromium's bypass list. */
const PROXY_LOOPBACK_ENTRY = "<-loopback>";

const routes = new Map<string, Route>();

/** Returns a promise only if a proxy may apply, because the proxy packages load on first use. */
export function resolveRoute(url: URL, env: Env): Route | Promise<Route> {
  const mayUseProxy = PROXY_VARIABLES.some((name) => env[name]) && !isDirectLoopback(url, env);
  return mayUseProxy ? resolveProxyRoute(url, env) : getSharedRoute(url);
}

/** A proxy on another machine cannot reach this machine's loopback interface. */
function isDirectLoopback({ hostname }: URL, env: Env): boolean {
  return LOOPBACK_HOSTNAME.test(hostname) && !(env.no_proxy || env.NO_PROXY)?.includes(PROXY_LOOPBACK_ENTRY);
}

/** Called when one idle connection was stale, since those that have been idle for longer are stale too. */
export function destroyIdleSockets(route: Route): void {
  for (const socket of getIdleSockets(route)) socket.destroy();
}

/** Returns the function that releases `route`. The last release closes its connections. */
export function retainRoute(route: Route): () => void {
  if (route.referenceCount++ === 0) route.sweepTimer = setInterval(sweepIdleSockets, SWEEP_INTERVAL_MS, route).unref();
  return () => {
    if (--route.referenceCount > 0) return;
    clearInterval(route.sweepTimer);
    route.agent.destroy();
  };
}

const bytesReadAtLastSweep = new WeakMap<Socket, number>();

/** The agent's `timeout` option has the same effect, but reschedules a timer on every read and write. */
function sweepIdleSockets(route: Route): void {
  for (const socket of getIdleSockets(route)) {
    if (bytesReadAtLastSweep.get(socket) === socket.bytesRead) socket.destroy();
    else bytesReadAtLastSweep.set(socket, socket.bytesRead);
  }
}

const getIdleSockets = ({ agent }: Route) => Object.values(agent.freeSockets).flatMap((sockets) => sockets ?? []);

/** A route has one origin, so its sockets differ only in their TLS server name. Node's name is rebuilt at every use. */
const getPoolName = ({ servername }: { servername?: string } = {}) => servername || "default";

function getSharedRoute(url: URL, proxyUrl = "", createAgent?: () => Agent): Route {
  const key = `${url.origin} ${proxyUrl}`;
  let route = routes.get(key);
  if (!route) {
    // An ESM import of node:http would also load undici, which takes ten times as long.
    const { Agent, request } = process.getBuiltinModule(url.protocol === "https:" ? "node:https" : "node:http") as {
      Agent: new (options: typeof AGENT_OPTIONS) => Agent;
      request: Route["request"];
    };
    const agent = createAgent?.() ?? Object.assign(new Agent(AGENT_OPTIONS), { getName: getPoolName });
    route = { request, agent, referenceCount: 0 };
    routes.set(key, route);
  }
  return route;
}

async function resolveProxyRoute(url: URL, env: Env): Promise<Route> {
  const { getProxyForUrl } = await import("proxy-from-env");
  const proxyUrl = runWithEnv(env, () => getProxyForUrl(url.href));
  if (!proxyUrl) return getSharedRoute(url);
  // The message omits the value, which may contain a password.
  if (!/^https?:/i.test(proxyUrl) || !URL.canParse(proxyUrl)) {
    throw new ConfigurationError(
      "The proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY must be an http:// or https:// URL",
    );
  }
  const ProxyAgent =
    url.protocol === "https:"
      ? (await import("./tunnel.ts")).TunnelAgent
      : (await import("http-proxy-agent")).HttpProxyAgent;
  return getSharedRoute(url, proxyUrl, () => new ProxyAgent(proxyUrl, AGENT_OPTIONS));
}

/** proxy-from-env reads only `process.env`. `operation` is synchronous, so no other code observes the replacement. */
function runWithEnv<T>(env: Env, operation: () => T): T {
  const originalEnv = process.env;
  process.env = env;
  try {
    return operation();
  } finally {
    process.env = originalEnv;
  }
}
