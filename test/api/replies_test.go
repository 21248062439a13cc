package api_test

import (
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
)

// eachReplySchema visits every schema within a reply or an event, with the name of the field that holds it.
func eachReplySchema(doc *openapi3.T, visit func(field string, schema *openapi3.Schema)) {
	var walk func(string, *openapi3.SchemaRef)
	walk = func(field string, ref *openapi3.SchemaRef) {
		if ref == nil {
			return
		}
		visit(field, ref.Value)
		walk(field, ref.Value.Items)
		walk(field, ref.Value.AdditionalProperties.Schema)
		for name, property := range ref.Value.Properties {
			walk(name, property)
		}
	}
	for _, event := range []string{"Snapshot", "Heartbeat"} {
		walk(event, doc.Components.Schemas[event])
	}
	for path, item := range doc.Paths.Map() {
		for _, operation := range item.Operations() {
			for _, response := range operation.Responses.Map() {
				for _, media := range response.Value.Content {
					walk(path, media.Schema)
				}
			}
		}
	}
}

func TestRepliesMayGainFieldsAndHaveRoomForTheirTimes(t *testing.T) {
	eachReplySchema(loadContract(), func(field string, schema *openapi3.Schema) {
		if open := schema.AdditionalProperties.Has; open != nil && !*open {
			t.Errorf("%s forbids new fields, which would break a generated client", field)
		}
		if schema.Type.Is("integer") && (strings.HasSuffix(field, "_ms") || field == "version") && schema.Format != "int64" {
			t.Errorf("%s needs format: int64", field)
		}
	})
}
