/* Each row is what runtime/probe.c would find on a common part with its vendor's driver. The figures are from
 * clinfo's output, as users have posted it to the projects that each row names. A field marked "assumed" was
 * in none of it. `max_arguments` is the size of a kernel's arguments over 8, and `vector_width` is never
 * below 4. */
#include "schedule/chips.h"

#include "base/text.h"

#include <string.h>

#define KIB (INT64_C(1) << 10)
#define GIB (INT64_C(1) << 30)

static const struct Chip {
    const char *name;
    Target target;
} CHIPS[] = {
    /* The RK3588's. The allocation is that of a phone's G610 (sgminer-arm), and the arguments, alignment and
     * texels are those of other Malis (darktable, llama.cpp). */
    {"mali:g610",
     {.family = FAMILY_MALI,
      .core = CORE_VALHALL,
      .dots = DOTS_ARM,
      .compute_units = 4,
      .vector_width = 4,
      .max_arguments = 128,
      .max_group_size = 1024,
      .max_allocation = 7 * GIB, /* all of an 8 GB system's memory */
      .alignment = 128,
      .local_bytes = 32 * KIB,
      .max_texels = 65536,
      .has_float16 = true,
      .has_fma = true, /* assumed */
      .has_int64 = true}},
    /* The MC2 of cheap phones. No clinfo of it was found, so its limits are taken from the Mali-G610's. */
    {"mali:g57",
     {.family = FAMILY_MALI,
      .core = CORE_VALHALL,
      .dots = DOTS_ARM,
      .compute_units = 2,
      .vector_width = 4,
      .max_arguments = 128,
      .max_group_size = 512,     /* assumed */
      .max_allocation = 1 * GIB, /* assumed: a quarter of a 4 GB phone's memory */
      .alignment = 128,
      .local_bytes = 32 * KIB,
      .max_texels = 65536,
      .has_float16 = true,
      .has_fma = true, /* assumed */
      .has_int64 = true}},
    /* In the Snapdragon 8 Gen 2. The limits are those that other Adrenos report (clinfo, whisper.cpp). */
    {"adreno:740",
     {.family = FAMILY_ADRENO,
      .core = CORE_ADRENO_6,
      .dots = DOTS_KHRONOS, /* assumed */
      .compute_units = 6,
      .vector_width = 4,
      .max_arguments = 128,
      .max_group_size = 1024, /* assumed */
      .max_allocation = 1 * GIB,
      .alignment = 128, /* assumed */
      .local_bytes = 32 * KIB,
      .max_texels = 134217728,
      .has_float16 = true,
      .has_int64 = true}},
    /* Iris Xe (darktable). The texels are those of the Arc A770, with the same driver. */
    {"intel:tgllp",
     {.family = FAMILY_INTEL,
      .core = CORE_XE,
      .compute_units = 96,
      .vector_width = 4,
      .max_arguments = 255, /* assumed */
      .max_group_size = 512,
      .max_allocation = 4 * GIB - 8 * KIB,
      .alignment = 128,
      .local_bytes = 64 * KIB, /* assumed */
      .max_texels = 268434944,
      .has_float16 = true,
      .has_fma = true,         /* assumed */
      .sub_group_language = 3, /* assumed */
      .has_block_reads = true,
      .dots = DOTS_KHRONOS, /* assumed */
      .has_int64 = true}},
    /* Arc A770 (Intel's compute-runtime), with the A750's work-groups and types (OpenVINO). */
    {"intel:dg2-g10",
     {.family = FAMILY_INTEL,
      .core = CORE_XE_HPG,
      .compute_units = 512,
      .vector_width = 4,
      .max_arguments = 255,   /* assumed */
      .max_group_size = 1024, /* 128 sub-groups of 8 */
      .max_allocation = 4 * GIB - 8 * KIB,
      .alignment = 128,
      .local_bytes = 64 * KIB, /* assumed */
      .max_texels = 268434944,
      .has_float16 = true,
      .has_fma = true,         /* assumed */
      .sub_group_language = 3, /* assumed */
      .has_block_reads = true,
      .dots = DOTS_KHRONOS, /* assumed */
      .has_int64 = true}},
    /* Radeon RX 6800 (hashcat). The arguments and the local memory are those of an earlier Radeon (ROCm),
     * which can allocate 85% of its memory at once. */
    {"amd:gfx1030",
     {.family = FAMILY_AMD,
      .core = CORE_RDNA,
      .compute_units = 30,
      .vector_width = 4,
      .max_arguments = 128,
      .max_group_size = 256,
      .max_allocation = 16 * GIB * 85 / 100,
      .alignment = 128, /* assumed */
      .local_bytes = 64 * KIB,
      .max_texels = 134217728, /* assumed */
      .has_float16 = true,
      .has_fma = true,         /* assumed */
      .sub_group_language = 2, /* assumed */
      .has_float64 = true,
      .has_int64 = true,
      .has_exact_division = true /* assumed */}},
    /* GeForce RTX 3060. The work-groups and types are those of an earlier GeForce (hashcat), and the rest is
       assumed. */
    {"nvidia:ga106",
     {.family = FAMILY_AMD,
      .core = CORE_NVIDIA,
      .compute_units = 28,
      .vector_width = 4,
      .max_arguments = 255,
      .max_group_size = 1024,
      .max_allocation = 3 * GIB,
      .alignment = 512,
      .local_bytes = 48 * KIB,
      .max_texels = 268435456,
      .has_fma = true,
      .has_float64 = true,
      .has_int64 = true,
      .has_exact_division = true}},
    /* The units are the M1's (hashcat), the work-groups and local memory the M1 Pro's, and the rest is
       assumed. */
    {"apple:m1",
     {.family = FAMILY_AMD,
      .core = CORE_APPLE,
      .compute_units = 8,
      .vector_width = 4,
      .max_arguments = 128,
      .max_group_size = 256,
      .max_allocation = 1 * GIB,
      .alignment = 128,
      .local_bytes = 32 * KIB,
      .has_fma = true,
      .has_int64 = true}},
    /* In the VisionFive 2. Every figure is assumed. */
    {"powervr:bxe-4-32",
     {.family = FAMILY_AMD,
      .core = CORE_POWERVR,
      .compute_units = 1,
      .vector_width = 4,
      .max_arguments = 128,
      .max_group_size = 512,
      .max_allocation = 1 * GIB,
      .alignment = 128,
      .local_bytes = 4 * KIB,
      .has_float16 = true,
      .has_int64 = true}},
};

static const Target UNLIMITED = {.family = FAMILY_CPU,
                                 .compute_units = 4,
                                 .vector_width = 8,
                                 .max_arguments = 128,
                                 .max_group_size = 1024,
                                 .max_allocation = INT64_MAX / 2,
                                 .alignment = 128,
                                 .local_bytes = 1024 * KIB,
                                 .has_float16 = true,
                                 .has_float64 = true,
                                 .has_int64 = true,
                                 .has_exact_division = true};

Target chip_target(Arena *arena, const char *name)
{
    if (!name)
        return UNLIMITED;
    Text names = {.arena = arena};
    for (int i = 0; i < COUNT_OF(CHIPS); i++) {
        if (!strcmp(name, CHIPS[i].name))
            return CHIPS[i].target;
        text_printf(&names, "%s%s", i ? ", " : "", CHIPS[i].name);
    }
    fail(arena->trap, FUSECL_INVALID_ARGUMENT, "there is no target '%.200s'; the targets are %s", name,
         text_string(&names));
}
