package test

import (
	"errors"
	"io"
	"path"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	. "github.com/breakerd/breakerd/internal/testenv"
)

// These read the files. deploy/check builds the image and runs them.

func TestTheImageGivesItsUserTheDirectoriesThatBreakerdWrites(t *testing.T) {
	quick(t)
	build, image, _ := strings.Cut(read(t, "deploy/Dockerfile"), "FROM scratch")
	user := regexp.MustCompile(`USER (\S+)`).FindStringSubmatch(image)[1]
	dataDir := regexp.MustCompile(`--data-dir .*\(default "(.*)"\)`).FindStringSubmatch(run(t, "", nil, binary, "serve", "--help"))[1]
	Equal(t, "the image moves them", strings.Contains(image, "WORKDIR") || strings.Contains(image, "DIR="), false)
	Contains(t, build, "mkdir -p "+path.Join("/writable", dataDir)+" /writable/tmp\n")
	Contains(t, image, "--chown="+user+" /writable/ /\n")
}

func TestTheManifestPinsItsImageAndLetsUnreadyPodsBeDrained(t *testing.T) {
	quick(t)
	var images, evictionPolicies []string
	for documents := yaml.NewDecoder(strings.NewReader(read(t, "deploy/kubernetes.yaml"))); ; {
		var object struct {
			Kind string
			Spec struct {
				Eviction string `yaml:"unhealthyPodEvictionPolicy"`
				Template struct {
					Spec struct{ Containers []struct{ Image string } }
				}
			}
		}
		err := documents.Decode(&object)
		if errors.Is(err, io.EOF) {
			break
		}
		Must(t, err)
		for _, container := range object.Spec.Template.Spec.Containers {
			images = append(images, container.Image)
		}
		if object.Kind == "PodDisruptionBudget" {
			evictionPolicies = append(evictionPolicies, object.Spec.Eviction)
		}
	}
	Equal(t, "the eviction policy", strings.Join(evictionPolicies, " "), "AlwaysAllow")
	Equal(t, "images", len(images), 1)
	_, tag, _ := strings.Cut(images[0], ":")
	Equal(t, "the tag is missing or latest", tag == "" || tag == "latest", false)
	Contains(t, read(t, "deploy/Dockerfile"), "-t "+images[0]+" ")
}
