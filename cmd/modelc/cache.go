package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"modelc.dev/modelc/cache"
)

func newCacheCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cache",
		Short: "Show, trim or check the cache",
		Long:  "The cache is $MODELC_CACHE_DIR, and builds keep it under $MODELC_CACHE_SIZE.",
		Args:  cobra.NoArgs,
		RunE:  func(*cobra.Command, []string) error { return usagef("name one of info, gc and verify") },
	}
	cmd.AddCommand(
		cacheSubcommand("info", "Show where the cache is and what it holds", cacheInfo),
		cacheSubcommand("gc", "Bring the cache under its limit, and remove what no build will use", cacheGC),
		cacheSubcommand("verify", "Check every file in the cache, and remove the damaged ones", cacheVerify),
	)
	return cmd
}

// A cacheAction describes what it did on text, and returns the same for --json. It may have a report and fail too.
type cacheAction func(ctx context.Context, c *cache.Cache, limit int64, text io.Writer) (report any, err error)

func cacheSubcommand(name, short string, action cacheAction) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs}
	asJSON := cmd.Flags().Bool("json", false, "print one line of JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		limit, err := cache.Limit()
		if err != nil {
			return err
		}
		c, text := cache.Default(), cmd.OutOrStdout()
		if err := c.WriteErr(); err != nil {
			return fmt.Errorf("there is no cache: %w", err)
		}
		if *asJSON {
			text = io.Discard
		}
		report, err := action(cmd.Context(), c, limit, text)
		if *asJSON && report != nil {
			if err := json.NewEncoder(cmd.OutOrStdout()).Encode(report); err != nil {
				return err
			}
		}
		return err
	}
	return cmd
}

func cacheSize(bytes int64) string { return humanize.IBytes(uint64(bytes)) }

func cacheInfo(_ context.Context, c *cache.Cache, limit int64, text io.Writer) (any, error) {
	info, err := c.Info()
	if err != nil {
		return nil, err
	}
	fmt.Fprintf(text, "Folder:  %s\nFormat:  %s\nSize:    %s of %s\nBlobs:   %d\nEntries: %d\n",
		info.Dir, info.Format, cacheSize(info.Bytes), cacheSize(limit), info.Blobs, info.Entries)
	for _, kind := range slices.Sorted(maps.Keys(info.Actions)) {
		fmt.Fprintf(text, "%8d %s\n", info.Actions[kind], kind)
	}
	for _, v := range info.Others {
		fmt.Fprintf(text, "Another format: %s, %s, last used on %s\n", v.Dir, cacheSize(v.Bytes), v.LastUsed.Format(time.DateOnly))
	}
	return struct {
		cache.Info
		Limit int64 `json:"limit"`
	}{info, limit}, nil
}

func cacheGC(ctx context.Context, c *cache.Cache, limit int64, text io.Writer) (any, error) {
	done, err := c.Collect(ctx, limit)
	for _, dir := range done.RemovedFormats {
		fmt.Fprintf(text, "Removed the unused format %s\n", dir)
	}
	fmt.Fprintf(text, "Removed %d files of %s; the cache holds %s of %s\n", done.RemovedFiles, cacheSize(done.RemovedBytes), cacheSize(done.Bytes), cacheSize(limit))
	return done, err
}

func cacheVerify(ctx context.Context, c *cache.Cache, _ int64, text io.Writer) (any, error) {
	found, err := c.Verify(ctx)
	for _, path := range found.Damaged {
		fmt.Fprintf(text, "%s is damaged\n", path)
	}
	fmt.Fprintf(text, "Checked %d files: %d damaged\n", found.Checked, len(found.Damaged))
	if err == nil && len(found.Damaged) > 0 {
		err = fmt.Errorf("removed the damaged files, %d in all; builds will redo their work", len(found.Damaged))
	}
	return found, err
}
