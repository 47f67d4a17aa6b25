// Usage: node chat.js BASE_URL. Streams one chat completion, with the SDK's own retries left on.
import OpenAI from "openai";

const client = new OpenAI({ baseURL: process.argv[2], apiKey: "test" });
try {
  const messages = [{ role: "user", content: "Hi" }];
  for await (const chunk of await client.chat.completions.create({ model: "test", messages, stream: true })) {
    process.stdout.write(chunk.choices[0].delta.content);
  }
} catch (error) {
  process.stdout.write(`failed with ${error.status}`);
}
