#include "support/test.h"

#include "base/host.h"
#include "model/model.h"
#include "support/proto.h"

enum { DIMS = 1, TYPE = 2, FLOATS = 4, INT32S = 5, INT64S = 7, RAW = 9, DOUBLES = 10, UINT64S = 11 };

static Trap trap;
static Arena arena = {.trap = &trap};
static fusecl_error error;

static const HostTensor *read_tensor(Bytes bytes)
{
    host_read(&arena.host, NULL, NULL);
    ON_FAILURE (&trap, &error)
        return NULL;
    return onnx_read_tensor(&arena, bytes.at, bytes.size);
}

static Bytes vector(Type type, int64_t length, Bytes data)
{
    return CAT(proto_int(DIMS, length), proto_int(TYPE, type), data);
}

static const void *assert_holds(Bytes bytes, Bytes elements)
{
    const HostTensor *tensor = read_tensor(bytes);
    if (!tensor)
        fail_msg("%s", error.message);
    assert_int_equal(type_bytes(tensor->type, tensor->count), elements.size);
    assert_memory_equal(tensor->data, elements.at, elements.size);
    return tensor->data;
}

static void assert_refused(Bytes bytes, const char *message)
{
    assert_null(read_tensor(bytes));
    assert_contains(error.message, message);
}

static Bytes pair(Type type, int field, int64_t first, int64_t second)
{
    int per_entry = fusecl_type_bits(type) < 8 ? 8 / fusecl_type_bits(type) : 1;
    return vector(type, per_entry + 1, MESSAGE(field, proto_varint(first), proto_varint(second)));
}

TEST(typed_fields_give_the_bytes_of_raw_data)
{
    assert_holds(pair(FUSECL_BOOL, INT32S, 0, 256), ARRAY(uint8_t, 0, 1));
    assert_holds(pair(FUSECL_INT8, INT32S, -128, 127), ARRAY(int8_t, -128, 127));
    assert_holds(pair(FUSECL_UINT16, INT32S, 65535, 1), ARRAY(uint16_t, 65535, 1));
    assert_holds(pair(FUSECL_INT32, INT32S, INT32_MIN, 5), ARRAY(int32_t, INT32_MIN, 5));
    assert_holds(pair(FUSECL_INT64, INT64S, INT64_MIN, -1), ARRAY(int64_t, INT64_MIN, -1));
    assert_holds(pair(FUSECL_UINT32, UINT64S, UINT32_MAX, 0), ARRAY(uint32_t, UINT32_MAX, 0));
    assert_holds(pair(FUSECL_UINT64, UINT64S, -1, 2), ARRAY(uint64_t, UINT64_MAX, 2));
    assert_holds(pair(FUSECL_FLOAT16, INT32S, 0x3C00, 0xC000), ARRAY(uint16_t, 0x3C00, 0xC000));
    assert_holds(pair(FUSECL_FLOAT8E5M2, INT32S, 0x3C, 0xC0), ARRAY(uint8_t, 0x3C, 0xC0));
    assert_holds(pair(FUSECL_INT4, INT32S, 0xF1, 0x07), ARRAY(uint8_t, 0xF1, 0x07));
    assert_holds(pair(FUSECL_UINT2, INT32S, 0xE4, 0x03), ARRAY(uint8_t, 0xE4, 0x03));
    assert_holds(vector(FUSECL_FLOAT64, 2, MESSAGE(DOUBLES, ARRAY(double, 0.1, -2))), ARRAY(double, 0.1, -2));
}

TEST(weights_are_not_copied)
{
    Bytes elements = ARRAY(float, 1, 2, 3);
    Bytes raw = vector(FUSECL_FLOAT32, 3, proto_bytes(RAW, elements));
    Bytes packed = vector(FUSECL_FLOAT32, 3, proto_bytes(FLOATS, elements));
    assert_ptr_equal(assert_holds(raw, elements), raw.at + raw.size - elements.size);
    assert_ptr_equal(assert_holds(packed, elements), packed.at + packed.size - elements.size);
}

TEST(every_legal_encoding_is_read)
{
    Bytes chunks = CAT(MESSAGE(FLOATS, ARRAY(float, 1, 2)), proto_string(99, "unknown"),
                       proto_float(FLOATS, 3), MESSAGE(FLOATS, NOTHING), MESSAGE(FLOATS, ARRAY(float, 4)));
    Bytes dims = MESSAGE(DIMS, proto_varint(2), proto_varint(2));
    Bytes retyped = CAT(proto_int(TYPE, FUSECL_INT8), proto_int(TYPE, FUSECL_FLOAT32));
    assert_holds(CAT(chunks, retyped, dims), ARRAY(float, 1, 2, 3, 4));
    assert_holds(vector(FUSECL_FLOAT32, 1, CAT(MESSAGE(RAW, ARRAY(float, 7)), proto_float(FLOATS, 8))),
                 ARRAY(float, 7));
    assert_holds(vector(FUSECL_FLOAT32, 0, NOTHING), NOTHING);
    assert_holds(CAT(proto_int(TYPE, FUSECL_INT64), proto_int(INT64S, 9)), ARRAY(int64_t, 9));
}

TEST(bad_tensors_are_refused_by_name)
{
    assert_refused(vector(FUSECL_FLOAT32, 3, MESSAGE(RAW, ARRAY(float, 1))),
                   "float32[3] needs 12 bytes of data, but has 4");
    assert_refused(vector(FUSECL_INT64, 1LL << 39, proto_int(INT64S, 1)), "entries of data, but has 1");
    assert_refused(vector(FUSECL_FLOAT32, -1, NOTHING), "dimension of -1");
    assert_refused(vector(FUSECL_FLOAT32, 1LL << 32, proto_int(DIMS, 1LL << 32)), "limit");
    assert_refused(vector(FUSECL_FLOAT32, 1, MESSAGE(DIMS, LITERAL("\1\1\1\1\1\1\1\1\1\1"))), "rank 11");
    assert_refused(vector(8, 0, NOTHING), "string tensors");
    assert_refused(vector(14, 0, NOTHING), "complex64 tensors");
    assert_refused(vector(99, 0, NOTHING), "element type 99");
    assert_refused(proto_int(DIMS, 1), "no element type");
    assert_refused(vector(FUSECL_FLOAT32, 1, proto_int(14, 1)), "external data");
    assert_refused(vector(FUSECL_FLOAT32, 1, MESSAGE(FLOATS, LITERAL("abc"))), "damaged");
}

static int free_all(void **state)
{
    arena_free(&arena);
    return proto_free(state);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(typed_fields_give_the_bytes_of_raw_data),
        cmocka_unit_test(weights_are_not_copied),
        cmocka_unit_test(every_legal_encoding_is_read),
        cmocka_unit_test(bad_tensors_are_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, free_all);
}
