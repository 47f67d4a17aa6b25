// Usage: node grpc_calls.cjs ADDRESS < CALLS. Makes each call of a JSON list of {path, metadata, timeout, streams} on a
// connection of its own, and prints a JSON list of their statuses. A call that `streams` never finishes sending.
const grpc = require("@grpc/grpc-js");

const same = (bytes) => bytes;
const options = { "grpc.enable_retries": 0, "grpc.use_local_subchannel_pool": 1 };

async function statusOf({ path, metadata, timeout, streams }) {
  const client = new grpc.Client(process.argv[2], grpc.credentials.createInsecure(), options);
  const sent = new grpc.Metadata();
  for (const [name, value] of Object.entries(metadata)) sent.add(name, value);
  const call = client.makeBidiStreamRequest(path, same, same, sent, { deadline: Date.now() + timeout * 1000 });
  call.on("error", () => {}).resume();
  streams ? call.write(Buffer.from("ask")) : call.end(Buffer.from("ask"));
  const { code, details } = await new Promise((resolve) => call.on("status", resolve));
  client.close();
  return [code, details];
}

(async () => {
  const statuses = [];
  for (const call of JSON.parse(require("fs").readFileSync(0))) statuses.push(await statusOf(call));
  process.stdout.write(JSON.stringify(statuses), () => process.exit());
})();
