#include "runtime/probe.h"

#include "base/arith.h"
#include "base/text.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_KERNEL_ARGUMENTS = 255, MAX_WORK_DIMENSIONS = 16 };

/* A query that fails gives zero or the empty string, and rules the device out. One broken driver then does
 * not hide the others. */
typedef struct Probe {
    Arena *arena;
    const Driver *cl;
    cl_platform_id platform;
    cl_device_id id;
    cl_int *failure;
} Probe;

static void note(const Probe *probe, cl_int code)
{
    *probe->failure = code ? code : *probe->failure;
}

static cl_uint query_uint(const Probe *probe, cl_device_info what)
{
    cl_uint value = 0;
    note(probe, probe->cl->GetDeviceInfo(probe->id, what, sizeof value, &value, NULL));
    return value;
}

static cl_ulong query_ulong(const Probe *probe, cl_device_info what)
{
    cl_ulong value = 0;
    note(probe, probe->cl->GetDeviceInfo(probe->id, what, sizeof value, &value, NULL));
    return value;
}

/* Of a list of sizes, the first. */
static size_t query_size(const Probe *probe, cl_device_info what)
{
    size_t values[MAX_WORK_DIMENSIONS] = {0};
    note(probe, probe->cl->GetDeviceInfo(probe->id, what, sizeof values, values, NULL));
    return values[0];
}

static const char *query_string(const Probe *probe, cl_device_info what)
{
    size_t size = 0;
    note(probe, probe->cl->GetDeviceInfo(probe->id, what, 0, NULL, &size));
    char *string = NEW_ARRAY(probe->arena, char, size + 1);
    note(probe, probe->cl->GetDeviceInfo(probe->id, what, size, string, NULL));
    return string;
}

static const char *query_platform(const Probe *probe, cl_platform_info what)
{
    size_t size = 0;
    note(probe, probe->cl->GetPlatformInfo(probe->platform, what, 0, NULL, &size));
    char *string = NEW_ARRAY(probe->arena, char, size + 1);
    note(probe, probe->cl->GetPlatformInfo(probe->platform, what, size, string, NULL));
    return string;
}

/* In ASCII, whatever the locale. */
static int lower_case(char c)
{
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

static bool mentions(const char *text, const char *part)
{
    for (;; text++) {
        size_t same = 0;
        while (part[same] && lower_case(text[same]) == lower_case(part[same]))
            same++;
        if (!part[same] || !*text)
            return !part[same];
    }
}

static bool is_pocl(const char *platform)
{
    return mentions(platform, "Portable Computing Language");
}

static bool is_usable(const Probe *probe)
{
    const char *language = query_string(probe, CL_DEVICE_OPENCL_C_VERSION);
    return query_uint(probe, CL_DEVICE_AVAILABLE) && query_uint(probe, CL_DEVICE_COMPILER_AVAILABLE) &&
           query_uint(probe, CL_DEVICE_ENDIAN_LITTLE) && !mentions(language, "OpenCL C 1.0") &&
           !mentions(language, "OpenCL C 1.1");
}

static Family family_of(const fusecl_device_info *info)
{
    if (!info->is_gpu)
        return FAMILY_CPU;
    if (mentions(info->name, "mali") || mentions(info->name, "immortalis"))
        return FAMILY_MALI;
    if (mentions(info->name, "adreno") || mentions(info->vendor, "qualcomm"))
        return FAMILY_ADRENO;
    return mentions(info->vendor, "intel") ? FAMILY_INTEL : FAMILY_AMD;
}

/* The number that follows a name, as in "Adreno (TM) 616" or "gfx1030". 0 if there is none. */
static long model_after(const char *text, const char *name)
{
    const char *found = strstr(text, name), *rest = found ? found + strlen(name) : "";
    return strtol(rest + strspn(rest, " (TM)"), NULL, 10);
}

/* Older drivers give it only among their versions, as in "OpenCL C 2.0 Adreno(TM) 616". */
static long adreno_model(const fusecl_device_info *info)
{
    long model = model_after(info->name, "Adreno");
    return model ? model : model_after(info->versions, "Adreno");
}

static bool is_powervr(const fusecl_device_info *info)
{
    return mentions(info->name, "PowerVR") || mentions(info->vendor, "Imagination");
}

static Core mali_core(const char *name)
{
    long model = model_after(name, "Mali-G");
    bool is_bifrost = model == 31 || model == 51 || model == 52 || model == 71 || model == 72 || model == 76;
    return mentions(name, "Mali-T") ? CORE_MIDGARD : is_bifrost ? CORE_BIFROST : CORE_VALHALL;
}

/* AMD's own drivers name a device by its instruction set, which has four digits from RDNA on. */
static Core core_of(const fusecl_device_info *info)
{
    long adreno = adreno_model(info), radeon = model_after(info->name, "gfx");
    switch (family_of(info)) {
    case FAMILY_CPU: return CORE_UNKNOWN;
    case FAMILY_MALI: return mali_core(info->name);
    case FAMILY_ADRENO: return adreno && adreno < 600 ? CORE_ADRENO_5 : CORE_ADRENO_6;
    case FAMILY_INTEL: return mentions(info->name, "Arc") ? CORE_XE_HPG : CORE_XE;
    default: break;
    }
    if (radeon)
        return radeon < 1000 ? CORE_GCN : CORE_RDNA;
    return mentions(info->vendor, "NVIDIA")  ? CORE_NVIDIA
           : mentions(info->vendor, "Apple") ? CORE_APPLE
           : is_powervr(info)                ? CORE_POWERVR
                                             : CORE_UNKNOWN;
}

/* PoCL reports the host's abilities even when it compiles for an older CPU, which it then names. */
static Target as_compiled_for(Target target, const char *name)
{
    static const struct {
        const char *name;
        int width;
        bool has_fma;
    } OLDER[] = {{"-athlon64-", 4, false},    {"-core2-", 4, false},     {"-penryn-", 4, false},
                 {"-sandybridge-", 8, false}, {"-ivybridge-", 8, false}, {"-haswell-", 8, true}};
    for (int i = 0; i < COUNT_OF(OLDER); i++)
        if (mentions(name, OLDER[i].name)) {
            target.vector_width = OLDER[i].width;
            target.has_fma = OLDER[i].has_fma;
            target.dots = target.dots == DOTS_VNNI ? DOTS_PAIRS : target.dots;
        }
    return target;
}

/* PoCL's own CPU drivers compile for the host, with Clang's built-in functions. */
static bool compiles_for_host(const fusecl_device_info *info)
{
    return is_pocl(info->platform) && !info->is_gpu && !mentions(info->name, "remote");
}

static Dots dots_of(const fusecl_device_info *info, const char *extensions)
{
    if (compiles_for_host(info)) {
#ifdef __x86_64__
        return __builtin_cpu_supports("avx512vnni") ? DOTS_VNNI : DOTS_PAIRS;
#endif
    }
    return mentions(extensions, "cl_arm_integer_dot_product_int8") ? DOTS_ARM
           : mentions(extensions, "cl_khr_integer_dot_product")    ? DOTS_KHRONOS
                                                                   : DOTS_NONE;
}

/* Khronos's sub-groups came with OpenCL C 2.0. A device of OpenCL 3.0 need not have that version. */
static int sub_group_language(const Probe *probe, const char *extensions)
{
    const char *version = query_string(probe, CL_DEVICE_VERSION);
    if (!mentions(extensions, "cl_khr_subgroups"))
        return 0;
    return mentions(version, "OpenCL 3.")                                             ? 3
           : mentions(query_string(probe, CL_DEVICE_OPENCL_C_VERSION), "OpenCL C 2.") ? 2
                                                                                      : 0;
}

static Target target_of(const Probe *probe, const fusecl_device_info *info)
{
    const char *extensions = query_string(probe, CL_DEVICE_EXTENSIONS);
    cl_ulong max_allocation = query_ulong(probe, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
    cl_ulong floats = query_ulong(probe, CL_DEVICE_SINGLE_FP_CONFIG);
#ifdef __aarch64__
    bool is_arm64 = compiles_for_host(info);
#else
    bool is_arm64 = false;
#endif
    return (Target){
        .family = family_of(info),
        .core = core_of(info),
        .vector_width = (int)max64(4, query_uint(probe, CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT)),
        .compute_units = info->compute_units,
        .max_arguments =
            (int)min64((int64_t)(query_size(probe, CL_DEVICE_MAX_PARAMETER_SIZE) / 8), MAX_KERNEL_ARGUMENTS),
        .max_allocation = (int64_t)(max_allocation < SIZE_MAX / 2 ? max_allocation : SIZE_MAX / 2),
        .alignment = max64(1, query_uint(probe, CL_DEVICE_MEM_BASE_ADDR_ALIGN) / 8),
        .local_bytes = (int64_t)query_ulong(probe, CL_DEVICE_LOCAL_MEM_SIZE),
        .max_group_size = (int)min64(min64((int64_t)query_size(probe, CL_DEVICE_MAX_WORK_GROUP_SIZE),
                                           (int64_t)query_size(probe, CL_DEVICE_MAX_WORK_ITEM_SIZES)),
                                     INT_MAX),
        .max_texels = query_uint(probe, CL_DEVICE_IMAGE_SUPPORT)
                          ? (int64_t)query_size(probe, CL_DEVICE_IMAGE_MAX_BUFFER_SIZE)
                          : 0,
        .has_float16 = mentions(extensions, "cl_khr_fp16"),
        .has_float64 = mentions(extensions, "cl_khr_fp64"),
        .has_int64 = mentions(query_string(probe, CL_DEVICE_PROFILE), "FULL_PROFILE") ||
                     mentions(extensions, "cles_khr_int64"),
        .has_fma = floats & CL_FP_FMA || is_arm64, /* PoCL 3.1 does not own to it there */
        .is_arm64 = is_arm64,
        .has_exact_division = floats & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT,
        .has_vector_library = !info->is_gpu,
        .has_convoys = !info->is_gpu && is_pocl(info->platform),
        .sub_group_language = sub_group_language(probe, extensions),
        .dots = dots_of(info, extensions),
        .has_block_reads = mentions(extensions, "cl_intel_subgroups") &&
                           mentions(extensions, "cl_intel_required_subgroup_size"),
    };
}

static bool shares_memory(Probe optional)
{
    optional.failure = &(cl_int){0}; /* the second query is deprecated */
    return query_ulong(&optional, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU ||
           query_uint(&optional, CL_DEVICE_HOST_UNIFIED_MEMORY);
}

/* A GPU with memory of its own, then any GPU, then the rest; among those, the most cycles a second. */
static uint64_t merit_of(Probe optional, const fusecl_device_info *info)
{
    optional.failure = &(cl_int){0};
    uint64_t class = info->is_gpu ? 1 + !shares_memory(optional) : 0;
    return (class << 48) +
           (uint64_t)info->compute_units * query_uint(&optional, CL_DEVICE_MAX_CLOCK_FREQUENCY);
}

/* These are TensorFlow Lite's figures. It finds some GE8000s slower without frequent flushes, and that
 * Adrenos before the 630 have a small buffer for commands. clvk flushes by itself. */
static size_t flush_steps_of(const fusecl_device_info *info)
{
    if (!info->is_gpu || mentions(info->platform, "clvk"))
        return 0;
    if (is_powervr(info))
        return mentions(info->name, "GE8") ? 4 : 16;
    long adreno = adreno_model(info);
    return family_of(info) == FAMILY_MALI ? 24 : adreno > 0 && adreno < 630 ? 16 : 0;
}

/* As OpenCL 3.0 packs it; or 0. */
static cl_uint extension_version(const Probe *probe, const char *name)
{
    enum { EXTENSIONS_WITH_VERSION = 0x1060 };
    typedef struct Extension {
        cl_uint version;
        char name[64];
    } Extension;
    size_t size = 0;
    note(probe, probe->cl->GetDeviceInfo(probe->id, EXTENSIONS_WITH_VERSION, 0, NULL, &size));
    size_t count = size / sizeof(Extension);
    Extension *all = NEW_ARRAY(probe->arena, Extension, count);
    note(probe, probe->cl->GetDeviceInfo(probe->id, EXTENSIONS_WITH_VERSION, count * sizeof *all, all, NULL));
    for (size_t i = 0; i < count; i++)
        if (!strncmp(all[i].name, name, sizeof all[i].name))
            return all[i].version;
    return 0;
}

/* The extension's functions have changed between versions, so only those that are known will do. A CPU's
 * driver gains nothing: PoCL replays a recording as ordinary launches. */
static bool records(Probe optional, const fusecl_device_info *info)
{
    enum { OLDEST = 9 << 12, NEWEST = OLDEST + 8, REQUIRED_QUEUE_PROPERTIES = 0x12AA }; /* 0.9.0 to 0.9.8 */
    optional.failure = &(cl_int){0};
    if (!info->is_gpu || !optional.cl->GetExtensionFunctionAddressForPlatform)
        return false;
    cl_uint version = extension_version(&optional, "cl_khr_command_buffer");
    return version >= OLDEST && version <= NEWEST && !query_ulong(&optional, REQUIRED_QUEUE_PROPERTIES) &&
           !*optional.failure;
}

static Importer importer_of(const Driver *cl, const char *extensions)
{
    if (mentions(extensions, "cl_arm_import_memory_android_hardware_buffer") &&
        cl->GetExtensionFunctionAddressForPlatform)
        return IMPORTER_ARM;
    if (!mentions(extensions, "cl_qcom_android_ahardwarebuffer_host_ptr"))
        return IMPORTER_NONE;
    return mentions(extensions, "cl_qcom_ext_host_ptr_iocoherent") ? IMPORTER_QUALCOMM_COHERENT
                                                                   : IMPORTER_QUALCOMM;
}

/* PoCL has no query for whether its cache is on, so this reads the setting as PoCL does. */
static Saving saving_of(const fusecl_device_info *info)
{
    if (!is_pocl(info->platform))
        return SAVE_AT_ONCE;
    const char *setting = getenv("POCL_KERNEL_CACHE");
    return !setting || *setting == '1' ? SAVE_BITCODE : SAVE_AFTER_LAUNCH;
}

static Hardware describe(const Probe *probe)
{
    fusecl_device_info info = {
        .name = query_string(probe, CL_DEVICE_NAME),
        .vendor = query_string(probe, CL_DEVICE_VENDOR),
        .platform = query_platform(probe, CL_PLATFORM_NAME),
        .driver = query_string(probe, CL_DRIVER_VERSION),
        .is_gpu = query_ulong(probe, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU,
        .compute_units = (int)max64(1, query_uint(probe, CL_DEVICE_MAX_COMPUTE_UNITS)),
        .memory_bytes = query_ulong(probe, CL_DEVICE_GLOBAL_MEM_SIZE),
        .versions =
            arena_printf(probe->arena, "%s, %s, %s", query_string(probe, CL_DEVICE_VERSION),
                         query_string(probe, CL_DEVICE_OPENCL_C_VERSION), /* which has an Adreno's model */
                         query_platform(probe, CL_PLATFORM_VERSION)),
    };
    const char *extensions = query_string(probe, CL_DEVICE_EXTENSIONS);
    cl_ulong floats = query_ulong(probe, CL_DEVICE_SINGLE_FP_CONFIG);
    return (Hardware){.platform = probe->platform,
                      .id = probe->id,
                      .info = info,

                      .target = as_compiled_for(target_of(probe, &info), info.name),

                      .shares_memory = shares_memory(*probe),
                      .saving = saving_of(&info),
                      .importer = importer_of(probe->cl, extensions),
                      .compiles_for_grids = is_pocl(info.platform),
                      .hangs_when_timed = mentions(info.name, "Mali-T628"),
                      .records = records(*probe, &info),
                      .has_full_floats = floats & CL_FP_INF_NAN && floats & CL_FP_ROUND_TO_NEAREST,
                      .has_queue_priority = probe->cl->CreateCommandQueueWithProperties &&
                                            mentions(extensions, "cl_khr_priority_hints"),
                      .has_context_priority = mentions(extensions, "cl_qcom_priority_hint"),
                      .flush_steps = flush_steps_of(&info),
                      .merit = merit_of(*probe, &info)};
}

/* Returns how many devices the platform offers, usable or not. */
static cl_uint probe_platform(Probe probe, HardwareList *list)
{
    cl_uint count = 0;
    if (probe.cl->GetDeviceIDs(probe.platform, CL_DEVICE_TYPE_ALL, 0, NULL, &count))
        return 0;
    cl_device_id *ids = NEW_ARRAY(probe.arena, cl_device_id, count);
    if (probe.cl->GetDeviceIDs(probe.platform, CL_DEVICE_TYPE_ALL, count, ids, NULL))
        return 0;
    for (cl_uint i = 0; i < count; i++) {
        probe.id = ids[i];
        probe.failure = &(cl_int){0};
        Hardware hardware = describe(&probe);
        if (is_usable(&probe) && !*probe.failure)
            PUSH(probe.arena, *list, hardware);
    }
    return count;
}

/* What to say of the platform with this name, should no device be usable. */
static void explain(Text *text, const char *name, cl_uint offered)
{
    text_printf(text, " The driver '%.100s' was found, but %s.", name,
                offered ? "none of its devices can compile and run OpenCL C 1.2"
                : is_pocl(name)
                    ? "offered no device. The likely cause is that it cannot write to its cache: set "
                      "POCL_CACHE_DIR or XDG_CACHE_HOME to a folder that is writable"
                    : "offered no device. The likely cause is that its hardware is absent, or that this "
                      "user may not open it (on Linux, see the groups render and video)");
}

HardwareList probe_devices(Arena *arena, const Driver *cl)
{
    cl_uint count = 0;
    if (cl->GetPlatformIDs(0, NULL, &count) || !count)
        fail(arena->trap, FUSECL_NO_DEVICE, "there is no OpenCL platform: %s", DRIVER_REMEDY);
    cl_platform_id *platforms = NEW_ARRAY(arena, cl_platform_id, count);
    driver_check(arena->trap, cl->GetPlatformIDs(count, platforms, NULL), "list the OpenCL platforms");

    HardwareList list = {0};
    Text causes = {.arena = arena};
    bool has_pocl = false;
    for (cl_uint i = 0; i < count; i++) {
        Probe probe = {.arena = arena, .cl = cl, .platform = platforms[i], .failure = &(cl_int){0}};
        const char *name = query_platform(&probe, CL_PLATFORM_NAME);
        explain(&causes, name, probe_platform(probe, &list));
        has_pocl |= is_pocl(name);
    }
    if (!list.count)
        fail(arena->trap, FUSECL_NO_DEVICE, "there is no OpenCL 1.2 device.%s%s", text_string(&causes),
             has_pocl
                 ? ""
                 : " PoCL can run on the CPU instead (on Debian and Ubuntu: apt install pocl-opencl-icd).");
    return list;
}

Hardware probe_device(Arena *arena, const Driver *cl, cl_device_id id)
{
    Probe probe = {.arena = arena, .cl = cl, .id = id, .failure = &(cl_int){0}};
    note(&probe, cl->GetDeviceInfo(id, CL_DEVICE_PLATFORM, sizeof probe.platform, &probe.platform, NULL));
    Hardware hardware = describe(&probe);
    bool is_fit = is_usable(&probe);
    driver_check(arena->trap, *probe.failure, "ask about the application's device");
    if (!is_fit)
        fail(arena->trap, FUSECL_NO_DEVICE, "the application's device cannot compile and run OpenCL C 1.2");
    return hardware;
}

const Hardware *probe_choose(Arena *arena, HardwareList list, const char *name)
{
    name = name ? name : "";
    /* Longer numbers are parts of names, such as "6800". */
    size_t digits = strspn(name, "0123456789");
    bool is_position = digits && digits <= 2 && !name[digits];

    const Hardware *best = NULL;
    for (int i = 0; i < list.count; i++) {
        bool fits = is_position ? strtol(name, NULL, 10) == i : mentions(list.at[i].info.name, name);
        if (fits && (!best || list.at[i].merit > best->merit))
            best = &list.at[i];
    }
    if (best)
        return best;

    Text choices = {.arena = arena};
    for (int i = 0; i < list.count; i++)
        text_printf(&choices, "%s%d (%s)", i ? ", " : "", i, list.at[i].info.name);
    fail(arena->trap, FUSECL_NO_DEVICE, "no device matches '%.200s'; the devices are %s", name,
         text_string(&choices));
}
