/* Mutates one field of a message, at any depth, and mends the lengths around it. Changes to bytes alone would
 * seldom get past the parser. */
#include "fuzz.h"
#include "support/proto.h"

#include <pb_decode.h>
#include <stdlib.h>
#include <string.h>

typedef struct Field {
    Bytes whole, contents;
    uint32_t number;
    pb_wire_type_t type;
} Field;

static size_t roll(unsigned *seed, size_t sides)
{
    return (size_t)rand_r(seed) % sides;
}

/* Any one of its fields. False if it is not a message. */
static bool pick_field(Bytes message, unsigned *seed, Field *picked)
{
    pb_istream_t stream = pb_istream_from_buffer((const pb_byte_t *)message.at, message.size);
    size_t total = 0;
    while (stream.bytes_left) {
        const char *end = message.at + message.size;
        Field field = {.whole.at = end - stream.bytes_left};
        uint32_t length = 0;
        if (!pb_decode_tag(&stream, &field.type, &field.number, &(bool){0}) || !field.number ||
            field.number > 25 ||
            !(field.type == PB_WT_STRING
                  ? pb_decode_varint32(&stream, &length) && pb_read(&stream, NULL, length)
                  : pb_skip_field(&stream, field.type)))
            return false;
        field.whole.size = (size_t)(end - stream.bytes_left - field.whole.at);
        field.contents = (Bytes){end - stream.bytes_left - length, length};
        size_t weight = 8 + (length < 200 ? length : 200);
        if (roll(seed, total += weight) < weight)
            *picked = field;
    }
    return total;
}

/* Small, or beside a power of two. */
static int64_t odd_number(unsigned *seed)
{
    static const int POWERS[] = {4, 8, 12, 16, 20, 31, 32, 40, 62, 63};
    if (roll(seed, 3))
        return (int64_t)roll(seed, roll(seed, 4) ? 9 : 30) - 2;
    uint64_t number = (UINT64_C(1) << POWERS[roll(seed, COUNT_OF(POWERS))]) + roll(seed, 3) - 1;
    return (int64_t)(roll(seed, 4) ? number : -number);
}

static Bytes mutated_bytes(Bytes bytes, unsigned *seed)
{
    Bytes copy = CAT(bytes, LITERAL("room to grow"));
    if (bytes.size && bytes.size % 8 == 0 && roll(seed, 4)) { /* perhaps a tensor of int64 */
        memcpy((char *)copy.at + roll(seed, bytes.size / 8) * 8, &(int64_t){odd_number(seed)}, 8);
        return (Bytes){copy.at, bytes.size};
    }
    return (Bytes){copy.at, LLVMFuzzerMutate((uint8_t *)copy.at, bytes.size, copy.size)};
}

static Bytes mutated(Bytes message, unsigned *seed)
{
    Field field = {0};
    if (!roll(seed, 50) || !pick_field(message, seed, &field))
        return mutated_bytes(message, seed);
    Bytes before = {message.at, (size_t)(field.whole.at - message.at)};
    Bytes after = {field.whole.at + field.whole.size, message.size - before.size - field.whole.size};
    size_t choice = roll(seed, 24);
    Bytes changed = choice == 0                  ? NOTHING
                    : choice == 1                ? CAT(field.whole, field.whole)
                    : field.type == PB_WT_VARINT ? proto_int((int)field.number, odd_number(seed))
                    : field.type == PB_WT_STRING
                        ? proto_bytes((int)field.number, mutated(field.contents, seed))
                        : mutated_bytes(field.whole, seed);
    return CAT(before, changed, after);
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed)
{
    Bytes message = mutated((Bytes){(const char *)bytes, size}, &seed);
    if (message.size <= capacity)
        memcpy(bytes, message.at, size = message.size);
    proto_free(NULL);
    return size;
}
