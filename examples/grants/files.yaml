# yaml-language-server: $schema=../../docs/grant.schema.json
# Read a project except for its secrets, and write only to its docs.
tier: write
tools:
  files/list_directory:
    args:
      path: {path_under: [/srv/app]}
  files/read_text_file:
    args:
      path: {path_under: [/srv/app], path_not_match: [.git, ".env*", "*.pem"]}
      head: {max: 200, optional: true}
  files/write_file:
    args:
      path: {path_under: [/srv/app/docs], suffix: .md}
      content: {max_length: 100000}
