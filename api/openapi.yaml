openapi: 3.0.3
info:
  title: breakerd
  version: "1"
  description: |
    A circuit breaker that a whole fleet shares.

    Errors are RFC 9457 problem documents, and a 4xx changes nothing. Requests are strict: an unknown field or query
    parameter is an error. Replies may gain fields. Durations in a policy or an override are strings such as "30s";
    fields that end in _ms are milliseconds.

    When the server has tokens, each route needs the role in its x-role or a higher one: viewer, client, operator.
    A token may be limited to some names. A route's x-scope says what that does: `name`, 403 for a name in the path that is
    outside it; `body`, the same for a name or a pattern in the body; `item`, 404 for an item outside it; `filter`, the reply
    leaves out what is outside it; `none`, 403 for any token that is limited.

    A reply that is one breaker has an ETag, which changes when an operator changes the breaker or an override expires, and
    never with traffic. Send it as If-Match with a change, and 412 says who has done what since.
servers:
  - url: /
security:
  - bearer: []
paths:
  /v1/status:
    get:
      operationId: getStatus
      summary: Describe this replica and the caller's role
      x-role: viewer
      x-scope: filter
      responses:
        "200":
          description: The replica.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Status"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/breakers:
    get:
      operationId: listBreakers
      summary: List breakers, without their members and timeline
      x-role: viewer
      x-scope: filter
      parameters:
        - $ref: "#/components/parameters/Match"
        - {name: q, in: query, description: 'Only names that hold this text anywhere, in any letter case. A * in it is any text.', schema: {type: string}, example: pay}
        - {name: state, in: query, schema: {$ref: "#/components/schemas/State"}}
        - {name: forced, in: query, description: Only breakers with or without an override, schema: {type: boolean}}
        - {name: edited, in: query, description: Only breakers with or without live edits, schema: {type: boolean}}
        - {name: health, in: query, schema: {$ref: "#/components/schemas/Health"}}
        - name: order
          in: query
          description: By name; or by health, with totals and a headline. worst reads every breaker that matches.
          schema: {type: string, enum: [name, worst], default: name}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 5000, default: 1000}}
        - {name: after, in: query, description: The previous page's next, schema: {type: string}}
        - {name: offset, in: query, description: 'With order=worst, how many breakers to skip.', schema: {type: integer, minimum: 0}}
      responses:
        "200":
          description: One page.
          content:
            application/json:
              schema:
                type: object
                required: [breakers]
                properties:
                  breakers: {type: array, items: {$ref: "#/components/schemas/Breaker"}}
                  next: {type: string, description: Absent on the last page.}
                  unread:
                    type: integer
                    description: |
                      The breakers that are in no row or total, because their shard of a Cluster does not answer. Also, with order=worst a request
                      reads at most 10,000, and ranks the others as they were within the last 30 s. Those that it has yet to read are counted here; ask again.
                  next_offset: {type: integer, description: 'With order=worst, the offset of the next page. Absent on the last.'}
                  totals:
                    type: object
                    description: Counts of open, half_open, closed, forced, down, degraded, ok and unknown breakers. Forced ones also count under their state.
                    additionalProperties: {type: integer}
                  name_totals:
                    type: object
                    description: The same counts for all that fit match and q, whatever state, forced and health ask for.
                    additionalProperties: {type: integer}
                  headline:
                    type: object
                    description: Sums up the breakers of name_totals.
                    required: [health, text]
                    properties:
                      health: {$ref: "#/components/schemas/Health"}
                      text: {type: string, description: For people. Its wording may change.}
              example: {breakers: []}
        default: {$ref: "#/components/responses/Problem"}
  /v1/breakers/{name}:
    parameters: [$ref: "#/components/parameters/Name"]
    get:
      operationId: getBreaker
      summary: Read a breaker, without taking a probe slot
      x-role: viewer
      x-scope: name
      responses: &breaker
        "200": {$ref: "#/components/responses/Breaker"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: deleteBreaker
      summary: Forget a breaker with its history and live edits, and return it as it was (409 while it has an override of its own)
      x-role: operator
      x-scope: name
      description: Honours If-Match.
      requestBody: {$ref: "#/components/requestBodies/Attribution"}
      responses: *breaker
  /v1/breakers/{name}/permits:
    parameters: [$ref: "#/components/parameters/Name"]
    post:
      operationId: askPermit
      summary: Ask whether one call may go ahead, creating the breaker if needed
      x-role: client
      x-scope: name
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                instance: {$ref: "#/components/schemas/Instance"}
                policy: {$ref: "#/components/schemas/PolicyInput"}
                priority: {type: string, description: 'critical, normal or background. When permits are scarce a higher one is served first. It is normal if left out.'}
                cost: {type: integer, format: int64, minimum: 1, maximum: 1000000000, description: 'The permits that the call takes of a rate_limit; 1 if left out. One that the limit can never grant is a 400.'}
                lease:
                  description: For a caller that counts its own calls. A probe is leased under this id, nothing is counted, and the reply has a view.
                  allOf: [$ref: "#/components/schemas/ID"]
            example: {instance: web-1, policy: {failure_percent: 30}}
      responses:
        "200":
          description: The decision. A refusal is also a 200.
          content:
            application/json:
              schema:
                type: object
                required: [allowed, permit, probe, reason, retry_after_ms]
                properties:
                  allowed: {type: boolean}
                  permit: {type: string, description: Send it back with the outcome. Empty if the call is refused.}
                  probe: {type: boolean}
                  reason:
                    type: string
                    enum: ["", open, forced_open, half_open, ramp, rate_limit]
                    description: Why the call is refused or, in shadow mode, would have been.
                  retry_after_ms: {type: integer, format: int64}
                  view: {$ref: "#/components/schemas/View"}
              example: {allowed: false, permit: "", probe: false, reason: open, retry_after_ms: 27410}
        default: {$ref: "#/components/responses/Problem"}
  /v1/breakers/{name}/outcomes:
    parameters: [$ref: "#/components/parameters/Name"]
    post:
      operationId: reportOutcome
      summary: Report one call, creating the breaker if needed
      description: Resent with its permit, an outcome counts once. Without a permit it counts every time, and cannot settle a probe.
      x-role: client
      x-scope: name
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [outcome]
              properties:
                outcome: {type: string, enum: [success, failure, ignored]}
                instance: {$ref: "#/components/schemas/Instance"}
                permit: {type: string}
                duration_ms: {type: number, format: double, minimum: 0}
                retry_after_ms: {type: number, format: double, minimum: 0, description: 'With a failure, a floor on the next cooldown.'}
                kind: {type: string, description: 'With a failure, a label such as timeout: 1 to 40 letters, digits or . _ -. Anything else counts as other.'}
            example: {outcome: failure, instance: web-1, permit: KX4T7QZ2MB5A1.R6WD3HNC2YFE, duration_ms: 212.5}
      responses: *breaker
  /v1/breakers/{name}/override:
    parameters: [$ref: "#/components/parameters/Name", $ref: "#/components/parameters/Create"]
    put:
      operationId: forceBreaker
      summary: Force a breaker open or closed, or renew the override
      x-role: operator
      x-scope: name
      description: Honours If-Match.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [state, reason]
              properties:
                state: {type: string, enum: [open, closed]}
                reason: {type: string, maxLength: 1000}
                duration: {type: string, default: 1h, description: 'Up to 365d, or "forever".'}
                actor: {type: string, maxLength: 200, description: Defaults to the token's name.}
            example: {state: open, reason: maintenance, duration: 30m, actor: oncall}
      responses: *breaker
    delete:
      operationId: releaseBreaker
      summary: End the breaker's own override, if there is one (409 if it is under a standing one)
      x-role: operator
      x-scope: name
      description: Honours If-Match.
      requestBody: {$ref: "#/components/requestBodies/Attribution"}
      responses: *breaker
  /v1/breakers/{name}/reset:
    parameters: [$ref: "#/components/parameters/Name", $ref: "#/components/parameters/Create"]
    post:
      operationId: resetBreaker
      summary: Close and empty a breaker (409 during an override)
      x-role: operator
      x-scope: name
      description: Honours If-Match.
      requestBody: {$ref: "#/components/requestBodies/Attribution"}
      responses: *breaker
  /v1/breakers/{name}/policy:
    parameters:
      - $ref: "#/components/parameters/Name"
      - $ref: "#/components/parameters/Create"
      - {name: actor, in: query, description: For the history, schema: {type: string}}
      - {name: reason, in: query, description: For the history, schema: {type: string}}
    put:
      operationId: replacePolicy
      summary: Replace the live edits
      x-role: operator
      x-scope: name
      description: Honours If-Match.
      requestBody: {$ref: "#/components/requestBodies/PolicyEdit"}
      responses: *breaker
    patch:
      operationId: patchPolicy
      summary: Merge into the live edits; null clears a field
      x-role: operator
      x-scope: name
      description: Honours If-Match.
      requestBody: {$ref: "#/components/requestBodies/PolicyEdit"}
      responses: *breaker
    delete:
      operationId: clearPolicy
      summary: Clear the live edits
      x-role: operator
      x-scope: name
      description: Honours If-Match.
      responses: *breaker
  /v1/breakers/{name}/events:
    parameters: [$ref: "#/components/parameters/Name"]
    get:
      operationId: getEvents
      summary: Read the latest 100 events, newest first
      x-role: viewer
      x-scope: name
      responses:
        "200":
          description: The history.
          content:
            application/json:
              schema:
                type: object
                required: [events]
                properties:
                  events: {type: array, items: {$ref: "#/components/schemas/Event"}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/overrides:
    get:
      operationId: listStandingOverrides
      summary: List the standing overrides that are active or upcoming, by their start
      x-role: viewer
      x-scope: filter
      parameters: [{name: all, in: query, description: Also those that are lately over, schema: {type: boolean}}]
      responses:
        "200":
          description: The overrides.
          content:
            application/json:
              schema:
                type: object
                required: [now, overrides]
                properties:
                  now: {$ref: "#/components/schemas/Time"}
                  overrides: {type: array, items: {$ref: "#/components/schemas/StandingOverride"}}
        default: {$ref: "#/components/responses/Problem"}
    post:
      operationId: addStandingOverride
      summary: Force every breaker whose name fits a pattern, now or later, with names that have yet to appear
      description: A repeat, with the same pattern, state, start, actor and reason, replaces the earlier one.
      x-role: operator
      x-scope: body
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [match, state, reason]
              properties:
                match: {type: string, description: A name in which * is any text.}
                state: {$ref: "#/components/schemas/Forcing"}
                reason: {type: string, maxLength: 1000}
                actor: {type: string, maxLength: 200, description: Defaults to the token's name.}
                starts_at: {type: string, default: now, description: 'Up to a year ahead, with a zone: RFC 3339, "2027-01-31 02:00 Europe/Berlin", "tomorrow 2am UTC" or "in 2h".'}
                duration: {type: string, default: 1h, description: 'From the start. Up to 365d, or "forever".'}
            example: {match: "webhooks:*", state: open, reason: maintenance, starts_at: in 2h, duration: 30m}
      responses: &standing
        "200":
          description: The override. When it has just been set, starts_at is in the zone that it was given in.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/StandingOverride"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/overrides/{id}:
    delete:
      operationId: endStandingOverride
      summary: End a standing override, or cancel one that has yet to start
      x-role: operator
      x-scope: item
      parameters: [{name: id, in: path, required: true, schema: {type: string}}]
      requestBody: {$ref: "#/components/requestBodies/Attribution"}
      responses: *standing
  /v1/export:
    get:
      operationId: export
      summary: Read every override and live edit, as a backup
      x-role: viewer
      x-scope: filter
      responses:
        "200":
          description: The backup.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Backup"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/import:
    post:
      operationId: importBackup
      summary: Restore a backup, or a part of a large one, once all of it has been checked
      x-role: operator
      x-scope: body
      parameters:
        - {name: dry_run, in: query, description: Change nothing, schema: {type: boolean}}
        - {name: on_conflict, in: query, description: 'If the store has something else in the place of an item: refuse (409, and the default), keep or replace.', schema: {type: string}}
        - {name: actor, in: query, description: Who imports, schema: {type: string}}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Backup"}
      responses:
        "200":
          description: What became of each item, or would.
          content:
            application/json:
              schema:
                type: object
                required: [dry_run, items]
                properties:
                  dry_run: {type: boolean}
                  items:
                    type: array
                    items:
                      type: object
                      required: [kind, name, action]
                      properties:
                        kind: {type: string, description: 'override, standing_override or live_edit.'}
                        name: {type: string, description: A breaker's name or a pattern.}
                        action: {type: string, description: 'restored, replaced, unchanged, expired, or conflict if the store keeps its own.'}
                        in_store: {type: string, description: 'What the item replaces, or is in conflict with.'}
        default: {$ref: "#/components/responses/Problem"}
  /v1/file-policies:
    get:
      operationId: getFilePolicies
      summary: Read the config file's policies that are in force, and who published them
      x-role: viewer
      x-scope: filter
      responses: &policies
        "200":
          description: The policies.
          content:
            application/json:
              schema:
                type: object
                required: [policies, differs, abandoned]
                properties:
                  policies: {type: object, additionalProperties: {$ref: "#/components/schemas/Policy"}}
                  published_at: {$ref: "#/components/schemas/Time"}
                  published_by: {type: string}
                  differs: {type: boolean, description: This replica's file has other policies.}
                  abandoned: {type: boolean, description: No running replica's file has these.}
                  warning: {type: string}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: removeFilePolicies
      summary: Remove those policies (409 while a running replica has a config file)
      x-role: operator
      x-scope: none
      responses: *policies
  /v1/incidents:
    get:
      operationId: listIncidents
      summary: List the last 30 days' incidents, newest first
      x-role: viewer
      x-scope: filter
      parameters:
        - $ref: "#/components/parameters/Match"
        - {name: q, in: query, description: As for breakers., schema: {type: string}}
        - {name: ongoing, in: query, description: 'Only those in progress, or only those that have ended.', schema: {type: boolean}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
        - {name: after, in: query, description: The previous page's next, schema: {type: string}}
      responses:
        "200":
          description: One page.
          content:
            application/json:
              schema:
                type: object
                required: [incidents]
                properties:
                  incidents: {type: array, items: {$ref: "#/components/schemas/Incident"}}
                  next: {type: string, description: Absent on the last page.}
              example: {incidents: []}
        default: {$ref: "#/components/responses/Problem"}
  /v1/incidents/{id}:
    get:
      operationId: getIncident
      summary: Read one incident
      x-role: viewer
      x-scope: item
      parameters: [{name: id, in: path, required: true, schema: {type: string}}]
      responses:
        "200":
          description: The incident.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Incident"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/reports:
    post:
      operationId: sendReport
      summary: Report a client's outcomes for many breakers, and ask for permits
      description: Send one report at a time. After a 5xx or no reply, send the same one again, to any replica; it counts once.
      x-role: client
      x-scope: filter
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [client, sequence, breakers]
              properties:
                instance: {$ref: "#/components/schemas/Instance"}
                client: {$ref: "#/components/schemas/ID"}
                sequence: {type: integer, format: int64, minimum: 1, description: Rises with each new report of this client.}
                at_ms: {type: integer, format: int64, description: 'The time of the oldest outcome on the clock of now_ms. Over 5 s ago, the outcomes are dropped.'}
                stream: {type: integer, format: int64, description: The number of the stream that the client holds open.}
                leaving: {type: boolean, description: This is the client's last report.}
                breakers: {type: array, maxItems: 1000, items: {$ref: "#/components/schemas/Entry"}}
            example:
              instance: web-1
              client: T3KQ7ZB2XW5M
              sequence: 42
              breakers: [{name: stripe, generation: KX4T7QZ2MB5A1, started: 30, successes: 27, failures: 2, failure_run: 1}]
      responses:
        "200":
          description: The receipt.
          content:
            application/json:
              schema:
                type: object
                required: [now_ms, pace_ms]
                properties:
                  now_ms: {type: integer, format: int64, description: The store's time.}
                  protocol: {$ref: "#/components/schemas/Protocol"}
                  pace_ms: {type: integer, format: int64, description: Leave this long between reports.}
                  late: {type: boolean, description: The outcomes were dropped.}
                  views:
                    type: array
                    description: The breakers whose version or generation differs from the entry's.
                    items: {$ref: "#/components/schemas/View"}
                  grants: {type: array, description: One for each breaker that is limited., items: {$ref: "#/components/schemas/Grant"}}
                  rejected:
                    type: array
                    description: Entries that were not counted. Run these breakers on their local circuits.
                    items:
                      type: object
                      required: [name, detail]
                      properties: {name: {type: string}, detail: {type: string}}
              example: {now_ms: 1798230000000, pace_ms: 100}
        default: {$ref: "#/components/responses/Problem"}
  /v1/watch:
    get:
      operationId: watch
      summary: Stream changes as server-sent events
      description: |
        `snapshot` (a Snapshot) comes first and may come again. `view` (a View) carries one change.
        `heartbeat` (a Heartbeat) comes every second while the store is alive. Skip events of any other kind.
      x-role: viewer
      x-scope: filter
      parameters:
        - $ref: "#/components/parameters/Match"
        - name: Breakerd-Stream
          in: header
          description: A client's id, a dot, and the number of this stream. When the stream ends, the client counts as having left.
          schema: {type: string, example: T3KQ7ZB2XW5M.1}
      responses:
        "200":
          description: The stream.
          content:
            text/event-stream:
              schema: {type: string}
              example: |
                event: snapshot
                data: {"now_ms":1798230000000,"views":[]}

                event: view
                data: {"name":"stripe","version":1798230000412,"generation":"KX4T7QZ2MB5A2","state":"open","left_ms":27410}

                event: heartbeat
                data: {"now_ms":1798230001000}
        default: {$ref: "#/components/responses/Problem"}
  /v1/notify/{receiver}/test:
    post:
      operationId: testReceiver
      summary: Send a sample to one receiver of the notify list; 424 says why it was not taken
      x-role: operator
      x-scope: none
      parameters: [{name: receiver, in: path, required: true, schema: {type: string}}]
      responses:
        "200":
          description: The receiver took it.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Receiver"}
              example: {name: on-call, format: pagerduty, pending: 0}
        default: {$ref: "#/components/responses/Problem"}
  /-/reload:
    post:
      operationId: reload
      summary: Read the config file again; a bad one gives 400 and the old config stays
      x-role: operator
      x-scope: none
      responses: &text
        "200":
          description: Plain text.
          content:
            text/plain:
              schema: {type: string}
        default: {$ref: "#/components/responses/Problem"}
  /metrics:
    get: {operationId: metrics, summary: Prometheus metrics, x-role: viewer, x-scope: filter, responses: *text}
  /-/healthy:
    get: {operationId: healthy, summary: The process is up, security: [], responses: *text}
    head: {operationId: healthyHead, summary: The same without a body, security: [], responses: &bare {"200": {description: Yes.}, default: {description: No.}}}
  /-/ready:
    get: {operationId: ready, summary: The store answers (otherwise 503), security: [], responses: *text}
    head: {operationId: readyHead, summary: The same without a body, security: [], responses: *bare}
  /openapi.yaml:
    get:
      operationId: openapi
      summary: This document
      security: []
      responses: &file
        "200": {description: A file.}
        default: {description: An error.}
  /:
    get: {operationId: dashboard, summary: The dashboard, security: [], responses: *file}
  /assets/{file}:
    get:
      operationId: asset
      summary: A file of the dashboard
      security: []
      parameters: [{name: file, in: path, required: true, schema: {type: string}}]
      responses: *file
components:
  securitySchemes:
    bearer: {type: http, scheme: bearer}
  parameters:
    Name:
      name: name
      in: path
      required: true
      schema: {$ref: "#/components/schemas/Name"}
    Create:
      name: create
      in: query
      description: Create the breaker if it does not exist, rather than answer 404.
      schema: {type: boolean}
    Match:
      name: match
      in: query
      description: Only names that fit one of these patterns, in which * is any text.
      schema: {type: array, maxItems: 100, items: {type: string}}
      example: ["stripe:*"]
  requestBodies:
    Attribution:
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            properties: {actor: {type: string}, reason: {type: string}}
          example: {actor: oncall, reason: fixed upstream}
    PolicyEdit:
      required: true
      content:
        application/json:
          schema: {$ref: "#/components/schemas/PolicyInput"}
  responses:
    Breaker:
      description: The breaker.
      headers:
        ETag: {description: For If-Match. Absent from replies to outcomes., schema: {type: string}}
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Breaker"}
    Problem:
      description: |
        400 bad input; 401 no known token; 403 the wrong role or scope, a foreign Host or a cross-site write; 404 an unknown name or route;
        405 the wrong method; 408 a slow body; 409 something is in the way; 412 If-Match failed; 413 a large body; 429 a limit;
        503 the replica is busy, or the store takes no writes, or it did not answer, so that a write may or may not have been made;
        507 the change is in force, but the embedded store has yet to get it onto its disk.
      content:
        application/problem+json:
          schema:
            type: object
            required: [title, status, detail]
            properties:
              title: {type: string}
              status: {type: integer}
              detail: {type: string}
              near_matches: {type: array, items: {type: string}}
              deleted: {$ref: "#/components/schemas/Event"}
              changed: {$ref: "#/components/schemas/Event"}
          example: {title: Not Found, status: 404, detail: 'no breaker named "strpie" in namespace default; did you mean stripe?', near_matches: [stripe]}
  schemas:
    Name: {type: string, pattern: "^[A-Za-z0-9][A-Za-z0-9._:-]{0,199}$", example: "stripe:charge"}
    ID: {type: string, pattern: "^[A-Za-z0-9-]{8,40}$", description: Random.}
    Instance: {type: string, maxLength: 200, description: A stable name for the caller. Callers that give none are one member together.}
    Protocol: {type: integer, description: Always 2.}
    State: {type: string, enum: [closed, open, half_open]}
    Forcing: {type: string, pattern: '^(open|closed)$', description: open or closed.}
    Health: {type: string, enum: [ok, degraded, down, unknown], description: 'Whether calls are being lost. down means that next to nothing succeeds, and unknown that there are no fresh counts.'}
    Reason:
      type: string
      description: 'Why a call is refused: open, forced_open, half_open, ramp, rate_limit, local_open or bulkhead. More may be added.'
    Refusals:
      type: object
      description: Refused calls by Reason. In a report, one that is not known is skipped.
      additionalProperties: {type: integer, format: int64}
      example: {rate_limit: 12}
    Priority: {type: string, enum: [critical, normal, background]}
    Trouble:
      type: string
      description: |
        Why health is not ok: forced_open, open, throttled, instances_cut_off, hanging, ramp, forced_closed,
        awaiting_min_calls, awaiting_quorum, refusing or failing; and while it is unknown, few_calls or not_counting. More may be added.
    Kinds:
      type: object
      description: Failures by kind. A kind that is malformed, or past the first 16, counts as other. A failure that has none is left out.
      additionalProperties: {type: integer, format: int64}
      example: {timeout: 31, http_503: 4}
    Shadowed:
      type: object
      description: The calls that only shadow mode let through, and how they ended. They are also counted as refused, and then as stale.
      properties:
        refused: {type: integer, format: int64}
        successes: {type: integer, format: int64}
        failures: {type: integer, format: int64}
    Time: {type: string, format: date-time}
    Count: {type: integer, minimum: 0, maximum: 1000000000}
    Status:
      type: object
      required: [version, namespace, store, store_up, role]
      properties:
        version: {type: string}
        namespace: {type: string}
        store: {type: string}
        store_up: {type: boolean}
        store_read_only: {type: boolean, description: The store answers reads and refuses writes.}
        store_wiped_at: {type: string, format: date-time, description: Present for a day after the store was found to have lost its data.}
        notify: {type: array, items: {$ref: "#/components/schemas/Receiver"}}
        role: {type: string, enum: [viewer, client, operator], x-enum-varnames: [RoleViewer, RoleClient, RoleOperator]}
        token: {type: string, description: The name of the caller's token.}
        match: {type: array, items: {type: string}, description: The patterns that it is limited to.}
        protocol: {$ref: "#/components/schemas/Protocol"}
        stored_format: {type: integer}
        policy_warning: {type: string, description: 'Present while the file policies in force are not this replica''s, or no replica''s.'}
      example: {version: v1.0.0, namespace: default, store: "redis://127.0.0.1:6379", store_up: true, role: operator}
    StandingOverride:
      type: object
      description: at, actor, token and reason say who set it.
      required: [id, match, state, status, summary, starts_at, expires_at, actor, reason]
      properties:
        id: {type: string}
        match: {type: string}
        state: {$ref: "#/components/schemas/Forcing"}
        status: {type: string, description: 'upcoming, active, expired, or ended by an operator.'}
        summary: {type: string, description: For people. Its wording may change.}
        starts_at: {$ref: "#/components/schemas/Time"}
        expires_at: {type: string, format: date-time, nullable: true, description: Null for one that lasts for ever.}
        at: {$ref: "#/components/schemas/Time"}
        actor: {type: string}
        token: {type: string}
        reason: {type: string}
        imported_by: {type: string, description: 'Who imported it, if it came from a backup. actor and token are then the file''s word.'}
        beaten_by:
          type: array
          items: {type: string}
          description: On /v1/overrides, the ids of the standing overrides that force some of its names the other way, for some of its time, and win.
        ended:
          type: object
          properties:
            at: {$ref: "#/components/schemas/Time"}
            actor: {type: string}
            token: {type: string}
            reason: {type: string}
        unchanged: {type: boolean, description: In the reply to a request to end one that was already over.}
    Backup:
      type: object
      description: Each at, actor, token and reason says who first made the change.
      required: [breakerd_export, standing_overrides, breakers]
      properties:
        breakerd_export: {type: integer, description: 'The format, which is 1.'}
        namespace: {type: string}
        exported_at: {$ref: "#/components/schemas/Time"}
        standing_overrides:
          type: array
          items:
            type: object
            required: [id, match, state, starts_at]
            properties:
              id: {type: string}
              match: {type: string}
              starts_at: {$ref: "#/components/schemas/Time"}
              state: {$ref: "#/components/schemas/Forcing"}
              expires_at: {$ref: "#/components/schemas/Time"}
              forever: {type: boolean, description: In place of expires_at.}
              at: {$ref: "#/components/schemas/Time"}
              actor: {type: string}
              token: {type: string}
              reason: {type: string}
        breakers:
          type: array
          items:
            type: object
            required: [name]
            properties:
              name: {$ref: "#/components/schemas/Name"}
              override:
                type: object
                required: [state]
                properties:
                  state: {$ref: "#/components/schemas/Forcing"}
                  expires_at: {$ref: "#/components/schemas/Time"}
                  forever: {type: boolean, description: In place of expires_at.}
                  at: {$ref: "#/components/schemas/Time"}
                  actor: {type: string}
                  token: {type: string}
                  reason: {type: string}
              live_edit:
                type: object
                required: [policy]
                properties:
                  policy: {$ref: "#/components/schemas/Policy"}
                  at: {$ref: "#/components/schemas/Time"}
                  actor: {type: string}
                  token: {type: string}
                  reason: {type: string}
      example:
        breakerd_export: 1
        standing_overrides: []
        breakers: [{name: "webhooks:acme", override: {state: open, forever: true, actor: oncall, reason: retired}}]
    Receiver:
      type: object
      description: One entry of the config file's notify list.
      required: [name, format, pending]
      properties:
        name: {type: string}
        format: {type: string, description: 'webhook, slack or pagerduty.'}
        pending: {type: integer, description: How much it has yet to be told.}
        failing_since: {type: string, format: date-time, description: Present from a delivery that fails until one succeeds.}
        error: {type: string}
    Incident:
      type: object
      required: [id, breaker, namespace, started_at, ended_at, duration_ms, health, cause, cause_summary, instances, failed, refused, trips, actions, summary]
      properties:
        id: {type: string}
        breaker: {$ref: "#/components/schemas/Name"}
        namespace: {type: string}
        started_at: {$ref: "#/components/schemas/Time"}
        ended_at: {type: string, format: date-time, nullable: true, description: Null until no call has been lost for a window. Then the time of the last that was.}
        duration_ms: {type: integer, format: int64, description: 'From the first call lost to the latest or, while the breaker is still degraded or down, to the present.'}
        last_lost_at: {type: string, format: date-time, description: Absent once it has ended.}
        uncounted_ms: {type: integer, format: int64, description: 'How long, at most, the service could take no counts. The real figures may then be higher.'}
        health: {$ref: "#/components/schemas/Health"}
        cause: {$ref: "#/components/schemas/Trouble"}
        cause_summary: {type: string, description: 'Why calls were lost when it first reached its worst health, or when failures followed an override.'}
        phases:
          type: array
          description: The first time that it had each trouble, oldest first.
          items:
            type: object
            required: [at, cause, summary]
            properties:
              at: {$ref: "#/components/schemas/Time"}
              cause: {$ref: "#/components/schemas/Trouble"}
              summary: {type: string}
        shadow: {type: boolean, description: No call was really refused.}
        kinds: {$ref: "#/components/schemas/Kinds"}
        instances: {type: array, maxItems: 20, description: Those that were failing or locally open., items: {type: string}}
        failed: {type: integer, format: int64}
        refused: {type: integer, format: int64}
        would_refuse: {type: integer, format: int64, description: The calls that only shadow mode let through.}
        hanging_calls: {type: integer, format: int64, description: The most calls that hung at once.}
        trips: {type: integer, format: int64, description: The times that the circuit left closed.}
        actions: {type: array, maxItems: 20, description: 'What operators did, oldest first.', items: {$ref: "#/components/schemas/Event"}}
        summary: {type: string, description: 'All of this in lines of plain text, for a post-mortem. Its wording may change.'}
    PolicyInput:
      type: object
      description: Any fields of a Policy. 0 or "off" turns a rule off, null clears a field, and a percentage may be written "50%".
      additionalProperties: {nullable: true}
      example: {failure_percent: 30, cooldown: 1m}
    Policy:
      type: object
      properties:
        window: {type: string}
        failure_percent: {type: integer}
        min_calls: {type: integer}
        failure_count: {type: integer}
        consecutive_failures: {type: integer}
        consecutive_for: {type: string}
        slow_call: {type: string}
        slow_percent: {type: integer}
        quorum_percent: {type: integer}
        cooldown: {type: string}
        jitter_percent: {type: integer}
        backoff: {type: number, format: double}
        max_cooldown: {type: string}
        probes: {type: integer}
        probe_successes: {type: integer}
        probe_lease: {type: string}
        ramp: {type: string}
        call_timeout: {type: string}
        max_concurrent: {type: integer}
        shadow: {type: boolean}
        adaptive: {type: boolean}
        hang_after: {type: string}
        rate_limit: {type: string, description: 'Permits for the whole fleet in a period, such as 20/s, 3000/m or 100/10s.'}
        max_wait: {type: string}
    Breaker:
      type: object
      required: [name, namespace, state, summary, now, since, admit_percent, override, probes, window, mode, mode_reason, policy, policy_sources]
      properties:
        name: {$ref: "#/components/schemas/Name"}
        namespace: {type: string}
        state: {$ref: "#/components/schemas/State"}
        summary: {type: string, description: For people. Its wording may change.}
        health: {$ref: "#/components/schemas/Health"}
        health_reason: {$ref: "#/components/schemas/Trouble"}
        health_summary: {type: string, description: The health_answers as one text.}
        health_answers:
          type: object
          description: Sentences for people. Their wording may change, and one that does not apply is absent.
          properties:
            calls: {type: string, description: How many calls were lost lately.}
            why: {type: string}
            trend: {type: string, description: 'How many succeed now, and whether that is getting better.'}
            next: {type: string, description: What happens next.}
        last_health: {$ref: "#/components/schemas/Health"}
        losing_since: {type: string, format: date-time, description: 'The start of its incident, while it is degraded or down.'}
        recent:
          type: object
          description: What happened to the latest calls. Unlike window it has the probes and the late calls, and no change of state empties it.
          required: [length_ms, succeeded, failed, refused]
          properties:
            length_ms: {type: integer, format: int64}
            succeeded: {type: integer, format: int64}
            failed: {type: integer, format: int64}
            refused: {type: integer, format: int64, description: With those that a rate_limit refused.}
            would_refuse: {type: integer, format: int64, description: The calls that only shadow mode let through.}
            kinds: {$ref: "#/components/schemas/Kinds"}
            refusals: {$ref: "#/components/schemas/Refusals"}
        stuck_after_ms: {type: integer, format: int64, description: How long a call runs before it is among hanging_calls.}
        shadow: {type: boolean, description: Calls are made even when the breaker would refuse them.}
        lost_percent: {type: number, format: double, description: 'The share of the recent calls that failed, hang, or were really refused.'}
        hanging_calls: {type: integer, format: int64, description: 'How many calls have run for much longer than healthy ones do.'}
        cut_off_instances: {type: integer, description: How many instances have stopped their own calls.}
        deleted: {$ref: "#/components/schemas/Event"}
        ramp:
          type: object
          description: Present during a ramp.
          required: [length_ms, left_ms]
          properties:
            length_ms: {type: integer, format: int64}
            left_ms: {type: integer, format: int64}
            shortened: {type: boolean, description: 'It is shorter than the policy''s, because it never outlasts the outage.'}
        now: {$ref: "#/components/schemas/Time"}
        since: {$ref: "#/components/schemas/Time"}
        down_since: {$ref: "#/components/schemas/Time"}
        next_probe_ms: {type: integer, format: int64}
        admit_percent: {type: integer, description: 'The share of calls admitted, rounded down. Under 100 during a ramp; 0 unless closed or adaptive.'}
        adaptive:
          type: object
          description: Present in adaptive mode.
          required: [share_percent, demand_per_second, served_per_second, hang_after_ms, ignored_fields]
          properties:
            limit_per_second: {type: number, format: double, description: 'The calls a second that the fleet is held to. Absent while it is free.'}
            limited_by: {type: string, description: 'The sign that last cut the limit, as an event''s cause.'}
            served_per_second: {type: number, format: double, description: Calls that succeed across the fleet.}
            share_percent: {type: number, format: double, description: 'The limit as a share of the demand, however small.'}
            demand_per_second: {type: number, format: double, description: Calls made or refused across the fleet.}
            hang_after_ms: {type: integer, format: int64, description: 'When a running call counts as stuck, as set or learned.'}
            ignored_fields: {type: array, items: {type: string}, description: The policy's fields that this mode replaces.}
        trip: {$ref: "#/components/schemas/Event"}
        override:
          type: object
          nullable: true
          required: [state, reason, actor, expires_at]
          properties:
            state: {type: string, enum: [open, closed]}
            reason: {type: string}
            actor: {type: string}
            token: {type: string}
            expires_at: {type: string, format: date-time, nullable: true, description: Null for one that lasts for ever.}
            standing: {type: string, description: 'The id of the standing override, if it is one.'}
            match: {type: string, description: Its pattern.}
        upcoming_overrides:
          type: array
          maxItems: 5
          description: The standing overrides that cover the breaker and have yet to start or to take over, soonest first.
          items: {$ref: "#/components/schemas/StandingOverride"}
        live_edit:
          type: object
          description: Present while there are live edits, with who changed them last.
          required: [policy]
          properties:
            policy: {$ref: "#/components/schemas/Policy"}
            beats_file: {description: The config file's values that they replace., allOf: [$ref: "#/components/schemas/Policy"]}
            at: {$ref: "#/components/schemas/Time"}
            actor: {type: string}
            token: {type: string}
            reason: {type: string}
        etag: {type: string, description: The same as the header.}
        unchanged: {type: boolean, description: In the reply to a release that found no override.}
        probes:
          type: object
          required: [in_flight, successes]
          properties:
            in_flight: {type: array, items: {$ref: "#/components/schemas/Instance"}}
            successes: {type: integer, format: int64}
        window:
          type: object
          required: [successes, failures, slow, started, ignored, refused, stale, failure_percent, slow_percent, consecutive_failures]
          properties:
            successes: {type: integer, format: int64}
            failures: {type: integer, format: int64}
            slow: {type: integer, format: int64}
            started: {type: integer, format: int64}
            ignored: {type: integer, format: int64}
            refused: {type: integer, format: int64}
            stale: {type: integer, format: int64}
            failure_percent: {type: number, format: double}
            slow_percent: {type: number, format: double}
            consecutive_failures: {type: integer, format: int64}
            kinds: {$ref: "#/components/schemas/Kinds"}
            refusals: {$ref: "#/components/schemas/Refusals"}
            shadowed: {$ref: "#/components/schemas/Shadowed"}
        latency:
          type: object
          description: Successful calls of the last 5 to 10 minutes. Quantiles are up to 19% high.
          properties:
            calls: {type: integer, format: int64}
            p50_ms: {type: number, format: double}
            p99_ms: {type: number, format: double}
            suggested_call_timeout: {type: string}
        mode: {type: string, description: adaptive or window.}
        mode_reason: {type: string, description: 'Why that mode is in force, for people. Its wording may change.'}
        policy: {$ref: "#/components/schemas/Policy"}
        policy_sources:
          type: object
          additionalProperties: {type: string, enum: [default, code, file, live]}
        policy_conflict:
          type: object
          description: Present while some instances' code declares another policy than the one in force.
          properties:
            in_force: {$ref: "#/components/schemas/Policy"}
            other: {$ref: "#/components/schemas/Policy"}
        members:
          type: object
          description: Absent from lists and from replies to outcomes.
          required: [count, failing_count, failing]
          properties:
            count: {type: integer}
            failing_count: {type: integer}
            failing: {type: array, maxItems: 200, items: {$ref: "#/components/schemas/Instance"}}
            cut_off: {type: array, maxItems: 200, description: Those of failing that have stopped their own calls., items: {$ref: "#/components/schemas/Instance"}}
        timeline:
          type: array
          description: The last 20 windows, oldest first. Absent from lists and from replies to outcomes.
          items:
            type: object
            properties:
              at: {$ref: "#/components/schemas/Time"}
              length_ms: {type: integer, format: int64}
              successes: {type: integer, format: int64}
              failures: {type: integer, format: int64}
              refused: {type: integer, format: int64}
              shadowed: {$ref: "#/components/schemas/Shadowed"}
      example:
        name: stripe
        namespace: default
        state: open
        summary: "Open for 3s: 31 of 40 calls failed (77%), on 4 of 4 instances. Next probe in 27s."
        now: "2026-12-25T03:00:03Z"
        since: "2026-12-25T03:00:00Z"
        down_since: "2026-12-25T03:00:00Z"
        next_probe_ms: 27410
        admit_percent: 0
        override: null
        probes: {in_flight: [], successes: 0}
        window: {successes: 9, failures: 31, slow: 0, started: 40, ignored: 0, refused: 52, stale: 1, failure_percent: 77.5, slow_percent: 0, consecutive_failures: 31}
        mode: window
        mode_reason: the code sets window
        policy: {window: 30s, failure_percent: 30}
        policy_sources: {window: code, failure_percent: code}
    Event:
      type: object
      description: from equals to when the state was kept, as for a policy edit.
      required: [at, from, to, cause, summary]
      properties:
        at: {$ref: "#/components/schemas/Time"}
        from: {$ref: "#/components/schemas/State"}
        to: {$ref: "#/components/schemas/State"}
        cause:
          type: string
          enum: [failure_percent, slow_percent, failure_count, consecutive_failures, cooldown_ended, probe_failed, probe_succeeded,
            forced, released, override_expired, reset, policy_edited, policy_declared, policy_file, instances_cut_off, deleted,
            throttled, backlog, stuck_calls, recovered]
        summary: {type: string, description: For people. Its wording may change.}
        calls: {type: integer, format: int64}
        failures: {type: integer, format: int64}
        slow: {type: integer, format: int64, description: 'The calls that were slow or, for backlog and stuck_calls, still running.'}
        failing_members: {type: integer}
        members: {type: integer}
        cooldown_ms: {type: integer, format: int64}
        actor: {type: string}
        token: {type: string, description: The name of the token that was used.}
        reason: {type: string}
        detail: {type: string, description: 'The policy that was written, or the length of the override.'}
        standing: {type: string, description: The id of the standing override that caused it.}
        match: {type: string, description: Its pattern.}
        imported_by: {type: string, description: Who restored it from a backup.}
        kinds: {$ref: "#/components/schemas/Kinds"}
        shadow: {type: boolean, description: The breaker was in shadow mode.}
        repeats: {type: integer, format: int64, description: 'How many failed probes in a row this event stands for, if several.'}
        first_at: {type: string, format: date-time, description: The time of the first of them.}
      example: {at: "2026-12-25T03:00:00Z", from: closed, to: open, cause: failure_percent, summary: "31 of 40 calls failed (77%), on 4 of 4 instances",
        calls: 40, failures: 31, failing_members: 4, members: 4, cooldown_ms: 30410}
    Entry:
      type: object
      description: One breaker's part of a report. With no counts it only joins. Unknown fields are skipped, and a bad entry is rejected alone.
      required: [name]
      properties:
        name: {$ref: "#/components/schemas/Name"}
        generation: {type: string, description: That of the view that the client holds.}
        version: {type: integer, format: int64, description: That of the view that the client holds.}
        policy: {$ref: "#/components/schemas/PolicyInput"}
        lease: {type: string, description: Marks the entry as the one outcome of a permit from the permits route.}
        idle: {type: boolean, description: 'The client still holds the breaker, and has not used it lately.'}
        started: {$ref: "#/components/schemas/Count"}
        successes: {$ref: "#/components/schemas/Count"}
        failures: {$ref: "#/components/schemas/Count"}
        slow: {$ref: "#/components/schemas/Count"}
        ignored: {$ref: "#/components/schemas/Count"}
        failure_run: {type: integer, description: How many of the failures came after the last success.}
        late:
          type: object
          description: The outcomes of calls that were admitted under an earlier generation.
          properties:
            successes: {$ref: "#/components/schemas/Count"}
            failures: {$ref: "#/components/schemas/Count"}
        refused: {$ref: "#/components/schemas/Count"}
        refusals: {$ref: "#/components/schemas/Refusals"}
        shadowed: {$ref: "#/components/schemas/Shadowed"}
        kinds: {description: 'Of all failures, late and shadowed too.', allOf: [$ref: "#/components/schemas/Kinds"]}
        retry_after_ms: {type: integer, format: int64, description: The longest wait that any of those asked for.}
        running: {description: 'The admitted calls that are running now.', allOf: [$ref: "#/components/schemas/Count"]}
        stuck: {description: 'Those of running that are past stuck_after_ms.', allOf: [$ref: "#/components/schemas/Count"]}
        just_started: {description: 'Those of running that started after every call that has ended.', allOf: [$ref: "#/components/schemas/Count"]}
        locally_open: {type: boolean, description: The client's local circuit is not closed now.}
        unused: {description: 'Permits that have expired unspent.', allOf: [$ref: "#/components/schemas/Count"]}
        own_per_second: {type: number, format: double, minimum: 0, description: The max_per_second by which the client has made its own permits while disconnected.}
        wants:
          type: array
          maxItems: 3
          description: The client's demand for permits, at most one for each priority.
          items:
            type: object
            required: [priority]
            properties:
              priority: {$ref: "#/components/schemas/Priority"}
              costs: {type: array, maxItems: 256, description: 'Those of the calls that are waiting, in order.', items: {type: integer, format: int64, minimum: 1, maximum: 1000000000}}
              offered: {type: integer, format: int64, description: 'The cost of all its calls, made or refused, since its last want.'}
              over_ms: {type: integer, format: int64, description: The time since its last want.}
              held: {type: integer, format: int64, description: The permits that it still holds.}
        latency:
          type: object
          description: Successful calls by bucket, 0 to 80. Bucket i holds durations up to 0.125 ms x 2^(i/4).
          additionalProperties: {$ref: "#/components/schemas/Count"}
    Grant:
      type: object
      description: The answer to an entry about a limited breaker. It holds only in its generation.
      required: [name, generation]
      properties:
        name: {$ref: "#/components/schemas/Name"}
        generation: {type: string}
        prompt: {type: boolean, description: Report each outcome at once.}
        own_rate:
          type: object
          description: The permits that the client may give itself if it is disconnected.
          required: [per_second]
          properties:
            per_second: {type: number, format: double, description: Where it starts. 0 means that there is no such rate.}
            max_per_second: {type: number, format: double, description: 'How far it may rise, if there is a limit.'}
        permits:
          type: array
          description: The answers to the entry's wants. Durations run from the moment they arrive.
          items:
            type: object
            required: [priority]
            properties:
              priority: {$ref: "#/components/schemas/Priority"}
              count: {type: integer, format: int64}
              valid_ms: {type: integer, format: int64}
              ask_after_ms: {type: integer, format: int64, description: 'Until then, a call that finds no permit left is refused for reason.'}
              reason: {$ref: "#/components/schemas/Reason"}
    View:
      type: object
      description: What a client needs to decide calls. Durations run from the moment it arrives.
      required: [name, version, state]
      properties:
        name: {$ref: "#/components/schemas/Name"}
        version: {type: integer, format: int64}
        generation: {type: string}
        state: {$ref: "#/components/schemas/State"}
        forced: {type: boolean}
        forever: {type: boolean}
        standing: {type: boolean, description: 'The override is a standing one, and not the breaker''s own.'}
        left_ms: {type: integer, format: int64, description: 'What remains of the override, or of the time in which no call may be made.'}
        ramp_ms: {type: integer, format: int64}
        ramp_left_ms: {type: integer, format: int64}
        plain: {type: boolean, description: A client that does not use the name need not keep the view.}
        policy: {$ref: "#/components/schemas/ClientPolicy"}
        live: {description: 'The live edits, for people who watch.', allOf: [$ref: "#/components/schemas/Policy"]}
        shadow: {type: boolean, description: 'Every caller is in shadow mode. It is for people who watch; a client goes by policy.'}
    ClientPolicy:
      type: object
      description: The part of the policy in force that a client acts on. A number that is left out is 0.
      properties:
        stuck_after_ms: {type: integer, format: int64, description: When a running call counts as stuck.}
        fair_deadline_ms: {type: integer, format: int64, description: A call that misses its caller's deadline in less than this is ignored.}
        hang_after_ms: {type: integer, format: int64}
        slow_call_ms: {type: integer, format: int64}
        max_wait_ms: {type: integer, format: int64}
        max_cost: {type: integer, format: int64, description: 'There is a rate_limit, of so many permits in its period.'}
        call_timeout_ms: {type: integer, format: int64, description: Present only if it beats the process's own.}
        max_concurrent: {type: integer, description: Present only if it beats the process's own.}
        shadow: {type: boolean, description: Present only if it beats the process's own.}
        circuit:
          type: object
          description: The settings of the local circuit. Without them it is the fixed one.
          properties:
            window_ms: {type: integer, format: int64}
            failure_percent: {type: integer}
            slow_percent: {type: integer}
            min_calls: {type: integer}
            failure_count: {type: integer}
            consecutive_failures: {type: integer}
            consecutive_for_ms: {type: integer, format: int64}
            cooldown_ms: {type: integer, format: int64}
            jitter_percent: {type: integer}
            backoff_percent: {type: integer}
            max_cooldown_ms: {type: integer, format: int64}
    Snapshot:
      type: object
      required: [now_ms, views]
      properties:
        now_ms: {type: integer, format: int64}
        protocol: {$ref: "#/components/schemas/Protocol"}
        identity: {type: string, description: 'Changes when the store has been wiped, and with the config file''s policies.'}
        read_only: {type: boolean, description: The store takes no writes. Obey the views and otherwise count as disconnected; no heartbeat follows.}
        configured: {type: array, description: The patterns for which the config file has a policy., items: {type: string}}
        views: {type: array, description: 'Every breaker that is open, half-open, forced, ramping or edited, or has a rate_limit in code.', items: {$ref: "#/components/schemas/View"}}
        standing:
          type: array
          description: The standing overrides that are not over. Each beats those after it. Durations run from the moment it arrives.
          items:
            type: object
            required: [id, match, state]
            properties:
              id: {type: string}
              match: {type: string}
              state: {$ref: "#/components/schemas/Forcing"}
              starts_in_ms: {type: integer, format: int64}
              ends_in_ms: {type: integer, format: int64, description: Absent for one that lasts for ever.}
    Heartbeat:
      type: object
      required: [now_ms]
      properties:
        now_ms: {type: integer, format: int64}
