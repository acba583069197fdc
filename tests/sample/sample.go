// Package sample makes the objects of tests from YAML.
package sample

import (
	"fmt"

	"sigs.k8s.io/yaml"
)

// Parse panics on a mistake, an unknown field too.
func Parse[T any](text string) *T {
	var value T
	if err := yaml.UnmarshalStrict([]byte(text), &value); err != nil {
		panic(fmt.Sprintf("%v in %s", err, text))
	}
	return &value
}

// Parsef is Parse of a format.
func Parsef[T any](format string, args ...any) *T { return Parse[T](fmt.Sprintf(format, args...)) }
