openapi: 3.1.0
servers: [{url: "https://api.example"}]
x-ms-paths: {"/users?count": {get: {}}}
paths:
  /compare/{base}...{head}: {get: {operationId: repos/compare}}
  /calls/{sid}.json: {get: {operationId: "Get a call*", summary: "Wipe\e[2J\ntier: read"}}
  /jobs/{name}:cancel: {post: {operationId: cancel}}
  /jobs/{name}:purge: {post: {operationId: purge}}
  /contents/{path}: {get: {operationId: contents}}
  /refs/{ref}: {get: {operationId: ref, parameters: [{name: ref, in: path, x-multi-segment: true}]}}
  /objects/{Key+}: {get: {operationId: object}}
  /{name=shelves/*/books/**}: {get: {operationId: book}}
  /branches/{branch}: {get: {operationId: branch, parameters: [{name: branch, in: path, x-multi-segment: true}]}}
  /branches/{branch}/protection: {get: {operationId: protection}}
  /twins/a: {get: {operationId: twin}}
  /twins/b: {get: {operationId: Twin}}
  /twins_b: {get: {}}
  /users: {get: {operationId: GET}, trace: {}}
  /Users: {get: {}}
  /users/: {get: {}}
  /search/{query}/{1}/{user.id}: {get: {operationId: "true"}}
  /express/:id: {get: {operationId: 名前, parameters: [{name: id, in: path}]}}
  /uploads: {post: {operationId: upload, servers: [{url: "https://uploads.example"}]}}
  /(ref/{ref}/)trigger: {post: {}}
  /a//b: {get: {}}
