// Usage: node fetch.js URL. Posts a body with an idempotency key and prints what came back.
const response = await fetch(process.argv[2], { method: "POST", body: "hello", headers: { "Idempotency-Key": "1" } });
console.log(response.status, response.headers.get("x-retry-attempts"), await response.text());
