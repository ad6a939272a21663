package runtime

import _ "embed"

// KernelHeader is the C declaration of the kernel ABI. Backends put it before the code that they generate.
//
//go:embed c/kernel.h
var KernelHeader string
