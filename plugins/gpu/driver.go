package gpu

import (
	"embed"
	"regexp"
)

//go:embed driver
var driverFiles embed.FS

// DriverSource returns the driver as the one C file that the host compiles.
func DriverSource() string {
	main, _ := driverFiles.ReadFile("driver/main.c") // embedded files cannot fail to be read
	include := regexp.MustCompile(`(?m)^#include "(.*)"$`)
	return string(include.ReplaceAllFunc(main, func(line []byte) []byte {
		if text, err := driverFiles.ReadFile("driver/" + string(include.FindSubmatch(line)[1])); err == nil {
			return text
		}
		return line // the host's driver.h
	}))
}
