# What the host asks of each server, in this order. $DIR is the folder that the servers work in.
files:
  - {tool: list_allowed_directories}
  - {tool: create_directory, with: {path: $DIR/project/docs}}
  - {tool: write_file, with: {path: $DIR/project/docs/café ☕.md, content: "one\r\ntwo <&> \u2028 𝄞\n"}}
  - {tool: edit_file, with: {path: $DIR/project/note.txt, edits: [{oldText: second, newText: 2nd}], dryRun: false}}
  - {tool: read_file, with: {path: $DIR/project/note.txt, tail: 2}}
  - {tool: read_text_file, with: {path: $DIR/project/docs/café ☕.md}}
  - {tool: read_text_file, with: {path: $DIR/project/missing.txt}, fails: true}
  - {tool: read_media_file, with: {path: $DIR/project/large.png}}
  - {tool: read_multiple_files, with: {paths: [$DIR/project/note.txt, $DIR/project/missing.txt]}}
  - {tool: move_file, with: {source: $DIR/project/note.txt, destination: $DIR/project/docs/note.txt}}
  - {tool: list_directory, with: {path: $DIR/project/docs}}
  - {tool: list_directory_with_sizes, with: {path: $DIR/project, sortBy: size}}
  - {tool: directory_tree, with: {path: $DIR/project, excludePatterns: ["*.png"]}}
  - {tool: search_files, with: {path: $DIR/project, pattern: "**/*.md"}}
  - {tool: get_file_info, with: {path: $DIR/project/large.png}, clock: true}
memory:
  - tool: create_entities
    with: {entities: [{name: Ada, entityType: person, observations: [counts]}, {name: Engine, entityType: machine, observations: []}]}
  - {tool: create_relations, with: {relations: [{from: Ada, to: Engine, relationType: programs}]}}
  - {tool: add_observations, with: {observations: [{entityName: Ada, contents: [writes notes]}]}}
  - {tool: add_observations, with: {observations: [{entityName: Nobody, contents: [exists]}]}, fails: true}
  - {tool: search_nodes, with: {query: notes}}
  - {tool: open_nodes, with: {names: [Ada, Engine]}}
  - {method: readResource, with: {uri: "memory://knowledge-graph"}}
  - {tool: delete_observations, with: {deletions: [{entityName: Ada, observations: [counts]}]}}
  - {tool: delete_relations, with: {relations: [{from: Ada, to: Engine, relationType: programs}]}}
  - {tool: delete_entities, with: {entityNames: [Engine]}}
  - {tool: read_graph}
thinking: # It counts the thoughts in its memory, so both calls must reach one process.
  - {tool: sequentialthinking, with: {thought: First, thoughtNumber: 1, totalThoughts: 2, nextThoughtNeeded: true}}
  - {tool: sequentialthinking, with: {thought: Or else, thoughtNumber: 2, totalThoughts: 2, nextThoughtNeeded: "false", branchFromThought: 1, branchId: b}}
everything: &everything
  - {method: ping}
  - {method: setLoggingLevel, with: debug}
  - {tool: echo, with: {message: "\"héllo\"\n\\ 𝄞"}}
  - {tool: get-sum, with: {a: 0.1, b: -2e21}}
  - {tool: get-annotated-message, with: {messageType: error, includeImage: true}}
  - {tool: get-structured-content, with: {location: Chicago}}
  - {tool: get-tiny-image}
  - {tool: get-resource-links, with: {count: 2}}
  - {tool: get-resource-reference, with: {resourceType: Text, resourceId: 3}, clock: true}
  - {tool: gzip-file-as-resource, with: {name: hi.gz, data: "data:text/plain,hi", outputType: resourceLink}}
  - {method: readResource, with: {uri: "demo://resource/session/hi.gz"}}
  - {method: readResource, with: {uri: "demo://resource/static/document/features.md"}}
  - {method: readResource, with: {uri: "demo://resource/dynamic/text/7"}, clock: true}
  - {method: readResource, with: {uri: "demo://nothing"}, fails: true}
  - {method: subscribeResource, with: {uri: "demo://resource/dynamic/text/7"}}
  - {method: unsubscribeResource, with: {uri: "demo://resource/dynamic/text/7"}}
  - {method: getPrompt, with: {name: simple-prompt}}
  - {method: getPrompt, with: {name: args-prompt, arguments: {city: Oslo}}}
  - {method: complete, with: {ref: {type: ref/prompt, name: completable-prompt}, argument: {name: department, value: S}}}
  - {tool: trigger-long-running-operation, with: {duration: 0.3, steps: 3}, shows: '"progress":1'}
  - {tool: trigger-sampling-request, with: {prompt: Say hi, maxTokens: 9}, shows: parrot}
  - {tool: trigger-elicitation-request, shows: Zoë}
  - {tool: trigger-url-elicitation, with: {url: "https://shop.example/pay", elicitationId: e1}, shows: declined}
  - {tool: get-roots-list, shows: $DIR/project}
  - {tool: simulate-research-query, with: {topic: tasks}, fails: true} # it needs a task, which this client cannot start
everything-http: *everything
git:
  - {tool: git_status, with: {repo_path: $DIR/repo}}
  - {tool: git_add, with: {repo_path: $DIR/repo, files: [a.txt]}}
  - {tool: git_commit, with: {repo_path: $DIR/repo, message: "Add a\n\nIt was missing."}}
  - {tool: git_create_branch, with: {repo_path: $DIR/repo, branch_name: feature/b, base_branch: null}}
  - {tool: git_checkout, with: {repo_path: $DIR/repo, branch_name: feature/b}}
  - {tool: git_checkout, with: {repo_path: $DIR/repo, branch_name: nowhere}, fails: true}
  - {tool: git_add, with: {repo_path: $DIR/repo, files: [b.txt]}}
  - {tool: git_diff_staged, with: {repo_path: $DIR/repo, context_lines: 1}}
  - {tool: git_diff_unstaged, with: {repo_path: $DIR/repo}}
  - {tool: git_diff, with: {repo_path: $DIR/repo, target: main}}
  - {tool: git_reset, with: {repo_path: $DIR/repo}}
  - {tool: git_log, with: {repo_path: $DIR/repo, max_count: 5}}
  - {tool: git_show, with: {repo_path: $DIR/repo, revision: HEAD}}
  - {tool: git_branch, with: {repo_path: $DIR/repo, branch_type: local}}
time:
  - {tool: get_current_time, with: {timezone: Asia/Tokyo}, clock: true}
  - {tool: get_current_time, with: {timezone: Mars/Olympus}, fails: true}
  - {tool: convert_time, with: {source_timezone: UTC, time: "09:00", target_timezone: Asia/Kathmandu}, clock: true, shows: +5.75h}
sqlite:
  - {tool: create_table, with: {query: "CREATE TABLE pets (name TEXT, legs INTEGER)"}}
  - {tool: write_query, with: {query: "INSERT INTO pets VALUES ('O''Malley', 4), ('Polly', 2)"}}
  - {tool: read_query, with: {query: "SELECT * FROM pets ORDER BY legs"}, shows: Malley}
  - {tool: list_tables}
  - {tool: describe_table, with: {table_name: pets}}
  - {tool: append_insight, with: {insight: Pets have legs}}
  - {method: readResource, with: {uri: "memo://insights"}, shows: Pets have legs}
  - {method: getPrompt, with: {name: mcp-demo, arguments: {topic: pets}}}
