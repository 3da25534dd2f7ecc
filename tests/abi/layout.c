/* Compiles only while the public headers agree with a recorded layout.def, on any 64-bit processor. check.sh includes
 * the headers, and puts the recording on the include path. */
#include <stddef.h>

#define SAME_TYPE(a, b) __builtin_types_compatible_p(a, b)

#define GROWS(name, size) _Static_assert(sizeof(struct name) >= (size), #name " has shrunk");
#define FIXED(name, size) _Static_assert(sizeof(struct name) == (size), #name " has no struct_size, so cannot grow");
#define FIELD(name, member, offset, ...)                                                                               \
    _Static_assert(offsetof(struct name, member) == (offset), #name "." #member " has moved");                         \
    _Static_assert(SAME_TYPE(__typeof__(((struct name *)0)->member), __VA_ARGS__), #name "." #member " is retyped");
#define TYPEDEF(name, ...) _Static_assert(SAME_TYPE(name, __VA_ARGS__), #name " is retyped");
#define CONSTANT(name, value) _Static_assert((unsigned long long)(name) == (value), #name " has a new value");

#include "layout.def"
