openapi: 3.1.0
info:
  title: skillcell
  description: The skills that you may call, each in a sandbox of its own. MCP clients use `/mcp`.
servers: [{url: /}]
security: [{bearer: []}]
tags:
  - {name: Skills, description: "`name@range` in a path picks a version."}
  - {name: Catalogue}
  - {name: Jobs, description: Calls that go on in the background.}
  - {name: Files, description: "Your workspace, which path arguments are relative to."}
  - {name: Probes}

paths:
  /v1/skills:
    get:
      operationId: listSkills
      summary: List the skills that you may call
      tags: [Catalogue]
      responses:
        "200":
          description: The highest version of each.
          content:
            application/json:
              schema:
                type: object
                properties: {skills: {type: array, items: {$ref: "#/components/schemas/Skill"}}}
                required: [skills]
        default: {$ref: "#/components/responses/Failure"}
  /v1/skills/{skill}:
    get:
      operationId: getSkill
      summary: Describe a skill
      tags: [Catalogue]
      parameters: [{name: skill, in: path, required: true, description: "`name[@range]`", schema: {type: string}}]
      responses:
        "200":
          description: The skill.
          content: {application/json: {schema: {$ref: "#/components/schemas/Skill"}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/skills/{skill}/permissions:
    get:
      operationId: getPermissions
      summary: Say what a skill may touch. It takes the scope `audit`
      tags: [Catalogue]
      parameters: [{name: skill, in: path, required: true, description: "`name[@range]`", schema: {type: string}}]
      responses:
        "200":
          description: What its manifest asks for, what of that is not approved, and the flags that were granted besides.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: {type: array, items: {type: string}}
                required: [asks, unapproved, added]
        default: {$ref: "#/components/responses/Failure"}
  /v1/activity:
    get:
      operationId: getActivity
      summary: List your latest calls, or everyone's with the scope `audit`
      tags: [Probes]
      responses:
        "200":
          description: The newest first. `steps` counts the last hour's calls, and takes the scope `metrics` or `audit`.
          content:
            application/json:
              schema:
                type: object
                properties:
                  calls: {type: array, items: {type: object}}
                  denials: {type: array, items: {type: object}}
                  stepSeconds: {type: integer}
                  steps: {type: [array, "null"], items: {type: object}}
                required: [calls, denials, stepSeconds, steps]
        default: {$ref: "#/components/responses/Failure"}
  /metrics:
    get:
      operationId: getMetrics
      summary: Prometheus metrics. It takes the scope `metrics`
      tags: [Probes]
      responses:
        "200": {description: In the text format., content: {text/plain: {schema: {type: string}}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/routes:
    get:
      operationId: listRoutes
      summary: The route table, with each version's health and breaker on this replica
      tags: [Catalogue]
      responses:
        "200":
          description: The versions that the caller may call.
          content:
            application/json:
              schema:
                type: object
                properties:
                  routes: {type: array, items: {type: object}}
                  problem: {type: [string, "null"]}
                required: [routes, problem]
        default: {$ref: "#/components/responses/Failure"}
  /v1/intent:
    post:
      operationId: findSkills
      summary: Find the skills for a request
      tags: [Catalogue]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties:
                text: {type: string, description: "What is wanted, in English or Chinese."}
                action: {type: string, description: "The same in a few words, such as `send_email`."}
                arguments: {type: object, description: Tried on each skill's input schema.}
                limit: {type: integer, minimum: 1, maximum: 100, default: 5}
            example: {text: count the words in a file}
      responses:
        "200":
          description: The best first. If none fits, `match` is null and `skills` is empty.
          content:
            application/json:
              schema:
                type: object
                properties:
                  match: {type: [string, "null"]}
                  confidence: {type: number}
                  skills:
                    type: array
                    items:
                      type: object
                      properties:
                        name: {type: string}
                        version: {type: string}
                        description: {type: string}
                        confidence: {type: number}
                        arguments:
                          type: object
                          properties:
                            valid: {type: boolean}
                            missing: {type: array, items: {type: string}}
                            unknown: {type: array, items: {type: string}}
                            problem: {type: string}
                      required: [name, version, description, confidence]
                  nearest: {type: array, description: "If none fits, those that come closest.", items: {type: object}}
                required: [match, confidence, skills]
        default: {$ref: "#/components/responses/Failure"}
  /v1/slash:
    get:
      operationId: listCommands
      summary: List the project's slash commands that you may run
      tags: [Catalogue]
      responses:
        "200":
          description: Any skill's name is a command too.
          content:
            application/json:
              schema:
                type: object
                properties:
                  commands:
                    type: array
                    items:
                      type: object
                      properties: {name: {type: string}, skill: {type: string}, description: {type: string}}
                      required: [name, skill, description]
                required: [commands]
        default: {$ref: "#/components/responses/Failure"}
    post:
      operationId: runCommand
      summary: Run a slash command
      tags: [Skills]
      parameters: [{$ref: "#/components/parameters/IdempotencyKey"}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties:
                command: {type: string}
                stdin: {type: string, description: What `$stdin` stands for.}
                clipboard: {type: string, description: What `$clipboard` stands for.}
              required: [command]
              additionalProperties: false
            example: {command: /sample}
      responses:
        "200":
          description: The reply, or with `Accept` the result as Markdown.
          content:
            application/json:
              schema:
                type: object
                properties: {result: {}, meta: {$ref: "#/components/schemas/Meta"}}
                required: [result, meta]
            text/markdown: {schema: {type: string}}
        default: {$ref: "#/components/responses/Failure"}

  /v1/jobs:
    post:
      operationId: startJob
      summary: Start a job
      tags: [Jobs]
      parameters: [{$ref: "#/components/parameters/IdempotencyKey"}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties: {skill: {type: string, description: "`name[@range]`"}, input: {type: object}}
              required: [skill]
              additionalProperties: false
      responses:
        "202": {$ref: "#/components/responses/Job"}
        default: {$ref: "#/components/responses/Failure"}
    get:
      operationId: listJobs
      summary: List your jobs
      tags: [Jobs]
      responses:
        "200":
          description: The newest first, without their replies.
          content:
            application/json:
              schema:
                type: object
                properties: {jobs: {type: array, items: {$ref: "#/components/schemas/Job"}}}
                required: [jobs]
        default: {$ref: "#/components/responses/Failure"}
  /v1/jobs/{id}:
    get:
      operationId: getJob
      summary: Poll a job
      tags: [Jobs]
      parameters:
        - {$ref: "#/components/parameters/JobId"}
        - {name: wait, in: query, description: "Seconds to wait for it to finish, up to 60.", schema: {type: integer}}
      responses:
        "200": {$ref: "#/components/responses/Job"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/jobs/{id}/cancel:
    post:
      operationId: cancelJob
      summary: Cancel a job
      tags: [Jobs]
      parameters: [{$ref: "#/components/parameters/JobId"}]
      responses:
        "200": {$ref: "#/components/responses/Job"}
        default: {$ref: "#/components/responses/Failure"}

  /v1/files:
    get:
      operationId: listFiles
      summary: List your files
      tags: [Files]
      parameters: [{name: folder, in: query, description: Only those below it., schema: {type: string}}]
      responses:
        "200":
          description: The regular files, at any depth.
          content:
            application/json:
              schema:
                type: object
                properties: {files: {type: array, items: {$ref: "#/components/schemas/File"}}, truncated: {type: boolean}}
                required: [files, truncated]
        default: {$ref: "#/components/responses/Failure"}
  /v1/files/{path}:
    parameters: [{name: path, in: path, required: true, description: Relative to your workspace., schema: {type: string}}]
    put:
      operationId: uploadFile
      summary: Upload a file
      tags: [Files]
      requestBody: {required: true, content: {application/octet-stream: {schema: {type: string, format: binary}}}}
      responses:
        "200": {description: It replaced another., content: {application/json: {schema: {$ref: "#/components/schemas/File"}}}}
        "201": {description: It is new., content: {application/json: {schema: {$ref: "#/components/schemas/File"}}}}
        default: {$ref: "#/components/responses/Failure"}
    get:
      operationId: downloadFile
      summary: Download a file
      tags: [Files]
      responses:
        "200": {description: Its bytes., content: {application/octet-stream: {schema: {type: string, format: binary}}}}
        default: {$ref: "#/components/responses/Failure"}
    delete:
      operationId: deleteFile
      summary: Delete a file or a folder
      tags: [Files]
      responses:
        "204": {description: It is gone.}
        default: {$ref: "#/components/responses/Failure"}

  /healthz:
    get:
      operationId: getHealth
      summary: Whether the gateway is alive
      tags: [Probes]
      security: []
      responses: {"200": {description: It is.}}
  /readyz:
    get:
      operationId: getReadiness
      summary: Whether the gateway takes calls
      tags: [Probes]
      security: []
      responses: {"200": {description: It does.}, "503": {$ref: "#/components/responses/Failure"}}

components:
  securitySchemes:
    bearer: {type: http, scheme: bearer}
  parameters:
    IdempotencyKey:
      name: Idempotency-Key
      in: header
      description: A repeat with the same key and input gets the first call's reply.
      schema: {type: string, minLength: 1, maxLength: 255}
    Prefer:
      name: Prefer
      in: header
      description: Starts a job instead of waiting.
      schema: {type: string, enum: [respond-async]}
    JobId: {name: id, in: path, required: true, schema: {type: string}}
  responses:
    Job:
      description: The job.
      content: {application/json: {schema: {$ref: "#/components/schemas/Job"}}}
    Failure:
      description: An error. The status follows from its code.
      headers:
        Retry-After: {description: Seconds until another try is worthwhile., schema: {type: integer}}
      content:
        application/json:
          schema:
            type: object
            properties: {error: {$ref: "#/components/schemas/Error"}, meta: {$ref: "#/components/schemas/Meta"}}
            required: [error]
  schemas:
    Error:
      type: object
      properties:
        code: {type: string, examples: [INVALID_INPUT]}
        message: {type: string}
        retryable: {type: boolean}
        hint: {type: string}
        details: {}
      required: [code, message, retryable]
    Meta:
      type: object
      properties:
        skill: {type: string}
        version: {type: [string, "null"]}
        callId: {type: string}
        traceId: {type: string}
        durationMs: {type: number}
        isolation: {type: string, enum: [namespaces, landlock]}
        deprecated: {type: string}
        violations:
          type: array
          items:
            type: object
            properties: {kind: {type: string, enum: [read, write, exec, network]}, target: {type: string}}
            required: [kind, target]
        changed:
          type: object
          description: The files that changed while a script ran.
          properties:
            created: {type: array, items: {type: string}}
            modified: {type: array, items: {type: string}}
            deleted: {type: array, items: {type: string}}
            discarded: {type: array, items: {type: string}}
            more: {type: integer}
      required: [skill, version, callId, durationMs, isolation, violations]
    Skill:
      type: object
      properties:
        name: {type: string}
        version: {type: string}
        description: {type: string}
        inputSchema: {type: object}
        outputSchema: {type: object}
      required: [name, version, inputSchema]
    Job:
      type: object
      properties:
        id: {type: string}
        skill: {type: string}
        status: {type: string, enum: [running, succeeded, failed, cancelled]}
        createdAt: {type: string, format: date-time}
        updatedAt: {type: string, format: date-time}
        progress:
          type: object
          properties: {progress: {type: number}, total: {type: number}, message: {type: string}}
          required: [progress]
        reply:
          type: object
          properties: {result: {}, error: {$ref: "#/components/schemas/Error"}, meta: {$ref: "#/components/schemas/Meta"}}
          required: [meta]
      required: [id, skill, status, createdAt, updatedAt]
    File:
      type: object
      properties: {path: {type: string}, size: {type: integer}, modified: {type: string, format: date-time}}
      required: [path, size]
