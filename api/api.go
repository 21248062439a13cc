// Package api embeds the REST contract, which the service serves at /openapi.yaml.
package api

import _ "embed"

// OpenAPI is the contract, as an OpenAPI 3 document.
//
//go:embed openapi.yaml
var OpenAPI []byte
