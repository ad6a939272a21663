# Compiles kernel.cu, in the current folder, to kernel.so for the CPU. The arguments go to the compiler.
# A misaligned access, which a GPU refuses, and an index past the end of an array both trap.
set -e
{
	sed -nE 's/.* (group_mma[0-9]+)\(.*\.m64n([0-9]+)k16\.f32\.(b?f16).*/STANDIN_GROUP_PRODUCT(\1, \2, \3)/p' kernel.cu
	echo '#include "kernel.cu"'
	sed -nE 's/.*__global__.* ([A-Za-z0-9_]+)\([^()]*\) *\{.*/STANDIN_KERNEL(\1)/p' kernel.cu
} | g++ -xc++ -std=c++17 -O1 -w -pipe -shared -fPIC -s -fvisibility=hidden -fno-exceptions -fno-strict-aliasing \
	-fsanitize=alignment,bounds -fsanitize-undefined-trap-on-error -nodefaultlibs \
	-include "$(dirname "$0")/language.h" "$@" - -o kernel.so -lm -lc -lgcc
