// A grpc-js server. Its method Fail ends with the status in the metadata `code` and `details`; Hang sends one message and
// then no more. It prints its port, and exits when its input ends.
const grpc = require("@grpc/grpc-js");

const same = (bytes) => bytes;
const server = new grpc.Server();
const serve = (name, handler) => server.register(`/test.Service/${name}`, handler, same, same, "bidi");

serve("Fail", (call) => {
  const { code, details } = call.metadata.getMap();
  call.emit("error", { code: Number(code), details: decodeURIComponent(details) });
});
serve("Hang", (call) => call.write(Buffer.from("first")));
server.bindAsync("127.0.0.1:0", grpc.ServerCredentials.createInsecure(), (_, port) => console.log(String(port)));
process.stdin.resume().on("end", () => process.exit());
