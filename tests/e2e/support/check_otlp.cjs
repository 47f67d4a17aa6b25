// Reads a JSON array of export requests, and fails unless each is an ExportTraceServiceRequest in OTLP's JSON form.
// The definitions are OpenTelemetry's own, compiled from its .proto files. Later versions of this package lack them.
const assert = require("assert");
const { opentelemetry } = require("@opentelemetry/otlp-transformer/build/src/generated/root");

const Request = opentelemetry.proto.collector.trace.v1.ExportTraceServiceRequest;
const ID_SIZES = { traceId: 16, spanId: 8, parentSpanId: 8 };

// OTLP writes ids in hex, where protobuf's JSON has base64.
function withPlainIds(key, value) {
  if (!Object.hasOwn(ID_SIZES, key)) return value;
  assert.match(value, new RegExp(`^(?!0+$)[0-9a-f]{${2 * ID_SIZES[key]}}$`));
  return Buffer.from(value, "hex").toString("base64");
}

for (const request of JSON.parse(require("fs").readFileSync(0, "utf8"), withPlainIds)) {
  const message = Request.fromObject(request);
  assert.strictEqual(Request.verify(message), null);
  // An unknown field, a value of the wrong type or an enum given by name does not come back as it was.
  const decoded = Request.decode(Request.encode(message).finish());
  assert.deepStrictEqual(Request.toObject(decoded, { longs: String, bytes: String, enums: Number }), request);
}
