// Usage: node limited_express.js HEADERS LIMIT WINDOW_MS REPLY_MS. An API behind express-rate-limit.
// HEADERS is legacy, draft-6, draft-7 or draft-8. It prints its port. When its input ends, it prints the time and
// the status of each request, and exits.
import express from "express";
import { rateLimit } from "express-rate-limit";

const headers = process.argv[2];
const [limit, windowMs, replyMs] = process.argv.slice(3).map(Number);
const seen = [];

const app = express();
app.get("/warm-up", (_, response) => response.json({}));
app.use((_, response, next) => {
  const arrived = Date.now() / 1000;
  response.on("finish", () => seen.push([arrived, response.statusCode]));
  next();
});
app.use(
  rateLimit({
    limit,
    windowMs,
    legacyHeaders: headers === "legacy",
    standardHeaders: headers !== "legacy" && headers,
    keyGenerator: (request) => request.get("Authorization") ?? "",
  }),
);
app.use((_, response) => setTimeout(() => response.json({ id: "made" }), replyMs));

const server = app.listen(0, "127.0.0.1", 4096, async () => {
  const { port } = server.address();
  await fetch(`http://127.0.0.1:${port}/warm-up`);
  console.log(String(port));
});
server.keepAliveTimeout = 300_000;
process.stdin.resume().on("end", () => process.stdout.write(JSON.stringify(seen) + "\n", () => process.exit()));
