package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"modelc.dev/modelc/cache/remote"
)

// addRemoteFlags adds the flags of a remote cache. Those that may hold secrets take any text, and are checked later,
// because the parser's errors quote a flag's value.
func addRemoteFlags(cmd *cobra.Command, o *remote.Options) {
	const urlFlag, urlVariable, headersVariable = "remote-cache", remote.EnvPrefix + "CACHE", remote.EnvPrefix + "HEADERS"
	flags := cmd.Flags()
	flags.StringVar(&o.URL, urlFlag, "", "also look in the Bazel cache at `URL`: http, https, grpc or grpcs (default $"+urlVariable+")")
	flags.BoolVar(&o.Upload, "remote-upload", false, "upload what the remote cache lacks")
	flags.DurationVar(&o.Timeout, "remote-timeout", remote.DefaultTimeout, "wait on the remote cache for at most `TIME` in all")
	flags.StringArrayVar(&o.Headers, "remote-header", nil, "send it the header `NAME=VALUE`, as $"+headersVariable+" also does (repeatable)")
	flags.StringVar(&o.HeaderFile, "remote-header-file", "", "send it the headers in `FILE`, one a line")
	flags.StringVar(&o.CAFile, "remote-ca", "", "trust the certificates in `FILE` in place of the system's")
	flags.StringVar(&o.CertFile, "remote-cert", "", "show it the client certificate in `FILE`")
	flags.StringVar(&o.KeyFile, "remote-key", "", "read that certificate's key from `FILE`")

	// The variables are not the flags' defaults, which --help would print.
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if !flags.Changed(urlFlag) {
			o.URL = os.Getenv(urlVariable)
		}
		o.Headers = append([]string{os.Getenv(headersVariable)}, o.Headers...)
		switch {
		case o.URL == "" && o.Upload:
			return errors.New("--remote-upload needs --remote-cache URL")
		case o.Timeout <= 0:
			return errors.New("--remote-timeout must be more than 0")
		case o.URL == "":
			return nil
		}
		return o.Check()
	}
}
