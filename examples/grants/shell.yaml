# yaml-language-server: $schema=../../docs/grant.schema.json
# Look at a repository from a coding agent's shell.
tools:
  host/Bash:
    args:
      command:
        command: [git status, git branch --list, ls, wc]
        path_not_match: [".env*", .ssh]
      description: {optional: true}
      timeout: {max: 120000, optional: true}
