// Package protocol holds the JSON of the routes that operators and REST callers use.
// api/openapi.yaml describes it, and package wire has what the clients use.
package protocol
