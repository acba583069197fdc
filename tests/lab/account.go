package lab

import (
	"fmt"
	"regexp"
	"strings"
)

// maxLine fits a terminal of 100 columns, with the demo's indent.
const maxLine = 96

var uuid = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)

// checkAccount holds what a step tells to what a person can read.
func checkAccount(account string) error {
	for line := range strings.SplitSeq(account, "\n") {
		if uuid.MatchString(line) {
			return fmt.Errorf("the step prints a UUID: %s", line)
		}
		if len(line) > maxLine {
			return fmt.Errorf("the step prints a line of over %d columns: %s", maxLine, line)
		}
	}
	return nil
}

// shortName leaves out the random end of a generated pod's name.
func (b bench) shortName(name string) string {
	pod, err := b.Pod(name)
	if err != nil || pod.GenerateName == "" {
		return name
	}
	workload := strings.TrimSuffix(pod.GenerateName, "-")
	return "a pod of " + strings.TrimSuffix(workload, "-"+pod.Labels["pod-template-hash"])
}
