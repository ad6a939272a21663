// Package page draws a plan as one HTML page that loads nothing.
package page

import (
	"bytes"
	"embed"
	"html/template"
	"os"

	"modelc.dev/modelc/host"
)

//go:embed assets
var assets embed.FS

// WriteFile writes the page for a report. Text from the model reaches it only as JSON, which the template
// escapes and the script shows as text.
func WriteFile(path string, r *host.Report) error {
	t, err := template.ParseFS(assets, "assets/page.html")
	if err != nil {
		return err
	}
	read := func(names ...string) (text string) {
		for _, name := range names {
			data, _ := assets.ReadFile("assets/" + name) // embedded, so it is there
			text += string(data)
		}
		return text
	}
	var page bytes.Buffer
	//nolint:gosec // The style and the script are this package's own.
	if err := t.Execute(&page, map[string]any{
		"Report":  r,
		"Outline": outline(r.Partitions),
		"Style":   template.CSS(read("page.css")),
		"Script":  template.JS(read("model.js", "graph.js", "details.js")),
	}); err != nil {
		return err
	}
	return os.WriteFile(path, page.Bytes(), 0o666)
}
