# yaml-language-server: $schema=../../docs/grant.schema.json
# Read and open tickets through an HTTP gateway, and fetch documentation.
tier: write
tools:
  tickets/GET:
    args:
      path: {path_under: [/v1/tickets]}
      query: {optional: true}
  tickets/POST:
    args:
      path: {equals: /v1/tickets}
      body:
        fields:
          title: {max_length: 200}
          priority: {one_of: [low, normal], optional: true}
  web/fetch:
    args:
      url: {url_under: ["https://docs.example.com/guide", "https://*.example.org"]}
