#include "support/proto.h"

#include "base/host.h"

#include <string.h>

static Arena arena;

int proto_free(void **state)
{
    (void)state;
    arena_free(&arena);
    return 0;
}

Bytes proto_join(int count, const Bytes *pieces)
{
    host_read(&arena.host, NULL, NULL);
    size_t size = 0;
    for (int i = 0; i < count; i++)
        size += pieces[i].size;
    char *joined = arena_alloc(&arena, size, 1), *end = joined;
    for (int i = 0; i < count; end += pieces[i++].size)
        memcpy(end, pieces[i].at, pieces[i].size);
    return (Bytes){joined, size};
}

Bytes proto_varint(int64_t value)
{
    char bytes[10];
    size_t size = 0;
    uint64_t rest = (uint64_t)value;
    for (; rest >= 0x80; rest >>= 7)
        bytes[size++] = (char)(rest | 0x80);
    bytes[size++] = (char)rest;
    return CAT({bytes, size});
}

Bytes proto_int(int field, int64_t value)
{
    return CAT(proto_varint(field << 3), proto_varint(value));
}

Bytes proto_float(int field, float value)
{
    return CAT(proto_varint(field << 3 | 5), ARRAY(float, value));
}

Bytes proto_bytes(int field, Bytes contents)
{
    return CAT(proto_varint(field << 3 | 2), proto_varint((int64_t)contents.size), contents);
}

Bytes proto_string(int field, const char *string)
{
    return proto_bytes(field, (Bytes){string, strlen(string)});
}

Bytes proto_words(int field, const char *words)
{
    Bytes entries = NOTHING;
    while (*(words += strspn(words, " "))) {
        size_t length = strcspn(words, " ");
        entries = CAT(entries, proto_bytes(field, (Bytes){words, *words == '-' ? 0 : length}));
        words += length;
    }
    return entries;
}
