version: 1
reads:
  {escaped_slash: text, semicolon: text, query_semicolon: text, field_names: standard, double_slash: kept, backslash: text, decoded: once, body: labelled}
tools:
  card: {route: GET /card, public: true}
  look:
    definition: sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
    other_definitions: [sha256:bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb]
