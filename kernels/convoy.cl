/* Many steps in one launch, with a work-group for each core. See runtime/convoy.c for the table.
 *
 * A core takes its own part of a step's work-items, and then what is left of the others'. It starts on a step
 * only once all those before are done, and until then it holds nothing. So no core depends on another's
 * running: one that has waited too long just leaves, and whichever ends a step goes on to the next. The
 * atomics are Clang's, since those of OpenCL 1.2 order no other memory. */
#if defined(__x86_64__) || defined(__i386__)
#define RELAX __builtin_ia32_pause()
#elif defined(__aarch64__)
#define RELAX __builtin_arm_isb(15)
#else
#define RELAX
#endif

/* clang-format off */
#define EIGHT(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
#define BUFFERS(X) \
    EIGHT(X, a) EIGHT(X, b) EIGHT(X, c) EIGHT(X, d) EIGHT(X, e) EIGHT(X, f) EIGHT(X, g) EIGHT(X, h) \
    EIGHT(X, i) EIGHT(X, j) EIGHT(X, k) EIGHT(X, l) EIGHT(X, m) EIGHT(X, n) EIGHT(X, o)
#define PARAMETER(name) , global char *name
#define ELEMENT(name) name,
#define BUFFER(i) (global void *)(buffers[row[3 + i] & 255] + (row[3 + i] >> 8))
#define SIZE(i) row[3 + i]
#define LOCAL(offset) (local void *)(scratch + offset)

__attribute__((reqd_work_group_size(1, 1, 1)))
kernel void NAME(global ulong *table, int steps BUFFERS(PARAMETER))
/* clang-format on */
{
    enum { LINE = 16, PATIENCE = 1 << 19 };
    local char scratch[LOCAL_BYTES] __attribute__((aligned(64)));
    global char *buffers[] = {BUFFERS(ELEMENT)};
    uint cores = get_num_groups(0), own = get_group_id(0);
    global ulong *done = table;
    global const long *row = (global const long *)table + LINE * (cores + 1);
    ulong before = 0;
    for (ulong step = 0; step < steps; step++, before += row[1], row += row[2]) {
        for (int turns = 0; __atomic_load_n(done, __ATOMIC_ACQUIRE) < before; turns++) {
            if (turns == PATIENCE)
                return;
            RELAX;
        }
        ulong count = 0;
        for (uint k = 0, part = own; k < cores; k++, part = part + 1 < cores ? part + 1 : 0) {
            /* A part's counter has the step above the number of its work-items that are taken. */
            global ulong *counter = table + LINE * (part + 1);
            ulong first = row[1] * part / cores, length = row[1] * (part + 1) / cores - first;
            ulong seen = __atomic_load_n(counter, __ATOMIC_RELAXED);
            for (ulong next; (next = max(seen, step << 48)) < (step << 48) + length;) {
                if (!__atomic_compare_exchange_n(counter, &seen, next + 1, false, __ATOMIC_RELAXED,
                                                 __ATOMIC_RELAXED))
                    continue;
                size_t item = first + next - (step << 48);
                switch (row[0]) {
                    CASES
                }
                seen = next + 1;
                count++;
            }
        }
        if (count)
            __atomic_fetch_add(done, count, __ATOMIC_RELEASE);
    }
}
