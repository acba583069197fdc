// Package manifest reads Kubernetes objects from files as people save them.
package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	strictjson "sigs.k8s.io/json"
)

// MaxSize is the most that is read of one file.
const MaxSize = 1 << 30

// Object is one document, or one item of a List.
type Object struct {
	APIVersion, Kind string
	// Origin is the file and the line where the object starts.
	Origin string

	json     []byte
	fromDump bool
}

// Decode fills into. Unknown fields are errors, except in objects that come
// from a cluster, which may be newer than this program.
func (o Object) Decode(into any) error {
	unknown, err := strictjson.UnmarshalStrict(o.json, into, strictjson.DisallowUnknownFields)
	if err == nil && !o.fromDump {
		err = errors.Join(unknown...)
	}
	return o.Wrap(err)
}

// Wrap says where an error is. It returns nil for nil.
func (o Object) Wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %s: %w", o.Origin, o.Kind, err)
}

var (
	// YAML forbids the escape byte, and takes a block's indent from its first
	// line. The output of `nvidia-smi topo -m` offends in both ways.
	colourCode      = regexp.MustCompile(`\x1b\[[0-9;]*m`)
	topologyHeading = regexp.MustCompile(`(?m)^[ \t]+(GPU0[ \t].*\n)( +)(GPU0[ \t])`)
)

// ReadFiles returns the objects of files, in order. "-" is standard input.
func ReadFiles(names ...string) ([]Object, error) {
	var all []Object
	for _, name := range names {
		objects, err := readFile(name)
		if err != nil {
			return nil, err
		}
		all = append(all, objects...)
	}
	return all, nil
}

func readFile(name string) ([]Object, error) {
	if name == "-" {
		return Read("standard input", os.Stdin)
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return Read(name, file)
}

// Read returns the objects in YAML or JSON documents and Lists.
func Read(name string, input io.Reader) ([]Object, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(input, unicode.BOMOverride(transform.Nop)), MaxSize+1))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if len(text) > MaxSize {
		return nil, fmt.Errorf("%s: is larger than 1 GiB", name)
	}
	text = topologyHeading.ReplaceAll(colourCode.ReplaceAll(text, nil), []byte("$2$1$2$3"))

	var objects []Object
	for decoder := yaml.NewDecoder(bytes.NewReader(separateJSON(text))); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		if root := document.Content[0]; root.Tag != "!!null" {
			if objects, err = appendObjects(objects, name, root); err != nil {
				return nil, err
			}
		}
	}
}

// separateJSON makes YAML documents of JSON values that follow each other.
func separateJSON(text []byte) []byte {
	var separated []byte
	var start int64
	for decoder := json.NewDecoder(bytes.NewReader(text)); decoder.More(); start = decoder.InputOffset() {
		var value json.RawMessage
		if decoder.Decode(&value) != nil {
			return text
		}
		lead := text[start : decoder.InputOffset()-int64(len(value))]
		breaks := bytes.Count(lead, []byte("\n"))
		if start > 0 {
			breaks = max(breaks, 1)
		}
		separated = fmt.Appendf(separated, "%s--- %s", strings.Repeat("\n", breaks), value)
	}
	return separated
}

func appendObjects(objects []Object, name string, node *yaml.Node) ([]Object, error) {
	origin := fmt.Sprintf("%s:%d", name, node.Line)
	var head struct {
		APIVersion string `yaml:"apiVersion"`
		Kind       string
		Metadata   struct{ UID string }
		Items      []yaml.Node
	}
	if node.Decode(&head) != nil || head.Kind == "" {
		return nil, fmt.Errorf("%s: expected an object with apiVersion and kind", origin)
	}
	var err error
	if strings.HasSuffix(head.Kind, "List") {
		for i := 0; i < len(head.Items) && err == nil; i++ {
			objects, err = appendObjects(objects, name, &head.Items[i])
		}
		return objects, err
	}
	object := Object{APIVersion: head.APIVersion, Kind: head.Kind, Origin: origin, fromDump: head.Metadata.UID != ""}
	var value any
	if err = node.Decode(&value); err == nil {
		object.json, err = json.Marshal(value)
	}
	return append(objects, object), object.Wrap(err)
}
