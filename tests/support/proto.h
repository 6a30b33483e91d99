/* Writes protobuf by hand, for tests of the reader. Pieces are joined with CAT, and live in one arena. */
#ifndef FUSECL_TESTS_SUPPORT_PROTO_H
#define FUSECL_TESTS_SUPPORT_PROTO_H

#include "base/arena.h"

typedef struct Bytes {
    const char *at;
    size_t size;
} Bytes;

/* Frees every piece. It has the form of a cmocka teardown. */
int proto_free(void **state);

#define LITERAL(string) ((Bytes){string, sizeof(string) - 1})
#define ARRAY(type, ...) ((Bytes){(const char *)(type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__})})
#define NOTHING LITERAL("")
#define CAT(...) proto_join(COUNT_OF(((Bytes[]){__VA_ARGS__})), (Bytes[]){__VA_ARGS__})
Bytes proto_join(int count, const Bytes *pieces);

Bytes proto_varint(int64_t value);
Bytes proto_int(int field, int64_t value);
Bytes proto_float(int field, float value);
Bytes proto_bytes(int field, Bytes contents);
Bytes proto_string(int field, const char *string);
/* One entry for each word, where "-" stands for the empty string. */
Bytes proto_words(int field, const char *words);
#define MESSAGE(field, ...) proto_bytes(field, CAT(__VA_ARGS__))

#endif
