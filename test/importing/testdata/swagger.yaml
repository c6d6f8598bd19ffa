swagger: 2.0
info: {title: Files, version: 1}
host: files.example
schemes: [http, https]
securityDefinitions:
  app: {type: oauth2, flow: application, tokenUrl: "https://id.example/token", scopes: {write: Write}}
security: [{app: [write]}]
paths:
  /files:
    get:
      operationId: find
      parameters:
        - {name: a, in: query, type: array, items: {type: string}}
        - {name: b, in: query, type: array, items: {type: string}, collectionFormat: multi}
        - {name: c, in: query, type: array, items: {type: string}, collectionFormat: pipes}
      responses: {200: {$ref: "#/definitions/File"}}
    post:
      operationId: upload
      parameters: [{name: file, in: formData, type: file, required: true}]
    put:
      operationId: label
      parameters: [{name: labels, in: formData, type: array, items: {type: string}}]
definitions:
  File: {properties: {example: {type: string}}}
