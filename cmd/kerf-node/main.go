// kerf-node publishes a node's GPUs and prepares claims for its containers.
package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/cdi"
	"github.com/kerf-gpu/kerf/internal/daemon"
	"github.com/kerf-gpu/kerf/internal/discovery"
	"github.com/kerf-gpu/kerf/internal/plugin"
	"github.com/kerf-gpu/kerf/internal/tenant"
)

type options struct {
	node, kubeletDir, cdiDir, sysfsRoot, library, hook string
	driverRoot, devRoot                                cdi.Root
	slots                                              int64
}

func main() {
	var o options
	self, _ := os.Executable()
	daemon.Main("kerf-node", "publish this node's GPUs and prepare claims on them", []cli.Flag{
		&cli.StringFlag{Name: "node-name", Required: true, EnvVars: []string{"NODE_NAME"}, Usage: "`name` of this node", Destination: &o.node},
		&cli.StringFlag{Name: "driver-root", Value: "/", Usage: "`folder` with the NVIDIA driver's files", Destination: &o.driverRoot.Local},
		&cli.StringFlag{Name: "host-driver-root", DefaultText: "--driver-root", Usage: "the same `folder` as the host sees it", Destination: &o.driverRoot.Host},
		&cli.StringFlag{Name: "dev-root", DefaultText: "--driver-root", Usage: "`folder` with dev/nvidia*", Destination: &o.devRoot.Local},
		&cli.StringFlag{Name: "host-dev-root", DefaultText: "--dev-root", Usage: "the same `folder` as the host sees it", Destination: &o.devRoot.Host},
		&cli.StringFlag{Name: "sysfs-root", Value: "/sys", Usage: "`folder` where sysfs is", Destination: &o.sysfsRoot},
		&cli.StringFlag{Name: "kubelet-dir", Value: "/var/lib/kubelet", Usage: "the kubelet's `folder`, at the same path as on the host", Destination: &o.kubeletDir},
		&cli.StringFlag{Name: "cdi-dir", Value: "/var/run/cdi", Usage: "`folder` where the runtime reads CDI specs", Destination: &o.cdiDir},
		&cli.StringFlag{Name: "limiter", Value: filepath.Join(filepath.Dir(self), "libkerf.so"), Usage: "`file` to inject", Destination: &o.library},
		&cli.StringFlag{Name: "cdi-hook", Value: filepath.Join(filepath.Dir(self), "nvidia-cdi-hook"), Usage: "`file` to install on the host", Destination: &o.hook},
		&cli.Int64Flag{Name: "slots", Value: v1alpha1.DefaultSlots, Usage: "`number` of tenants that a GPU takes", Destination: &o.slots},
	}, o.run)
}

func (o *options) run(ctx context.Context, process daemon.Process) error {
	if o.slots < 1 {
		return errors.New("--slots must be at least 1")
	}
	o.driverRoot.Host = cmp.Or(o.driverRoot.Host, o.driverRoot.Local)
	o.devRoot = cdi.Root{Local: cmp.Or(o.devRoot.Local, o.driverRoot.Local), Host: cmp.Or(o.devRoot.Host, o.devRoot.Local, o.driverRoot.Host)}
	store, err := tenant.NewStore(plugin.Folder(o.kubeletDir), o.cdiDir, o.library, o.hook)
	if err != nil {
		return err
	}
	driver := &discovery.Driver{Root: o.driverRoot.Local, SysfsRoot: o.sysfsRoot}
	return plugin.Run(ctx, plugin.Config{
		Client: process.Client, Node: o.node, Slots: o.slots, KubeletFolder: o.kubeletDir, Store: store,
		Driver:   cdi.NVIDIA{DriverRoot: o.driverRoot, DevRoot: o.devRoot, HookPath: store.HookPath()},
		Discover: driver.Discover,
	}, process.Ready)
}
