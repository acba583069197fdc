// Package version holds the release that the programs report.
package version

// Version is the chart's appVersion, which the Makefile sets at link time.
var Version = "devel"
