package actions

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"modelc.dev/modelc/cache"
	"modelc.dev/modelc/cache/digest"
	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/plugins/sdk"
	"modelc.dev/modelc/runtime/cc"
)

// A Plugin is a backend whose identity is known without calling it.
type Plugin interface {
	sdk.Backend
	sdk.Accepter
	// Digest returns the digest of the binary that answers the calls.
	Digest() digest.Digest
	// Environment returns the variables that it runs with.
	Environment() []string
}

// A Backend is a plugin with one configuration.
type Backend struct {
	Name string
	sdk.Description

	plugin    Plugin
	config    sdk.Config // with the resolved target
	identity  cache.Key  // of the plugin and its tools
	tools     digest.Snapshot
	described digest.Digest // of the Description
}

// Describe asks a plugin about itself, unless it has answered before and its tools are as they were.
func (e *Executor) Describe(ctx context.Context, name string, plugin Plugin, config sdk.Config, machine sdk.Machine) (*Backend, error) {
	// The name counts because one binary may be several backends, by the name that it is called.
	b := &Backend{Name: name, plugin: plugin, config: config, identity: cache.Key{}.WithDigest("plugin", plugin.Digest(), name)}
	key := cache.NewKey("describe").WithKey(b.identity).WithKey(configKey(config)).WithKey(machineKey(machine)).
		WithDigest("environment", digest.Of(fmt.Appendf(nil, "%q", plugin.Environment()))) // values may be secrets
	data, tools, err := e.cache.Observe(key, func() ([]byte, []string, error) {
		d, err := plugin.Describe(ctx, config, machine)
		if err != nil {
			return nil, nil, err
		}
		for tool, path := range d.Tools {
			if !filepath.IsAbs(path) {
				return nil, nil, pluginBug("the path of its tool %q is not absolute: %q", tool, path)
			}
		}
		data, err := d.MarshalBinary()
		return data, slices.Collect(maps.Values(d.Tools)), err
	})
	if err == nil {
		err = b.UnmarshalBinary(data)
	}
	if err != nil {
		return nil, b.blame(err)
	}
	b.config.Target, b.tools, b.described = b.Target, tools, digest.Of(data)
	var files []cc.File
	for _, tool := range slices.Sorted(maps.Keys(b.Tools)) {
		files = append(files, cc.File{Name: tool, Path: b.Tools[tool]})
	}
	if b.identity, err = e.withFiles(b.identity, "tool", files); err != nil {
		return nil, b.blame(fmt.Errorf("reading one of its tools: %w", err))
	}
	return b, nil
}

// compilers returns the lines of a compile's key that identify the programs that do it.
func (b *Backend) compilers(t *Toolchain) cache.Key {
	if b.UsesCC {
		return b.identity.WithKey(t.Compile)
	}
	return b.identity
}

// Setup spells out all that b's compile keys cover besides the IR. The keys hold the configuration only as
// part of a digest.
func (b *Backend) Setup(t *Toolchain) cache.Key { return configKey(b.config).WithKey(b.compilers(t)) }

// State returns the lines that all the backend's answers follow from.
func (b *Backend) State() cache.Key {
	return b.identity.WithKey(configKey(b.config)).WithDigest("description", b.described)
}

// accept returns b's reason for refusing each of nodes, or "".
func (e *Executor) accept(ctx context.Context, b *Backend, nodes []*ir.Func) ([]string, error) {
	request := fmt.Appendf(nil, "%q", nodes)
	key := cache.NewKey("accept").WithKey(b.identity).WithKey(configKey(b.config)).WithDigest("nodes", digest.Of(request))
	var refusals []string
	if e.lookup(key, func(output []byte) error { return json.Unmarshal(output, &refusals) }) == nil {
		return refusals, nil
	}
	refusals, err := b.plugin.Accept(ctx, b.config, nodes)
	if err != nil {
		return nil, err
	}
	if len(refusals) != len(nodes) {
		return nil, pluginBug("it gave %d answers about %d nodes", len(refusals), len(nodes))
	}
	output, err := json.Marshal(refusals)
	if err != nil {
		return nil, err
	}
	return refusals, e.store(key, output, b.tools)
}

func (b *Backend) blame(err error) error { return fmt.Errorf("backend %s: %w", b.Name, err) }

func pluginBug(format string, args ...any) error {
	return fmt.Errorf(format+"; this is a bug in the backend, not in the model", args...)
}

func configKey(c sdk.Config) cache.Key {
	key := cache.Key{}.With("target", c.Target).With("precision", c.Precision)
	for _, name := range slices.Sorted(maps.Keys(c.Options)) {
		key = key.With("option", name, c.Options[name])
	}
	return key
}

func machineKey(m sdk.Machine) cache.Key {
	return cache.Key{}.With("arch", m.Arch).With("cpu", m.CPUFeatures...)
}
