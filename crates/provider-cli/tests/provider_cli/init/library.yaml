openapi: 3.0.3
info:
  title: Library
  version: "1"
servers:
  - url: https://{region}.example.com/v1
    variables:
      region: { default: eu }
security:
  - key: []
paths:
  /shelves/{shelf}/books:
    parameters:
      - { name: shelf, in: path, required: true, schema: { type: string }, example: top }
    get:
      operationId: listBooks
      description: Lists the books on a shelf.
      parameters:
        - { name: tag, in: query, schema: { type: array, items: { type: string } } }
        - { name: X-Language, in: header, required: true, schema: { type: string, enum: [NO, SE] } }
        - { name: X-Tenant, in: header, schema: { type: string } }
      responses:
        200:
          description: Titles
          content:
            application/json:
              schema: { type: array, items: { type: string } }
    post:
      operationId: addBook
      description: Catalogues a book.
      tags: [Rare Books]
      security:
        - certificate: []
        - token: []
      requestBody:
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Book" }
            example: { title: Emma, password: open }
      responses:
        201:
          description: The book
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Book" }
              example: { id: 1, title: Emma }
    delete:
      operationId: clearShelf
      responses:
        204: { description: Cleared }
  /covers:
    post:
      operationId: drawCover
      description: Draws a cover.
      security:
        - queryKey: []
      requestBody:
        content:
          application/x-www-form-urlencoded:
            schema: { type: object, properties: { title: { type: string } } }
      responses:
        200:
          description: A picture
          content:
            image/png: {}
  /count:
    post:
      operationId: countWords
      description: Counts words.
      security: []
      requestBody:
        content:
          application/json:
            schema: { type: array, items: { type: string } }
      responses:
        200:
          description: The count
          content:
            text/plain: {}
components:
  securitySchemes:
    key: { type: apiKey, in: header, name: X-API-Key }
    queryKey: { type: apiKey, in: query, name: key }
    token: { type: http, scheme: bearer }
    certificate: { type: mutualTLS }
  schemas:
    Stored:
      type: object
      properties:
        id: { type: integer, readOnly: true, maximum: 9223372036854775807 }
    Book:
      allOf:
        - $ref: "#/components/schemas/Stored"
        - required: [id, title, password]
          properties:
            title: { type: string, x-column: 3 }
            password: { type: string, writeOnly: true }
            binding: { type: string, enum: [hard, soft], nullable: true }
            price: { type: number, minimum: 0, exclusiveMinimum: true }
            sequel:
              nullable: true
              allOf:
                - $ref: "#/components/schemas/Book"
