#include "model/wire.h"

#include <pb_decode.h>
#include <string.h>

typedef struct Field {
    uint32_t number;
    pb_wire_type_t type;
    uint64_t bits;
    Message contents;
} Field;

static const pb_wire_type_t WIRE_TYPES[] = {
    [VARINT] = PB_WT_VARINT,
    [FIXED32] = PB_WT_32BIT,
    [FIXED64] = PB_WT_64BIT,
};

_Noreturn static void fail_damaged(Message message)
{
    fail(message.arena->trap, FUSECL_INVALID_MODEL, "the data is truncated or damaged, or is not ONNX");
}

static Message take(Message *rest, size_t size)
{
    Message taken = {rest->arena, rest->bytes, size};
    rest->bytes += size;
    rest->size -= size;
    return taken;
}

static bool take_number(Message *rest, pb_wire_type_t type, uint64_t *bits)
{
    pb_istream_t stream = pb_istream_from_buffer(rest->bytes, rest->size);
    uint32_t narrow = 0;
    bool taken = type == PB_WT_VARINT  ? pb_decode_varint(&stream, bits)
                 : type == PB_WT_64BIT ? pb_decode_fixed64(&stream, bits)
                                       : type == PB_WT_32BIT && pb_decode_fixed32(&stream, &narrow);
    if (type == PB_WT_32BIT)
        *bits = narrow;
    take(rest, rest->size - stream.bytes_left);
    return taken;
}

static bool take_field(Message *rest, Field *field)
{
    pb_istream_t stream = pb_istream_from_buffer(rest->bytes, rest->size);
    bool at_end;
    if (!pb_decode_tag(&stream, &field->type, &field->number, &at_end) || !field->number)
        return false;
    take(rest, rest->size - stream.bytes_left);
    if (field->type != PB_WT_STRING)
        return take_number(rest, field->type, &field->bits);
    if (!take_number(rest, PB_WT_VARINT, &field->bits) || field->bits > rest->size)
        return false;
    field->contents = take(rest, (size_t)field->bits);
    return true;
}

static bool find_field(Message *rest, int number, Field *field)
{
    while (rest->size) {
        if (!take_field(rest, field))
            fail_damaged(*rest);
        if (field->number == (uint32_t)number)
            return true;
    }
    return false;
}

bool wire_is_whole(Message message)
{
    Field field;
    while (message.size)
        if (!take_field(&message, &field))
            return false;
    return true;
}

bool wire_has(Message message, int field)
{
    Field found;
    return find_field(&message, field, &found);
}

bool wire_next(Message *rest, int field, Message *entry)
{
    Field found;
    if (!find_field(rest, field, &found))
        return false;
    if (found.type != PB_WT_STRING)
        fail_damaged(*rest);
    *entry = found.contents;
    return true;
}

bool wire_next_number(Numbers *numbers, uint64_t *bits)
{
    pb_wire_type_t type = WIRE_TYPES[numbers->encoding];
    while (!numbers->packed.size) {
        Field found;
        if (!find_field(&numbers->rest, numbers->field, &found))
            return false;
        if (found.type == type) {
            *bits = found.bits;
            return true;
        }
        if (found.type != PB_WT_STRING)
            fail_damaged(numbers->rest);
        numbers->packed = found.contents;
    }
    if (!take_number(&numbers->packed, type, bits))
        fail_damaged(numbers->rest);
    return true;
}

int64_t wire_count(Numbers numbers)
{
    int64_t count = 0;
    for (uint64_t bits; wire_next_number(&numbers, &bits);)
        count++;
    return count;
}

int64_t wire_int(Message message, int field, int64_t absent)
{
    Numbers numbers = {.rest = message, .field = field, .encoding = VARINT};
    int64_t value = absent;
    for (uint64_t bits; wire_next_number(&numbers, &bits);)
        value = (int64_t)bits;
    return value;
}

Message wire_bytes(Message message, int field)
{
    Message last = {.arena = message.arena};
    FOR_EACH (entry, message, field)
        last = entry;
    return last;
}

Message wire_sole_bytes(Message message, int field)
{
    Field found;
    bool sole =
        find_field(&message, field, &found) && found.type == PB_WT_STRING && !wire_has(message, field);
    return sole ? found.contents : (Message){.arena = message.arena};
}

const char *wire_text(Message contents)
{
    if (!contents.size)
        return "";
    if (memchr(contents.bytes, 0, contents.size))
        fail(contents.arena->trap, FUSECL_INVALID_MODEL, "a name or a string holds a NUL byte");
    return memcpy(arena_alloc(contents.arena, contents.size + 1, 1), contents.bytes, contents.size);
}

const char *wire_string(Message message, int field)
{
    return wire_text(wire_bytes(message, field));
}

/* Protobuf defines the merge of messages as the concatenation of their bytes. */
Message wire_message(Message message, int field)
{
    Message merged = {.arena = message.arena};
    size_t size = 0;
    FOR_EACH (part, message, field) {
        merged = part;
        size += part.size;
    }
    if (merged.size == size)
        return merged;
    uint8_t *bytes = arena_alloc(message.arena, size, 1), *end = bytes;
    FOR_EACH (part, message, field) {
        memcpy(end, part.bytes, part.size);
        end += part.size;
    }
    return (Message){message.arena, bytes, size};
}
