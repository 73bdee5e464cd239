package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io/fs"
	"time"
)

// modified dates every file, so that the time of a build does not change its bytes.
var modified = time.Date(1980, time.January, 1, 0, 0, 0, 0, time.UTC)

type file struct {
	name       string
	content    []byte
	executable bool
}

func (f file) mode() fs.FileMode {
	if f.executable {
		return 0o755
	}
	return 0o644
}

func tarOf(files ...file) ([]byte, error) {
	var buffer bytes.Buffer
	archive := tar.NewWriter(&buffer)
	for _, f := range files {
		header := &tar.Header{Name: f.name, Mode: int64(f.mode()), Size: int64(len(f.content)), ModTime: modified}
		if err := archive.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := archive.Write(f.content); err != nil {
			return nil, err
		}
	}
	err := archive.Close()
	return buffer.Bytes(), err
}

func tarGzipOf(files ...file) ([]byte, error) {
	plain, err := tarOf(files...)
	if err != nil {
		return nil, err
	}
	var buffer bytes.Buffer
	compressor := gzip.NewWriter(&buffer)
	_, err = compressor.Write(plain)
	err = errors.Join(err, compressor.Close())
	return buffer.Bytes(), err
}

// readTree returns the files of tree in lexical order.
func readTree(tree fs.FS) (files []file, err error) {
	err = fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(tree, name)
		files = append(files, file{name: name, content: content})
		return err
	})
	return files, err
}
