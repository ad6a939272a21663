package cuda

import (
	"fmt"
	"slices"
	"strings"

	"modelc.dev/modelc/ir"
)

const inline = "static __device__ __forceinline__"

// hopper guards code for sm_90a. Whatever it guards has an equivalent for all other targets.
const hopper = "#ifdef WARPGROUPS"

// prelude returns the functions that wrap PTX instructions, the only place where any appears. A host that
// defines them in another way can run the rest of the source without a GPU.
func prelude(more []string) string {
	var b strings.Builder
	define := func(signature, body string, args ...any) {
		fmt.Fprintf(&b, "%s %s { %s }\n", inline, signature, fmt.Sprintf(body, args...))
	}
	b.WriteString("#define UNROLL _Pragma(\"unroll\")\n#ifdef __CUDA_ARCH__\nextern __shared__ __align__(1024) char shared_bytes[];\n")
	define("char *shared_memory()", "return shared_bytes;")
	define("unsigned shared_address(const void *p)", "return __cvta_generic_to_shared(p);")
	for _, pair := range [][2]string{{"wait", "wait"}, {"release", "launch_dependents"}} {
		define("void grid_"+pair[0]+"()", "\n#if __CUDA_ARCH__ >= 900\n  asm volatile(\"griddepcontrol.%s;\" ::: \"memory\");\n#endif\n", pair[1])
	}
	define("float widen_f16(unsigned short h)", `float x; asm("cvt.f32.f16 %%0, %%1;" : "=f"(x) : "h"(h)); return x;`)
	for _, d := range []ir.DType{ir.F16, ir.BF16} {
		define(fmt.Sprintf("unsigned pack_%s(float low, float high)", d),
			`unsigned r; asm("cvt.rn.%sx2.f32 %%0, %%1, %%2;" : "=r"(r) : "f"(high), "f"(low)); return r;`, d)
		define(fmt.Sprintf("void mma_%s(float *c, const unsigned *a, unsigned b0, unsigned b1)", d),
			`asm("mma.sync.aligned.m16n8k16.row.col.f32.%s.%[1]s.f32 {%s}, {%s}, {%%8, %%9}, {%[2]s};" : %[4]s : %s, "r"(b0), "r"(b1));`,
			d, list("%%%d", 0, 4), list("%%%d", 4, 8), list(`"+f"(c[%d])`, 0, 4), list(`"r"(a[%d])`, 0, 4))
	}
	for _, pair := range [][2]string{{"", ""}, {"_transposed", ".trans"}} {
		define("void load_matrices"+pair[0]+"(unsigned *r, const void *row)",
			`asm volatile("ldmatrix.sync.aligned.m8n8.x4%s.shared.b16 {%s}, [%%4];" : %s : "r"(shared_address(row)) : "memory");`,
			pair[1], list("%%%d", 0, 4), list(`"=r"(r[%d])`, 0, 4))
	}
	define("void copy_async(void *to, const void *from, bool valid)",
		`asm volatile("cp.async.cg.shared.global [%%0], [%%1], 16, %%2;" :: "r"(shared_address(to)), "l"(from), "r"(valid ? 16 : 0) : "memory");`)
	define("void copy_commit()", `asm volatile("cp.async.commit_group;" ::: "memory");`)
	b.WriteString("template <int N> ")
	define("void copy_wait()", `asm volatile("cp.async.wait_group %%0;" :: "n"(N) : "memory");`)
	b.WriteString("#ifdef __CUDA_ARCH_FEAT_SM90_ALL\n#define WARPGROUPS\n")
	define("void group_publish()", `asm volatile("fence.proxy.async.shared::cta;" ::: "memory");`)
	define("void group_begin()", `asm volatile("wgmma.fence.sync.aligned;" ::: "memory");`)
	define("void group_commit()", `asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");`)
	b.WriteString("template <int N> ")
	define("void group_wait()", `asm volatile("wgmma.wait_group.sync.aligned %%0;" :: "n"(N) : "memory");`)
	define("void group_settle(float &x)", `asm volatile("" : "+f"(x) :: "memory");`)
	// The PTX manual's matrix descriptor, for rows of 128 swizzled bytes in groups of 8 that are 1,024 bytes apart.
	define("unsigned long long group_matrix(const void *p, int chunks)",
		"return ((shared_address(p) & 0x3ffff) / 16 + chunks + (1 << 16)) | 64ull << 32 | 1ull << 62;")
	b.WriteString(strings.Join(more, "") + "#endif\n#endif\n")
	define("float widen_bf16(unsigned short h)", "return __uint_as_float((unsigned)h << 16);")
	return b.String()
}

// groupProduct returns the name of a function with which four warps start to add the product of a 64x16 matrix
// and a 16-row matrix of the given width to their sums.
func (g *generator) groupProduct(columns int64) string {
	name, sums := fmt.Sprintf("group_mma%d", columns), columns/2
	text := fmt.Sprintf(`%s void %s(float *c, unsigned long long a, unsigned long long b) { `+
		`asm volatile("wgmma.mma_async.sync.aligned.m64n%dk16.f32.%s.%[4]s {%s}, %s, 1, 1, 1, 0, 0;" : %s : "l"(a), "l"(b)); }`+"\n",
		inline, name, columns, g.operand, list("%%%d", 0, sums), list("%%%d", sums, sums+2), list(`"+f"(c[%d])`, 0, sums))
	if !slices.Contains(g.instructions, text) {
		g.instructions = append(g.instructions, text)
	}
	return name
}

// list formats each number in [from, to).
func list(format string, from, to int64) string {
	var items []string
	for i := from; i < to; i++ {
		items = append(items, fmt.Sprintf(format, i))
	}
	return strings.Join(items, ", ")
}
