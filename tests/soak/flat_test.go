package soak_test

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-gpu/kerf/tests/cluster"
)

// growth is how much each figure may rise over the second half of the pods. At
// 10,000 pods, that lets no more than 600 bytes leak with each.
var growth = map[string]float64{
	"live heap": 3 << 20, "goroutines": 10, "open files": 5, "series": 20, "files on the node": 0, "start time": 0,
}

// The garbage collector of an idle program runs this often.
const collectorInterval = 2 * time.Minute

// The first half of the pods fills the caches that have a bound.
func TestResourcesStayFlat(t *testing.T) {
	s := newSoak(t)
	var figures [2]map[string]float64
	for half := range figures {
		users := s.startWorkload(fmt.Sprintf("half%d-user", half), 200+100*half)
		for users.made.Load() < int64(*totalPods/2) && s.ctx.Err() == nil {
			sleep(s.ctx, 100*time.Millisecond)
		}
		users.finish()
		// A long run can afford to measure the heap at rest.
		if *totalPods >= 1000 {
			sleep(s.ctx, collectorInterval+10*time.Second)
		}
		s.must(s.await(func() (err error) {
			if figures[half], err = s.measure(); err != nil || half == 0 {
				return err
			}
			return compare(figures[0], figures[1])
		}))
	}
	for _, name := range slices.Sorted(maps.Keys(figures[1])) {
		if !strings.HasSuffix(name, "start time") {
			t.Logf("%-55s %9.0f -> %9.0f", name, figures[0][name], figures[1][name])
		}
	}
}

func compare(before, after map[string]float64) (err error) {
	for name, now := range after {
		_, figure, _ := strings.Cut(name, ": ")
		if now > before[name]+growth[figure] {
			err = errors.Join(err, fmt.Errorf("%s grew from %.0f to %.0f", name, before[name], now))
		}
	}
	return err
}

func (s *soak) measure() (map[string]float64, error) {
	figures := map[string]float64{}
	pods, err := s.Client.CoreV1().Pods(cluster.KerfNamespace).List(s.ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, pod := range pods.Items {
		series, err := scrape(pod.Status.PodIP)
		if err != nil {
			return nil, err
		}
		figures[pod.Name+": series"] = float64(len(series))
		for figure, metric := range map[string]string{
			"live heap": "go_memstats_next_gc_bytes", "goroutines": "go_goroutines", "open files": "process_open_fds", "start time": "process_start_time_seconds",
		} {
			if figures[pod.Name+": "+figure] = series[metric]; series[metric] == 0 {
				return nil, fmt.Errorf("pod %s serves no %s", pod.Name, metric)
			}
		}
		// The collector aims at so many percent above what it last found alive.
		figures[pod.Name+": live heap"] /= 1 + series["go_gc_gogc_percent"]/100
	}
	for _, folder := range []string{pluginFolder, cluster.CDIFolder} {
		err = errors.Join(err, filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
			// These folders stay from the first claim, or a GPU's first share, on.
			if parent := filepath.Dir(path); err != nil || !entry.IsDir() || (parent != pluginFolder && parent != filepath.Join(pluginFolder, "gpus")) {
				figures[kerfNode+": files on the node"]++
			}
			return err
		}))
	}
	return figures, err
}

func scrape(podIP string) (map[string]float64, error) {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: lag}
	response, err := client.Get("http://" + podIP + ":8081/metrics")
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	series := map[string]float64{}
	for line := range strings.Lines(string(text)) {
		if at := strings.LastIndexByte(line, ' '); at > 0 && line[0] != '#' {
			series[line[:at]], _ = strconv.ParseFloat(strings.TrimSpace(line[at:]), 64)
		}
	}
	return series, err
}
