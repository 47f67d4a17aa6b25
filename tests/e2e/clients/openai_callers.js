// Callers that each make one call after another, all with one API key.
// It prints "ready", reads {urls, calls, callers, maxRetries, plain, seconds} from its input, prints "half" when half
// of the calls have ended, and at last {began, ended, served, errors}. The callers are dealt out among the URLs.
import { subscribe } from "node:diagnostics_channel";
import { once } from "node:events";
import http from "node:http";
import { json } from "node:stream/consumers";
import OpenAI from "openai";

const API_KEY = "the-clients-secret";
const PROMPT = { model: "m", messages: [{ role: "user", content: "Hi" }] };
const now = () => Date.now() / 1000;
const report = { served: 0, errors: {} };
// The clock starts with the first request on the wire, since the SDK takes a while to build them all.
const noteSent = () => (report.began ??= now());

function sdkClient(url, maxRetries) {
  const openai = new OpenAI({ baseURL: `${url}/v1`, apiKey: API_KEY, maxRetries });
  return (call) => openai.chat.completions.create(PROMPT, { query: { call } });
}

// The SDK costs too much for many hundreds of calls a second.
function plainClient(url) {
  const agent = new http.Agent({ keepAlive: true, maxFreeSockets: Infinity });
  const options = { method: "POST", agent, headers: { Authorization: `Bearer ${API_KEY}` } };
  return async (call) => {
    const request = http.request(`${url}/v1/chat/completions?call=${call}`, options).end(JSON.stringify(PROMPT));
    request.once("finish", noteSent);
    const [response] = await once(request, "response");
    await once(response.resume(), "end");
    if (response.statusCode !== 200) throw { status: response.statusCode, headers: new Headers(response.headers) };
  };
}

// The first calls load and compile much code, which would count as the proxy's time.
async function warmUp() {
  const server = http.createServer((_, response) => response.setHeader("Content-Type", "application/json").end("{}"));
  await once(server.listen(0, "127.0.0.1"), "listening");
  const client = sdkClient(`http://127.0.0.1:${server.address().port}`, 0);
  await Promise.all([0, 1, 2].map(client));
  server.close();
}

function describe(error) {
  if (error.cause) return describe(error.cause);
  return [error.status ?? error.message, error.headers?.get("x-retry-stop")].filter(Boolean).join(" ");
}

await warmUp();
console.log("ready");
const { urls, calls, callers, maxRetries = 0, plain = false, seconds } = await json(process.stdin);
const clients = urls.map((url) => (plain ? plainClient(url) : sdkClient(url, maxRetries)));
subscribe("undici:client:sendHeaders", noteSent);
let [started, ended] = [0, 0];

async function keepCalling(client) {
  while (started < calls) {
    try {
      await client(started++);
      report.served++;
    } catch (error) {
      const kind = describe(error);
      report.errors[kind] = (report.errors[kind] ?? 0) + 1;
    }
    if (++ended === Math.ceil(calls / 2)) console.log("half");
  }
}

await Promise.race([
  Promise.all(Array.from({ length: callers }, (_, index) => keepCalling(clients[index % clients.length]))),
  new Promise((resolve) => setTimeout(resolve, 1000 * seconds)),
]);
if (ended < calls) report.errors.unfinished = calls - ended;
process.stdout.write(JSON.stringify({ ...report, ended: now() }) + "\n", () => process.exit());
