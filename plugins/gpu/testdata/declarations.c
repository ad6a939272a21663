/* Compiles only if what the driver declares of libcuda agrees with NVIDIA's header. */
#include <stddef.h>
#include <stdint.h>

#include <cuda.h>

#include "../driver/nvidia.h" /* C lets a typedef be repeated only with the same type */

#define SAME_SIZE(ours, theirs) _Static_assert(sizeof(ours) == sizeof(theirs) && _Alignof(ours) == _Alignof(theirs), #theirs);
#define SAME_PLACE(ours, theirs, field) \
  _Static_assert(offsetof(ours, field) == offsetof(theirs, field) && sizeof(((ours *)0)->field) == sizeof(((theirs *)0)->field), #field);

SAME_SIZE(launch_attribute, CUlaunchAttribute)
SAME_PLACE(launch_attribute, CUlaunchAttribute, id)
SAME_PLACE(launch_attribute, CUlaunchAttribute, value.programmaticStreamSerializationAllowed)

SAME_SIZE(launch_config, CUlaunchConfig)
#define CONFIG(field) SAME_PLACE(launch_config, CUlaunchConfig, field)
CONFIG(gridDimX) CONFIG(gridDimY) CONFIG(gridDimZ) CONFIG(blockDimX) CONFIG(blockDimY) CONFIG(blockDimZ)
CONFIG(sharedMemBytes) CONFIG(hStream) CONFIG(attrs) CONFIG(numAttrs)

#define SAME_VALUE(name, value) _Static_assert(name == value, #name);
CUDA_CONSTANTS(SAME_VALUE)

/* With the structures known to be alike, the signatures must be the same in NVIDIA's terms. */
#define launch_config CUlaunchConfig

/* The header renames a function whose meaning has changed, so a name that is a macro is an obsolete symbol. */
#define QUOTE(expanded) #expanded
#define SAME_FUNCTION(result, name, ...)                                                            \
  _Static_assert(__builtin_types_compatible_p(__typeof__(&name), result (*)(__VA_ARGS__)), #name); \
  _Static_assert(sizeof #name == sizeof QUOTE(name), #name " is obsolete");
CUDA_FUNCTIONS(SAME_FUNCTION)
