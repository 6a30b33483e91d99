#include "base/type.h"

#include "base/arith.h"
#include "base/text.h"

#include <inttypes.h>

typedef struct TypeInfo {
    const char *name;
    int bits;
    enum { UNSIGNED, SIGNED, FLOATING } kind;
} TypeInfo;

static const TypeInfo TYPES[] = {
    [FUSECL_UNDEFINED] = {"undefined", 0, UNSIGNED},
    [FUSECL_BOOL] = {"bool", 8, UNSIGNED},
    [FUSECL_UINT2] = {"uint2", 2, UNSIGNED},
    [FUSECL_UINT4] = {"uint4", 4, UNSIGNED},
    [FUSECL_UINT8] = {"uint8", 8, UNSIGNED},
    [FUSECL_UINT16] = {"uint16", 16, UNSIGNED},
    [FUSECL_UINT32] = {"uint32", 32, UNSIGNED},
    [FUSECL_UINT64] = {"uint64", 64, UNSIGNED},
    [FUSECL_INT2] = {"int2", 2, SIGNED},
    [FUSECL_INT4] = {"int4", 4, SIGNED},
    [FUSECL_INT8] = {"int8", 8, SIGNED},
    [FUSECL_INT16] = {"int16", 16, SIGNED},
    [FUSECL_INT32] = {"int32", 32, SIGNED},
    [FUSECL_INT64] = {"int64", 64, SIGNED},
    [FUSECL_FLOAT4E2M1] = {"float4e2m1", 4, FLOATING},
    [FUSECL_FLOAT8E4M3FN] = {"float8e4m3fn", 8, FLOATING},
    [FUSECL_FLOAT8E4M3FNUZ] = {"float8e4m3fnuz", 8, FLOATING},
    [FUSECL_FLOAT8E5M2] = {"float8e5m2", 8, FLOATING},
    [FUSECL_FLOAT8E5M2FNUZ] = {"float8e5m2fnuz", 8, FLOATING},
    [FUSECL_FLOAT8E8M0] = {"float8e8m0", 8, FLOATING},
    [FUSECL_BFLOAT16] = {"bfloat16", 16, FLOATING},
    [FUSECL_FLOAT16] = {"float16", 16, FLOATING},
    [FUSECL_FLOAT32] = {"float32", 32, FLOATING},
    [FUSECL_FLOAT64] = {"float64", 64, FLOATING},
    /* ONNX has these, so messages need their names. */
    [8] = {"string", 0, UNSIGNED},
    [14] = {"complex64", 0, UNSIGNED},
    [15] = {"complex128", 0, UNSIGNED},
};

static const TypeInfo *info(Type type)
{
    return &TYPES[(unsigned)type < (unsigned)COUNT_OF(TYPES) ? type : FUSECL_UNDEFINED];
}

const char *fusecl_type_name(fusecl_type type)
{
    return info(type)->name;
}

int fusecl_type_bits(fusecl_type type)
{
    return info(type)->bits;
}

bool type_is_float(Type type)
{
    return info(type)->kind == FLOATING;
}

bool type_is_signed(Type type)
{
    return info(type)->kind == SIGNED;
}

bool type_is_byte(Type type)
{
    return type == FUSECL_INT8 || type == FUSECL_UINT8;
}

int64_t type_bytes(Type type, int64_t count)
{
    return ceil_div(saturating_mul(count, info(type)->bits), 8);
}

int64_t dims_count(Trap *trap, fusecl_status status, int rank, const int64_t *dims)
{
    if (rank < 0 || rank > MAX_TENSOR_RANK)
        fail(trap, status, "a tensor has rank %d, and the limit is %d", rank, MAX_TENSOR_RANK);
    int64_t count = 1;
    for (int axis = 0; axis < rank; axis++) {
        if (dims[axis] < 0 || dims[axis] > MAX_TENSOR_ELEMENTS)
            fail(trap, status, "a tensor has a dimension of %" PRId64, dims[axis]);
        count = saturating_mul(count, dims[axis]);
    }
    if (count > MAX_TENSOR_ELEMENTS)
        fail(trap, status, "a tensor has more than the limit of %" PRId64 " elements", MAX_TENSOR_ELEMENTS);
    return count;
}

const char *dims_describe(Arena *arena, Type type, int rank, const int64_t *dims)
{
    Text text = {.arena = arena};
    text_printf(&text, "%s[", fusecl_type_name(type));
    for (int axis = 0; axis < rank; axis++)
        text_printf(&text, "%s%" PRId64, axis ? "," : "", dims[axis]);
    text_printf(&text, "]");
    return text_string(&text);
}
