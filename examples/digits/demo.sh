#!/bin/sh
# Compiles a digit classifier, calls it from C, then edits the model twice and rebuilds. `make demo` runs this.
set -eu
cd "$(dirname "$0")/../.."

example=examples/digits
work=out/demo
rm -rf $work
mkdir -p $work
export MODELC_CACHE_DIR="$PWD/$work/cache"

say() { printf '\n== %s\n' "$1"; }
show() {
	printf '$ %s\n' "$*"
	"$@"
}
build() {
	show cp "$example/$1" $work/digits.onnx
	show bin/modelc build $work/digits.onnx -o $work/lib
}
classify() {
	printf '$ %s\n' "$work/classify < $example/digits.txt"
	$work/classify <$example/digits.txt
}

say "Compile a briefly trained model, with an empty cache"
build first.onnx

say "Link a C program to it, and read these digits"
show cc $example/classify.c -I$work/lib -L$work/lib -ldigits -Wl,-rpath,"$PWD/$work/lib" -o $work/classify
cat $example/digits.txt
classify

say "Train it for longer: new weights compile nothing, and the library's bytes stay the same"
cp $work/lib/libdigits.so $work/before.so
build retrained.onnx
show cmp $work/before.so $work/lib/libdigits.so
classify

say "Swap one ReLU for a leaky ReLU: only the partition that holds it is compiled"
build leaky.onnx
classify
