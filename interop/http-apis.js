// Three APIs for e2e/differential, which answer with what they understood of a request.
// Usage: node http-apis.js EXPRESS_PORT EXPRESS_WITH_QS_PORT PLAIN_PORT

import { createServer } from "node:http";
import { text } from "node:stream/consumers";

import express from "express";
import methodOverride from "method-override";

const routes = {
  file: "get /files/*value",
  internal: "get /docs/internal",
  page: "get /docs/*value",
  private: "get /private/*value",
  project: "get /projects/:value",
  secrets: "get /users/:value/secrets",
  admin: "get /users/admin",
  user: "get /users/:value",
  public_key: "get /keys/public",
  key: "get /keys/:value",
  search: "get /search",
  pay: "post /pay",
  order: "post /order",
  note: "post /notes",
  wipe: "delete /notes",
};

function withExpress(extended) {
  const app = express();
  app.set("env", "test"); // or it logs each malformed request
  app.set("query parser", extended ? "extended" : "simple");
  app.use(express.json(), express.urlencoded({ extended }));
  app.use(methodOverride(), methodOverride("_method"), methodOverride((req) => req.body?._method));
  const report = (route) => (req, res) => {
    const { method, query, body } = req;
    res.json({ method, route, path: decodeURIComponent(req.path), value: [req.params.value].flat().join("/"), query, body });
  };
  for (const [name, route] of Object.entries(routes)) {
    const [method, path] = route.split(" ");
    app[method](path, report(name));
  }
  return app.use(report(""));
}

// As Node's own manual reads a URL. Every body is JSON to it, whatever its label.
async function plain(req, res) {
  try {
    const url = new URL(req.url, "http://localhost");
    const query = Object.fromEntries([...url.searchParams.keys()].map((name) => [name, url.searchParams.getAll(name)]));
    const body = JSON.parse((await text(req)) || "null");
    res.end(JSON.stringify({ method: req.method, path: decodeURIComponent(url.pathname), query, body }));
  } catch {
    res.writeHead(400).end();
  }
}

for (const [i, handler] of [withExpress(false), withExpress(true), plain].entries()) {
  createServer(handler).listen(Number(process.argv[2 + i]), "127.0.0.1");
}
