/* Protobuf messages, read in place with nanopb's stream decoder. A message is asked for one field at a time,
 * so the order of fields does not matter and unknown ones cost nothing. Damage fails the arena's trap. */
#ifndef FUSECL_MODEL_WIRE_H
#define FUSECL_MODEL_WIRE_H

#include "base/arena.h"

/* A message, or the contents of a string field. One that is absent has no `bytes`, and reads as empty. */
typedef struct Message {
    Arena *arena;
    const uint8_t *bytes;
    size_t size;
} Message;

typedef enum Encoding { VARINT, FIXED32, FIXED64 } Encoding;

/* The entries of a repeated field of numbers, packed or not. Start with the first three members. */
typedef struct Numbers {
    Message rest;
    int field;
    Encoding encoding;
    Message packed;
} Numbers;

/* Whether the outermost fields are well formed. This alone never fails. */
bool wire_is_whole(Message message);
bool wire_has(Message message, int field);

/* Of a number or a string that occurs several times, the last counts. Messages merge. */
int64_t wire_int(Message message, int field, int64_t absent);
Message wire_bytes(Message message, int field);
const char *wire_string(Message message, int field);
Message wire_message(Message message, int field);

/* The contents of a field that occurs once, as bytes. Absent otherwise. */
Message wire_sole_bytes(Message message, int field);

/* A copy with a terminator. */
const char *wire_text(Message contents);

/* These take the next entry of a repeated field, and return false at its end. */
bool wire_next(Message *rest, int field, Message *entry);
bool wire_next_number(Numbers *numbers, uint64_t *bits);
int64_t wire_count(Numbers numbers);

/* Runs a statement for each entry of a repeated field of messages or strings. */
#define FOR_EACH(entry, message, field) \
    for (Message entry##_rest = (message), entry; wire_next(&entry##_rest, field, &entry);)

#endif
