// Usage: node traced_service.cjs http|grpc NEXT [spans]. A service that calls NEXT once for each request, and fails if that does.
// Only OpenTelemetry's own instrumentation carries anything down. On /pass, the service also copies X-Retry-Stop up.
// It prints its port, then with `spans` a line of JSON for each span that ends, and exits when its input ends.
const { registerInstrumentations } = require("@opentelemetry/instrumentation");
const { GrpcInstrumentation } = require("@opentelemetry/instrumentation-grpc");
const { HttpInstrumentation } = require("@opentelemetry/instrumentation-http");
const { NodeTracerProvider, SimpleSpanProcessor } = require("@opentelemetry/sdk-trace-node");

const [protocol, next, printsSpans] = process.argv.slice(2);

const printer = {
  export(spans, done) {
    for (const span of spans) {
      const { traceId: trace, spanId: id } = span.spanContext();
      console.log(JSON.stringify({ trace, id, parent: span.parentSpanContext?.spanId ?? null }));
    }
    done({ code: 0 });
  },
};
new NodeTracerProvider({ spanProcessors: printsSpans ? [new SimpleSpanProcessor(printer)] : [] }).register();
registerInstrumentations({ instrumentations: [new HttpInstrumentation(), new GrpcInstrumentation()] });

function serveHttp() {
  const http = require("http");
  const server = http.createServer((request, response) => {
    http.get(`http://${next}${request.url}`, (reply) => {
      const stop = reply.headers["x-retry-stop"];
      if (stop && request.url.endsWith("/pass")) response.setHeader("X-Retry-Stop", stop);
      reply.pipe(response.writeHead(reply.statusCode));
    });
  });
  server.listen(0, "127.0.0.1", () => console.log(String(server.address().port)));
}

function serveGrpc() {
  const grpc = require("@grpc/grpc-js");
  const same = (bytes) => bytes;
  const codec = { requestSerialize: same, requestDeserialize: same, responseSerialize: same, responseDeserialize: same };
  const methods = { pass: { path: "/Chain/pass", ...codec }, plain: { path: "/Chain/plain", ...codec } };
  const Client = grpc.makeGenericClientConstructor(methods, "Chain");
  const client = new Client(next, grpc.credentials.createInsecure());
  // `parent` is gRPC's own way to hand a deadline on.
  const relay = (name) => (call, done) =>
    client[name](call.request, new grpc.Metadata(), { parent: call }, (error, reply) => {
      if (!error) return done(null, reply);
      const metadata = new grpc.Metadata();
      if (name === "pass") error.metadata.get("x-retry-stop").forEach((stop) => metadata.add("x-retry-stop", stop));
      done({ code: error.code, details: error.details, metadata });
    });
  const server = new grpc.Server();
  server.addService(methods, { pass: relay("pass"), plain: relay("plain") });
  server.bindAsync("127.0.0.1:0", grpc.ServerCredentials.createInsecure(), (_, port) => console.log(String(port)));
}

(protocol === "grpc" ? serveGrpc : serveHttp)();
process.stdin.resume().on("end", () => process.exit());
