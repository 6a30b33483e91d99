/* NumPy's .npz format: a zip archive with a member NAME.npy for each array. */
#include "cli.h"

#include <stdlib.h>
#include <string.h>
#include <zip.h>

enum { MAX_DEFLATE_RATIO = 1032 };

bool npz_matches(const uint8_t *bytes, size_t size)
{
    return size >= 4 && (!memcmp(bytes, "PK\3\4", 4) || !memcmp(bytes, "PK\5\6", 4));
}

void npz_free(Npz *archive)
{
    for (size_t i = 0; i < archive->count; i++) {
        free(archive->at[i].name);
        free(archive->at[i].bytes);
    }
    free(archive->at);
    *archive = (Npz){0};
}

/* Returns NULL, or what is wrong. `room` is how much more an archive of this size can unpack to. */
static const char *unpack_member(zip_t *zip, size_t index, uint64_t *room, NpzMember *member)
{
    zip_stat_t entry;
    if (zip_stat_index(zip, index, ZIP_FL_ENC_RAW, &entry))
        return zip_strerror(zip);
    size_t length = strlen(entry.name);
    if (length < 4 || strcmp(entry.name + length - 4, ".npy") != 0)
        return "it holds other files than NumPy's arrays, as PyTorch's do; save the inputs with numpy.savez";
    if (entry.size > *room)
        return "the size of a member is damaged";
    *room -= entry.size;
    member->name = memcpy(allocate(length, 1), entry.name, length - 4);
    member->size = (size_t)entry.size;
    member->bytes = allocate(member->size + 1, 1);

    zip_file_t *file = zip_fopen_index(zip, index, 0);
    if (!file)
        return zip_strerror(zip);
    /* The second read meets the end, where the checksum is compared. */
    bool is_whole = zip_fread(file, member->bytes, entry.size) == (zip_int64_t)entry.size &&
                    zip_fread(file, member->bytes + member->size, 1) == 0;
    if (zip_fclose(file) || !is_whole)
        return "a member is damaged";
    return npy_matches(member->bytes, member->size) ? NULL : "a member is not a NumPy array";
}

Npz npz_unpack(const char *path, const uint8_t *bytes, size_t size)
{
    zip_source_t *source = zip_source_buffer_create(bytes, size, 0, NULL);
    zip_t *zip = source ? zip_open_from_source(source, ZIP_RDONLY, NULL) : NULL;
    if (!zip) {
        zip_source_free(source);
        die("%s: the zip archive is truncated or damaged", path);
    }
    Npz archive = {.count = (size_t)zip_get_num_entries(zip, 0)};
    archive.at = allocate(archive.count, sizeof *archive.at);
    uint64_t room = (uint64_t)size * MAX_DEFLATE_RATIO;
    const char *fault = archive.count ? NULL : "it holds no arrays";
    for (size_t i = 0; !fault && i < archive.count; i++)
        fault = unpack_member(zip, i, &room, &archive.at[i]);

    char cause[200];
    snprintf(cause, sizeof cause, "%s", fault ? fault : "");
    zip_discard(zip);
    if (fault) {
        npz_free(&archive);
        die("%s: cannot read the zip archive: %s", path, cause);
    }
    return archive;
}
