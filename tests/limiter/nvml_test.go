package limiter_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"
)

var listingDrivers = []string{"plain", "host PIDs", "no process memory", "host PIDs, no process memory"}

// expectListed checks every one of NVML's lists of processes.
func (p *process) expectListed(pids ...int) {
	p.Helper()
	want := strings.ReplaceAll(strings.Trim(fmt.Sprint(pids), "[]"), " ", ",")
	p.send("processes")
	answer := strings.Fields(p.receive())
	if lists := answer[1 : len(answer)-1]; len(lists) != 11 {
		p.Fatalf("got %q", answer)
	}
	for _, list := range answer[1 : len(answer)-1] {
		if name, got, _ := strings.Cut(list, "="); got != want {
			p.Errorf("%s lists %q, want %q", name, got, want)
		}
	}
}

func (p *process) pid() int { return p.command.Process.Pid }

func (m machine) started(lookup string, variables ...string) *process {
	m.Helper()
	p := m.start(lookup, variables...)
	p.expect("threads", ok)
	return p
}

func TestNVMLListsOnlyTheSharesOwnProcesses(t *testing.T) {
	onEachDriverWithContexts(t, 100, listingDrivers, func(m machine) {
		m.started("linked")
		p := m.started("procaddress", oneGi)
		neighbour := m.started("linked", oneGi, m.otherShare(0))
		sibling := m.started("dlsym", oneGi)
		p.expectListed(p.pid(), sibling.pid())
		neighbour.expectListed(neighbour.pid())
		p.kill()
		sibling.expectListed(sibling.pid())
		sibling.expect("reset", ok)
		sibling.expectListed()
	})
}

func TestWithNoLimitNVMLListsEveryProcess(t *testing.T) {
	m := withContexts(t, 100)
	tenant := m.started("linked", oneGi)
	outsider := m.started("linked")
	outsider.expectListed(tenant.pid(), outsider.pid())
}

// Each is process 1 of its container, and the neighbour is process 1 to NVML too.
func TestNVMLGivesThePIDsOfTheContainer(t *testing.T) {
	onEachDriverWithContexts(t, 100, []string{"plain", "host PIDs"}, func(m machine) {
		contained := func(variables ...string) *process {
			command := m.command("linked", variables...)
			command.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER | syscall.CLONE_NEWPID}
			p := m.startCommand(command)
			p.expect("sync", ok)
			return p
		}
		contained(oneGi, m.otherShare(0)).expect("alloc=500", ok)
		p, inOtherContainer := contained(oneGi), contained(oneGi)
		p.expect("alloc=50 accounting=1", "result=0 most=150 ")
		p.expect("memory", "nvml-used=250 ")
		p.expectListed(1)
		inOtherContainer.expectListed(1)
	})
}

func TestANeighboursAccountingIsNotFound(t *testing.T) {
	onEachDriverWithContexts(t, 100, []string{"plain", "host PIDs"}, func(m machine) {
		neighbour := m.started("linked", oneGi, m.otherShare(0))
		p := m.started("linked", oneGi)
		p.expect(fmt.Sprint("accounting=", neighbour.pid()), "result=6 ")
		p.expect("accounting=1", "result=6 ")
		p.expect(fmt.Sprint("accounting=", p.pid()), "result=0 most=100 ")
	})
}

func TestNVMLSamplesOnlyTheSharesOwnProcesses(t *testing.T) {
	onEachDriverWithContexts(t, 100, []string{"plain", "host PIDs"}, func(m machine) {
		neighbour, p := m.started("linked"), m.started("linked", oneGi)
		idle := m.started("linked", oneGi, m.otherShare(0))
		neighbour.expect("launch=1000 sync", ok)
		p.expect("launch=1000 sync utilization", ok)
		idle.expect("utilization", ok)
		neighbour.expect("launch=100000 sync", ok)
		p.expect("launch=100000 sync", ok)
		// The simulator samples over 166 ms at least.
		time.Sleep(170 * time.Millisecond)
		p.expect("utilization", fmt.Sprintf("samples=%d info=%[1]d ", p.pid()))
		idle.expect("utilization", "samples=error6 info=error6 ")
	})
}
