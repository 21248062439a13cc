package config_test

import (
	"testing"

	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/internal/wire"
)

func TestOffMayHaveBeenRewrittenAsFalse(t *testing.T) {
	loaded, err := load(t, "policies:\n  a: {failure_percent: false, failure_count: False, backoff: false, ramp: false, shadow: false}")
	Must(t, err)
	Equal(t, "policies", string(wire.JSON(loaded.Policies)), `{"a":{"failure_percent":0,"failure_count":0,"backoff":0,"ramp":"0s","shadow":false}}`)
	_, err = load(t, "policies:\n  a: {probes: false}")
	ErrorContains(t, err, "probes cannot be turned off")
	_, err = load(t, "policies:\n  a: {failure_percent: true}")
	ErrorContains(t, err, "failure_percent", "percentage")
}

func TestAFileCutDownToItsCommentsIsRefused(t *testing.T) {
	for _, text := range []string{"", "# Check this file\n\n# with care\n", "\ufeff", "---\n", "# a\n---\n# b\n", "null\n"} {
		_, err := load(t, text)
		ErrorContains(t, err, "is empty, or holds only comments", "policies: {}")
	}
	_, err := load(t, "# none yet\npolicies: {}\n")
	Must(t, err)
}
