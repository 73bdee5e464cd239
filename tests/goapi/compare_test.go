package goapi

import (
	"go/types"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/packages"
)

// productDirs hold every package that another module is meant to import.
var productDirs = []string{"checks", "runner"}

// exportedMark starts the public names of a merged package. A name such as
// checks.Finding starts in lower case, and apidiff would take it for unexported.
const exportedMark = "Exported:"

// incompatibleChanges compares the modules in two directories.
func incompatibleChanges(t *testing.T, oldDir, newDir string) (messages []string) {
	t.Helper()
	for _, change := range apidiff.Changes(merge(load(t, oldDir)), merge(load(t, newDir))).Changes {
		if !change.Compatible {
			messages = append(messages, strings.ReplaceAll(change.Message, exportedMark, ""))
		}
	}
	return messages
}

func load(t *testing.T, dir string) []*packages.Package {
	t.Helper()
	var patterns []string
	for _, top := range productDirs {
		patterns = append(patterns, "./"+top+"/...")
	}
	config := &packages.Config{Context: t.Context(), Dir: dir, Mode: packages.NeedName | packages.NeedModule | packages.NeedTypes}
	loaded, err := packages.Load(config, patterns...)
	require.NoError(t, err)
	require.NotEmpty(t, loaded, "packages in %s", dir)
	for _, pkg := range loaded {
		require.Empty(t, pkg.Errors, "load %s from %s", pkg.PkgPath, dir)
	}
	return loaded
}

// merge turns the packages of a module into one, whose names carry the path of
// the package that they came from.
//
// apidiff looks inside a type only if the package under comparison declares it.
// Given the packages one by one, it would call a type incompatible that moved to
// an internal package and left an alias, and would not notice if it lost a field.
func merge(loaded []*packages.Package) *types.Package {
	merged := types.NewPackage("", "merged")
	for _, pkg := range loaded {
		path := strings.TrimPrefix(pkg.PkgPath, pkg.Module.Path+"/")
		importable := pkg.Name != "main" && !slices.Contains(strings.Split(path, "/"), "internal")
		for _, name := range pkg.Types.Scope().Names() {
			object, mergedName := pkg.Types.Scope().Lookup(name), path+"."+name
			if importable && object.Exported() {
				mergedName = exportedMark + mergedName
			}
			merged.Scope().Insert(move(object, merged, mergedName))
		}
	}
	return merged
}

func move(object types.Object, to *types.Package, name string) types.Object {
	switch object := object.(type) {
	case *types.TypeName:
		// Every use of the type points at this object, so it must change in place.
		*object = *types.NewTypeName(object.Pos(), to, name, object.Type())
		return object
	case *types.Func:
		return types.NewFunc(object.Pos(), to, name, object.Signature())
	case *types.Const:
		return types.NewConst(object.Pos(), to, name, object.Type(), object.Val())
	default:
		return types.NewVar(object.Pos(), to, name, object.Type())
	}
}
