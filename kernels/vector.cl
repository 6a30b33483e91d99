/* The vector that starts at an element, at any alignment. PoCL writes vloadN and vstoreN as N scalar
 * accesses, which LLVM then spends most of its time joining again: up to seven times as long for a whole
 * kernel. */
#define VECTOR(space, type, element) ((space struct __attribute__((packed)) { type v; } *)&(element))->v
