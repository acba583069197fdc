// image assembles a container image from local files, with no daemon and no
// base image. The C library comes from the machine that builds it.
package main

import (
	"archive/tar"
	"bytes"
	"debug/elf"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

func main() {
	tag := flag.String("tag", "", "the image's `name:tag`")
	output := flag.String("o", "", "the archive to write, as `file`")
	entrypoint := flag.String("entrypoint", "", "the default `program`")
	flag.Parse()
	if err := run(*tag, *output, *entrypoint, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func run(tag, output, entrypoint string, pairs []string) error {
	reference, err := name.NewTag(tag)
	if err != nil || output == "" {
		return errors.Join(errors.New("usage: image -tag NAME:TAG -o FILE SOURCE=TARGET [SOURCE=TARGET]"), err)
	}
	sources := map[string]string{}
	for _, pair := range pairs {
		source, target, ok := strings.Cut(pair, "=")
		if !ok {
			return fmt.Errorf("%q is not SOURCE=TARGET", pair)
		}
		sources[target] = source
		if err := addLibraries(sources, source); err != nil {
			return err
		}
	}
	image, err := assemble(sources, entrypoint)
	if err != nil {
		return err
	}
	if err := tarball.WriteToFile(output+".partial", reference, image); err != nil {
		return err
	}
	return os.Rename(output+".partial", output)
}

var libraryPath = regexp.MustCompile(`(?m)(?:=> |^\s+)(/\S+) \(0x`)

// NVIDIA's libraries need these beside libc.
var driverNeeds = []string{"libdl.so.2", "libm.so.6", "libpthread.so.0", "librt.so.1"}

func addLibraries(sources map[string]string, program string) error {
	file, err := elf.Open(program)
	if _, plain := errors.AsType[*elf.FormatError](err); plain {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	if needed, err := file.ImportedLibraries(); err != nil || len(needed) == 0 {
		return err
	}
	// musl's loader is its C library too, and ldd doesn't know it.
	if section := file.Section(".interp"); section != nil {
		if loader, _ := section.Data(); bytes.Contains(loader, []byte("musl")) {
			path := string(bytes.TrimRight(loader, "\x00"))
			sources[path] = path
			return nil
		}
	}
	listing, err := exec.Command("ldd", program).Output()
	if err != nil {
		return fmt.Errorf("ldd %s: %w", program, err)
	}
	for _, match := range libraryPath.FindAllStringSubmatch(string(listing), -1) {
		library := match[1]
		switch base := filepath.Base(library); {
		case strings.HasPrefix(base, "libcuda."), strings.HasPrefix(base, "libnvidia-"):
			continue
		case base == "libc.so.6":
			for _, other := range driverNeeds {
				beside := filepath.Join(filepath.Dir(library), other)
				sources[beside] = beside
			}
		}
		sources[library] = library
	}
	for _, licence := range []string{"/usr/share/doc/libc6/copyright", "/usr/share/licenses/glibc/COPYING.LIB"} {
		if _, err := os.Stat(licence); err == nil {
			sources["/licenses/glibc"] = licence
		}
	}
	return nil
}

func assemble(sources map[string]string, entrypoint string) (v1.Image, error) {
	content, err := archive(sources)
	if err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content)), nil },
		tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	config := v1.Config{Env: []string{"PATH=/usr/bin"}, Entrypoint: strings.Fields(entrypoint)}
	base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, Config: config, RootFS: v1.RootFS{Type: "layers"},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}

// archive leaves times out, so the same files give the same image.
func archive(sources map[string]string) ([]byte, error) {
	folders := map[string]int64{"etc": 0o755, "tmp": 0o1777}
	for target := range sources {
		for folder := path.Dir(target); folder != "/" && folder != "."; folder = path.Dir(folder) {
			folders[strings.TrimPrefix(folder, "/")] = 0o755
		}
	}
	var content bytes.Buffer
	writer := tar.NewWriter(&content)
	for _, folder := range slices.Sorted(maps.Keys(folders)) {
		if err := writer.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: folder + "/", Mode: folders[folder]}); err != nil {
			return nil, err
		}
	}
	for _, target := range slices.Sorted(maps.Keys(sources)) {
		data, err := os.ReadFile(sources[target])
		if err != nil {
			return nil, err
		}
		if err := writer.WriteHeader(&tar.Header{Name: strings.TrimPrefix(target, "/"), Mode: 0o755, Size: int64(len(data))}); err != nil {
			return nil, err
		}
		if _, err := writer.Write(data); err != nil {
			return nil, err
		}
	}
	err := writer.Close()
	return content.Bytes(), err
}
