// Package version holds the release that the programs report.
package version

// Version is the chart's appVersion. The Makefile sets it at link time, and this
// value is for `go install`.
var Version = "0.2.1"
