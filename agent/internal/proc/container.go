package proc

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/loopscope/loopscope/instrument"
)

var (
	// Docker, containerd, CRI-O and Podman all name a container's cgroup after its id.
	containerID = regexp.MustCompile(`[/:-]([0-9a-f]{64})(?:\.scope)?(?:/container)?$|^.*[/:-]([0-9a-f]{64})(?:\.scope)?/`)
	podUID      = regexp.MustCompile(`[/-]pod([0-9a-f]{8}(?:[-_]?[0-9a-f]{4}){3}[-_]?[0-9a-f]{12})`)
)

// The kubelet links each container's log as POD_NAMESPACE_CONTAINER-ID.log, and Docker keeps a
// folder for each. Their names come from there, with no call to either.
const (
	kubeletLogs      = "/var/log/containers"
	dockerContainers = "/var/lib/docker/containers"
)

func readContainer(id *instrument.Identity, cgroups []string) {
	id.Container, id.PodUID = parseCgroups(cgroups)
	if id.Container == "" {
		return
	}
	suffix := "-" + id.Container + ".log"
	logs, _ := filepath.Glob(filepath.Join(kubeletLogs, "*"+suffix))
	for _, log := range logs {
		if names := strings.SplitN(strings.TrimSuffix(filepath.Base(log), suffix), "_", 3); len(names) == 3 {
			id.Pod, id.Namespace, id.ContainerName = names[0], names[1], names[2]
			return
		}
	}

	var config struct{ Name string }
	if text, err := os.ReadFile(filepath.Join(dockerContainers, id.Container, "config.v2.json")); err == nil && json.Unmarshal(text, &config) == nil {
		id.ContainerName = clip(strings.TrimPrefix(config.Name, "/"))
	}
}

func parseCgroups(lines []string) (container, pod string) {
	for _, line := range lines {
		if match := containerID.FindStringSubmatch(line); match != nil {
			container = match[1] + match[2]
		}
		if match := podUID.FindStringSubmatch(line); match != nil {
			pod = strings.ReplaceAll(match[1], "_", "-")
		}
	}
	return container, pod
}
