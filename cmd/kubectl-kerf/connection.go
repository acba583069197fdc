package main

import (
	"errors"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/client-go/kubernetes"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // the kubeconfigs that kubectl takes
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kerf-gpu/kerf/internal/version"
)

// connection is kubectl's flags for reaching a cluster.
type connection struct {
	loader    *clientcmd.ClientConfigLoadingRules
	overrides clientcmd.ConfigOverrides
}

// cluster is what a connection leads to.
type cluster struct {
	kubernetes.Interface
	config    *rest.Config
	namespace string
}

func connectionFlags(command *cobra.Command) *connection {
	c := &connection{loader: clientcmd.NewDefaultClientConfigLoadingRules()}
	command.Flags().StringVar(&c.loader.ExplicitPath, clientcmd.RecommendedConfigPathFlag, "", "Path to the kubeconfig file")
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	clientcmd.BindOverrideFlags(&c.overrides, command.Flags(), names)
	cobra.CheckErr(errors.Join(
		command.RegisterFlagCompletionFunc(clientcmd.FlagNamespace, c.completion(namespaceNames)),
		command.RegisterFlagCompletionFunc(clientcmd.FlagContext, c.completeContext),
	))
	return c
}

func (c *connection) open() (*cluster, error) {
	kubeconfig := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(c.loader, &c.overrides)
	config, err := kubeconfig.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured; set KUBECONFIG, or pass --kubeconfig")
	} else if err != nil {
		return nil, err
	}
	namespace, _, err := kubeconfig.Namespace()
	if err != nil {
		return nil, err
	}
	// The callers bound how many requests run at once.
	config.QPS, config.UserAgent, config.WarningHandler = -1, "kubectl-kerf/"+version.Version, rest.NoWarnings{}
	client, err := kubernetes.NewForConfig(config)
	return &cluster{client, config, namespace}, err
}

func (c *connection) completeContext(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	kubeconfig, err := c.loader.Load()
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return startingWith(typed, slices.Sorted(maps.Keys(kubeconfig.Contexts)))
}
