// Mock Bedrock and Vertex endpoints that forward to the model server.
import { request } from "node:http";
import { encodeChunkFrame } from "../providers/clouds-fixture.ts";
import { createRunner, setUpFixture, startRawServer } from "./claude/fixture.ts";

const MODEL_PATH_PATTERN = /\/models?\/(.+?)[:/](streamRawPredict|rawPredict|invoke-with-response-stream|invoke)$/;

function createForwarder(modelServer) {
  return (response, { url, body }) => {
    const [, model, method] = MODEL_PATH_PATTERN.exec(url) ?? [];
    if (!model) return response.writeHead(404).end("{}");
    const options = { method: "POST", headers: { "anthropic-version": "2023-06-01" }, agent: false };
    const upstreamRequest = request(`${modelServer.url}/v1/messages`, options, (reply) => {
      reply.on("error", () => response.destroy());
      if (method !== "invoke-with-response-stream")
        return reply.pipe(response.writeHead(reply.statusCode, reply.headers));
      response.writeHead(200, { "content-type": "application/vnd.amazon.eventstream" });
      reply.toArray().then((chunks) => {
        const events = [
          ...Buffer.concat(chunks)
            .toString()
            .matchAll(/^data: (.*)$/gm),
        ];
        response.end(Buffer.concat(events.map(([, json]) => encodeChunkFrame(json))));
      });
    });
    upstreamRequest.on("error", () => response.destroy());
    response.on("close", () => upstreamRequest.destroy());
    upstreamRequest.end(
      JSON.stringify({
        ...JSON.parse(body),
        anthropic_version: undefined,
        anthropic_beta: undefined,
        model,
        stream: method.includes("stream"),
      }),
    );
  };
}

/** The variables for each cloud at `url`. It is the proxy too, so a request for any other host would be recorded there. */
export function getCloudEnvs(url) {
  const proxyVariables = { HTTPS_PROXY: url, HTTP_PROXY: url, NO_PROXY: "127.0.0.1" };
  return {
    vertex: {
      ...proxyVariables,
      CLAUDE_CODE_USE_VERTEX: "1",
      CLAUDE_CODE_SKIP_VERTEX_AUTH: "1",
      ANTHROPIC_VERTEX_BASE_URL: url,
      ANTHROPIC_VERTEX_PROJECT_ID: "my-project",
      CLOUD_ML_REGION: "us-east5",
    },
    bedrock: {
      ...proxyVariables,
      CLAUDE_CODE_USE_BEDROCK: "1",
      ANTHROPIC_BEDROCK_BASE_URL: url,
      AWS_EC2_METADATA_DISABLED: "true",
      AWS_REGION: "eu-west-1",
    },
  };
}

export async function setUpCloudFixture(cloud, script) {
  const { server, requests } = await setUpFixture(script);
  const cloudServer = await startRawServer(createForwarder(server));
  return { requests, cloudRequests: cloudServer.requests, ...createRunner(getCloudEnvs(cloudServer.url)[cloud]) };
}
