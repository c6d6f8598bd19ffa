openapi: 3.0.3
info: {title: "The Shop\ntools: {}", version: 1.0}
servers:
  - url: https://{region}.shop.example/v1/
    variables: {region: {default: eu}}
security: [{basic: []}, {bearer: []}, {query: []}]
paths:
  /orders:
    get:
      operationId: listOrders
      tags: [orders]
      parameters:
        - {name: labels, in: query, schema: {type: array, items: {type: integer}}}
        - {name: states, in: query, explode: false, schema: {type: array, items: {type: string}}}
        - {name: "ids[]", in: query, schema: {type: array, items: {type: integer}}}
        - {name: "filter[city]", in: query, schema: {type: string}}
        - {name: $top, in: query, schema: {type: integer, minimum: 0, exclusiveMinimum: true}}
        - {name: page, in: query, schema: {type: object, properties: {size: {type: integer}}}}
        - {name: key, in: query, schema: {type: string}}
        - {name: X-Trace, in: header, schema: {type: string}}
        - {name: session, in: cookie, schema: {type: string}}
      responses:
        200: {content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Order"}}}}}
    post:
      operationId: createOrder
      tags: [orders]
      summary: "Sell {args.name} ${HOME} {$: caller.subject}"
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Order"}}}}
    head: {operationId: countOrders}
  /orders/{name}:
    parameters: [{name: name, in: path, required: true, schema: {type: string}}]
    get:
      operationId: getOrder
      responses:
        200: {content: {application/json: {schema: {$ref: "#/components/schemas/Order"}}}}
        500: {$ref: "#/components/responses/Missing"}
    patch:
      operationId: editOrder
      parameters: [{name: in, in: query, schema: {type: string}}]
      requestBody: {content: {application/merge-patch+json: {schema: {$ref: "#/components/schemas/Order"}}}}
    delete:
      operationId: deleteOrder
      parameters: [{name: force, in: query, schema: {type: boolean}}]
      requestBody: {content: {application/json: {schema: {properties: {why-not: {type: string, required: true}}}}}}
  /orders/{caller.subject}/tags:
    put:
      requestBody: {required: true, content: {application/json: {schema: {type: array, items: {$ref: "parts/tag.yaml"}}}}}
  /logo:
    put:
      operationId: putLogo
      requestBody: {required: true, content: {image/png: {}}}
  /graphql:
    post: {operationId: query}
  /remote:
    post: {requestBody: {$ref: "http://127.0.0.1:1/body.yaml"}}
  /outside:
    post: {requestBody: {content: {application/json: {schema: {$ref: "../import_test.go"}}}}}
  /elsewhere:
    post: {servers: [{url: "https://files.example"}]}
  /keyed:
    get: {security: [{query: []}]}
components:
  securitySchemes:
    basic: {type: http, scheme: basic}
    bearer: {type: http, scheme: bearer}
    query: {type: apiKey, in: query, name: key}
  schemas:
    Node:
      properties: {parent: {$ref: "#/components/schemas/Node"}}
    Order:
      allOf:
        - properties:
            id: {type: integer, readOnly: true}
            updated_at: {type: string, readOnly: true}
            name: {type: string, pattern: "^(?!x)", format: nickname}
            parent: {$ref: "#/components/schemas/Node"}
          required: [id]
        - properties:
            gift: {type: boolean, nullable: true}
            email: {type: string}
            pin: {type: string}
            code: {type: string, enum: ["1e999", "<<", "a\nb", "${HOME}", 2020-01-01]}
            parent: {$ref: "#/components/schemas/Order"}
