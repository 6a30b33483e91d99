/* Choosing among devices that this machine lacks, through a stand-in driver. */
#include "base/host.h"
#include "runtime/probe.h"
#include "support/test.h"

typedef struct Fake {
    const char *name, *vendor;
    cl_device_type type;
    cl_uint units, is_unified;
    const char *language;
} Fake;

static const Fake CPU = {"Many-core CPU", "Acme", CL_DEVICE_TYPE_CPU, 64, true, "OpenCL C 1.2"};
static const Fake MALI = {"Mali-G78 r1p1", "ARM", CL_DEVICE_TYPE_GPU, 20, true, "OpenCL C 3.0"};
static const Fake ADRENO = {"QUALCOMM Adreno(TM)", "QUALCOMM", CL_DEVICE_TYPE_GPU, 3, true, "OpenCL C 2.0"};
static const Fake IRIS = {"Iris Xe", "Intel(R) Corporation", CL_DEVICE_TYPE_GPU, 96, true, "OpenCL C 1.2"};
static const Fake RADEON = {"Radeon RX 6800", "AMD", CL_DEVICE_TYPE_GPU, 30, false, "OpenCL C 2.0"};
static const Fake ANCIENT = {"Ancient GPU", "Acme", CL_DEVICE_TYPE_GPU, 99, false, "OpenCL C 1.1"};

static const char *extensions = "";

static const Fake MUTE = {"Mute GPU", "Acme", CL_DEVICE_TYPE_GPU, 99, false, "OpenCL C 1.2"};

/* Each platform has one device, or none for NULL. */
static const Fake *const *platforms;
static cl_uint platform_count;

static cl_int get_platforms(cl_uint room, cl_platform_id *ids, cl_uint *count)
{
    for (cl_uint i = 0; i < room; i++)
        ids[i] = (cl_platform_id)&platforms[i];
    if (count)
        *count = platform_count;
    return CL_SUCCESS;
}

static cl_int get_devices(cl_platform_id platform, cl_device_type type, cl_uint room, cl_device_id *ids,
                          cl_uint *count)
{
    (void)type;
    const Fake *fake = *(const Fake **)platform;
    if (room)
        *ids = (cl_device_id)fake;
    if (count)
        *count = fake != NULL;
    return fake ? CL_SUCCESS : CL_DEVICE_NOT_FOUND;
}

static cl_int answer(const void *value, size_t size, void *result, size_t *result_size)
{
    if (result)
        memcpy(result, value, size);
    if (result_size)
        *result_size = size;
    return CL_SUCCESS;
}

static cl_int get_platform_info(cl_platform_id platform, cl_platform_info what, size_t room, void *result,
                                size_t *size)
{
    (void)platform, (void)what, (void)room;
    return answer("fake", sizeof "fake", result, size);
}

static cl_int get_device_info(cl_device_id id, cl_device_info what, size_t room, void *result, size_t *size)
{
    (void)room;
    const Fake *fake = (const Fake *)id;
    switch (what) {
    case CL_DEVICE_NAME: return answer(fake->name, strlen(fake->name) + 1, result, size);
    case CL_DEVICE_VENDOR: return answer(fake->vendor, strlen(fake->vendor) + 1, result, size);
    case CL_DEVICE_OPENCL_C_VERSION: return answer(fake->language, strlen(fake->language) + 1, result, size);
    case CL_DEVICE_EXTENSIONS: return answer(extensions, strlen(extensions) + 1, result, size);
    case CL_DEVICE_TYPE: return answer(&fake->type, sizeof fake->type, result, size);
    case CL_DEVICE_MAX_COMPUTE_UNITS: return answer(&fake->units, sizeof(cl_uint), result, size);
    case CL_DEVICE_HOST_UNIFIED_MEMORY: return answer(&fake->is_unified, sizeof(cl_uint), result, size);
    case CL_DEVICE_MAX_CLOCK_FREQUENCY:
    case CL_DEVICE_AVAILABLE:
    case CL_DEVICE_COMPILER_AVAILABLE:
    case CL_DEVICE_ENDIAN_LITTLE: return answer(&(cl_uint){1}, sizeof(cl_uint), result, size);
    default: return fake == &MUTE ? CL_INVALID_VALUE : answer("", 1, result, size);
    }
}

static const Driver DRIVER = {.GetPlatformIDs = get_platforms,
                              .GetPlatformInfo = get_platform_info,
                              .GetDeviceIDs = get_devices,
                              .GetDeviceInfo = get_device_info};

typedef struct Choice {
    const Fake *device;
    Target target;
    fusecl_error error;
} Choice;

static void try_choose(Arena *arena, const char *name, Choice *choice)
{
    ON_FAILURE (arena->trap, &choice->error)
        return;
    const Hardware *chosen = probe_choose(arena, probe_devices(arena, &DRIVER), name);
    choice->device = (const Fake *)chosen->id;
    choice->target = chosen->target;
}

static Choice choose(const char *name, const Fake *const *fakes, cl_uint count)
{
    platforms = fakes;
    platform_count = count;
    Trap trap;
    Arena arena = {.trap = &trap};
    host_read(&arena.host, NULL, NULL);
    Choice choice = {0};
    try_choose(&arena, name, &choice);
    arena_free(&arena);
    platforms = NULL;
    return choice;
}

#define CHOOSE(name, ...) \
    choose(name, (const Fake *[]){__VA_ARGS__}, COUNT_OF(((const Fake *[]){__VA_ARGS__})))

TEST(the_default_is_the_best_gpu_else_a_cpu)
{
    assert_ptr_equal(CHOOSE(NULL, &CPU, &IRIS, &RADEON).device, &RADEON);
    assert_ptr_equal(CHOOSE(NULL, &CPU, &ADRENO, &MALI).device, &MALI);
    assert_ptr_equal(CHOOSE(NULL, NULL, &ANCIENT, &MUTE, &CPU).device, &CPU);
}

TEST(a_short_number_is_a_position_and_a_long_one_a_name)
{
    assert_ptr_equal(CHOOSE("1", NULL, &RADEON, &CPU).device, &CPU);
    assert_ptr_equal(CHOOSE("6800", &CPU, &RADEON).device, &RADEON);
    assert_ptr_equal(CHOOSE("iris", &RADEON, &IRIS).device, &IRIS);
}

TEST(each_gpu_gets_its_own_family)
{
    assert_int_equal(CHOOSE(NULL, &CPU).target.family, FAMILY_CPU);
    assert_int_equal(CHOOSE(NULL, &MALI).target.family, FAMILY_MALI);
    assert_int_equal(CHOOSE(NULL, &ADRENO).target.family, FAMILY_ADRENO);
    assert_int_equal(CHOOSE(NULL, &IRIS).target.family, FAMILY_INTEL);
    assert_int_equal(CHOOSE(NULL, &RADEON).target.family, FAMILY_AMD);
}

TEST(a_name_tells_the_generation)
{
    static const struct {
        const char *name, *vendor;
        Core core;
    } NAMED[] = {{"Mali-T860", "ARM", CORE_MIDGARD},
                 {"Mali-G52 r1p0", "ARM", CORE_BIFROST},
                 {"Mali-G710", "ARM", CORE_VALHALL},
                 {"Adreno (TM) 540", "QUALCOMM", CORE_ADRENO_5},
                 {"QUALCOMM Adreno(TM)", "QUALCOMM", CORE_ADRENO_6},
                 {"Intel(R) Arc(TM) A770", "Intel(R) Corporation", CORE_XE_HPG},
                 {"gfx90a", "AMD", CORE_GCN},
                 {"gfx1100", "AMD", CORE_RDNA},
                 {"GeForce RTX 3060", "NVIDIA Corporation", CORE_NVIDIA},
                 {"Apple M1", "Apple", CORE_APPLE},
                 {"PowerVR GE8320", "Imagination Technologies", CORE_POWERVR},
                 {"New GPU", "Acme", CORE_UNKNOWN}};
    for (int i = 0; i < COUNT_OF(NAMED); i++) {
        Fake fake = {NAMED[i].name, NAMED[i].vendor, CL_DEVICE_TYPE_GPU, 4, true, "OpenCL C 1.2"};
        assert_int_equal(CHOOSE(NULL, &fake).target.core, NAMED[i].core);
    }
}

TEST(instructions_are_used_only_where_the_device_lists_them)
{
    static const struct {
        const char *extensions;
        Dots dots;
        bool has_block_reads;
    } LISTS[] = {{"cl_khr_integer_dot_product cl_arm_integer_dot_product_int8", DOTS_ARM, false},
                 {"cl_khr_integer_dot_product cl_intel_subgroups", DOTS_KHRONOS, false},
                 {"cl_intel_subgroups cl_intel_required_subgroup_size", DOTS_NONE, true},
                 {"", DOTS_NONE, false}};
    for (int i = 0; i < COUNT_OF(LISTS); i++) {
        extensions = LISTS[i].extensions;
        Target target = CHOOSE(NULL, &IRIS).target;
        assert_int_equal(target.dots, LISTS[i].dots);
        assert_int_equal(target.has_block_reads, LISTS[i].has_block_reads);
    }
}

TEST(without_a_usable_device_the_message_says_what_to_install)
{
    Choice choice = CHOOSE(NULL, NULL, &ANCIENT);
    assert_int_equal(choice.error.status, FUSECL_NO_DEVICE);
    assert_contains(choice.error.message, "'fake' was found, but offered no device");
    assert_contains(choice.error.message, "none of its devices can compile");
    assert_contains(choice.error.message, "pocl-opencl-icd");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_default_is_the_best_gpu_else_a_cpu),
        cmocka_unit_test(a_short_number_is_a_position_and_a_long_one_a_name),
        cmocka_unit_test(each_gpu_gets_its_own_family),
        cmocka_unit_test(a_name_tells_the_generation),
        cmocka_unit_test(instructions_are_used_only_where_the_device_lists_them),
        cmocka_unit_test(without_a_usable_device_the_message_says_what_to_install),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
