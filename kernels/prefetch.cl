/* Into the second-level cache. OpenCL's own prefetch does nothing on PoCL, which compiles for the host. */
#if defined(__x86_64__) || defined(__aarch64__)
#define PREFETCH(pointer) __builtin_prefetch((const void *)(size_t)(pointer), 0, 2)
#else
#define PREFETCH(pointer)
#endif
