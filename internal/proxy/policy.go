package proxy

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/pkg/client"
)

// parsePolicies gives each name its policy. A setting for one name beats a setting for all.
func parsePolicies(settings, names []string) (map[string]state.Layer, error) {
	const all = ""
	patches := map[string]state.Patch{}
	for _, setting := range settings {
		field, value, found := strings.Cut(setting, "=")
		if !found {
			return nil, fmt.Errorf("%.60q is not FIELD=VALUE or NAME:FIELD=VALUE", setting)
		}
		name := all
		if colon := strings.LastIndex(field, ":"); colon >= 0 {
			if name, field = field[:colon], field[colon+1:]; !slices.Contains(names, name) {
				return nil, fmt.Errorf("no upstream is named %.60q; there are %s", name, strings.Join(names, ", "))
			}
		}
		patch := patches[name]
		if err := patch.Add(strings.TrimSpace(field), strings.TrimSpace(value)); err != nil {
			return nil, err
		}
		patches[name] = patch
	}
	policies := map[string]state.Layer{}
	for _, name := range names {
		policies[name] = patches[name].Apply(patches[all].Set)
	}
	return policies, nil
}

// asCode writes a layer as a program would. The fields of [client.Policy] have the layer's names, without underscores.
func asCode(layer state.Layer) (policy client.Policy) {
	for field, value := range layer.All() {
		name := strings.ReplaceAll(field.String(), "_", "")
		target := reflect.ValueOf(&policy).Elem().FieldByNameFunc(func(own string) bool { return strings.EqualFold(own, name) })
		switch target := target.Addr().Interface().(type) {
		case *time.Duration:
			*target = cmp.Or(state.Duration(value), client.Off)
		case *int:
			*target = cmp.Or(int(value), client.Off)
		case *float64:
			*target = cmp.Or(float64(value)/100, client.Off)
		case *bool:
			*target = value != 0
		case *string:
			*target = field.Format(value)
		}
	}
	// Code cannot say that Adaptive is false. It chooses window mode by setting one of that mode's fields.
	if resolved := state.Resolve(layer); layer.Has(state.Adaptive) && !policy.Adaptive {
		policy.Window = state.Duration(resolved[state.WindowLength])
	}
	return policy
}
