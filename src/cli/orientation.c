/* A camera stores its sensor's rows, and a note of how it was held. The note is in an image's Exif data or,
 * failing that, in its XMP data. */
#include "cli.h"

#include <ctype.h>
#include <stb_image.h>
#include <stdlib.h>
#include <string.h>

enum { JPEG_END = 0xD9, JPEG_SCAN = 0xDA, JPEG_METADATA = 0xE1 };
enum { EXIF_ORIENTATION = 0x112, EXIF_ENTRY_BYTES = 12, EXIF_LONG = 4 };
enum { PNG_SIGNATURE_BYTES = 8, PNG_FRAME_BYTES = 12, MAX_TEXT_BYTES = 1 << 20 };

typedef struct Bytes {
    const uint8_t *at;
    size_t size;
} Bytes;

/* The orientation that each kind of data gave first, or 0. */
typedef struct Notes {
    int exif, xmp;
} Notes;

static void skip(Bytes *bytes, size_t count)
{
    count = count < bytes->size ? count : bytes->size;
    bytes->at += count;
    bytes->size -= count;
}

/* Skips the prefix, if it is there. */
static bool take(Bytes *bytes, const char *prefix, size_t length)
{
    bool is_there = bytes->size >= length && !memcmp(bytes->at, prefix, length);
    skip(bytes, is_there ? length : 0);
    return is_there;
}

#define TAKE(bytes, literal) take(bytes, literal, sizeof(literal) - 1)

static void skip_past(Bytes *bytes, uint8_t end)
{
    const uint8_t *found = memchr(bytes->at, end, bytes->size);
    skip(bytes, found ? (size_t)(found + 1 - bytes->at) : bytes->size);
}

/* Zero, past the end. */
static uint64_t number_at(Bytes bytes, uint64_t at, int width, bool big_endian)
{
    uint64_t number = 0;
    for (int i = 0; at + width <= bytes.size && i < width; i++)
        number = number << 8 | bytes.at[at + (big_endian ? i : width - 1 - i)];
    return number;
}

static void read_exif(Notes *notes, Bytes tiff)
{
    TAKE(&tiff, "Exif\0\0");
    bool big = tiff.size && *tiff.at == 'M';
    uint64_t directory = number_at(tiff, 4, 4, big), count = number_at(tiff, directory, 2, big);
    for (uint64_t at = directory + 2; !notes->exif && at < tiff.size && count--; at += EXIF_ENTRY_BYTES)
        if (number_at(tiff, at, 2, big) == EXIF_ORIENTATION)
            notes->exif =
                (int)number_at(tiff, at + 8, number_at(tiff, at + 2, 2, big) == EXIF_LONG ? 4 : 2, big);
}

static void read_xmp(Notes *notes, Bytes text)
{
    for (; text.size && !notes->xmp; skip(&text, 1))
        if ((TAKE(&text, "tiff:Orientation=\"") || TAKE(&text, "tiff:Orientation>")) && text.size &&
            isdigit(*text.at))
            notes->xmp = *text.at - '0';
}

/* ImageMagick's way: three lines, and then Exif data in hexadecimal. */
static void read_raw_profile(Notes *notes, Bytes text)
{
    for (int line = 0; line < 3; line++)
        skip_past(&text, '\n');
    uint8_t *exif = allocate(text.size / 2 + 1, 1);
    size_t digits = 0;
    for (; text.size; skip(&text, 1))
        if (isxdigit(*text.at)) {
            int value = isdigit(*text.at) ? *text.at - '0' : tolower(*text.at) - 'a' + 10;
            exif[digits / 2] |= value << (digits % 2 ? 0 : 4);
            digits++;
        }
    read_exif(notes, (Bytes){exif, digits / 2});
    free(exif);
}

/* A chunk tEXt, zTXt or iTXt, by its first letter. */
static void read_png_text(Notes *notes, uint8_t kind, Bytes text)
{
    bool is_xmp = TAKE(&text, "XML:com.adobe.xmp\0");
    if (!is_xmp && !TAKE(&text, "Raw profile type exif\0"))
        return;
    bool is_deflated = kind == 'z' || (kind == 'i' && text.size && *text.at);
    skip(&text, kind == 'i' ? 2 : kind == 'z');
    for (int field = 0; kind == 'i' && field < 2; field++) /* a language, and the key in that language */
        skip_past(&text, 0);
    char *inflated = is_deflated ? allocate(MAX_TEXT_BYTES, 1) : NULL;
    if (inflated) {
        int size = stbi_zlib_decode_buffer(inflated, MAX_TEXT_BYTES, (const char *)text.at, (int)text.size);
        text = (Bytes){(const uint8_t *)inflated, size < 0 ? 0 : (size_t)size};
    }
    (is_xmp ? read_xmp : read_raw_profile)(notes, text);
    free(inflated);
}

int png_orientation(const uint8_t *bytes, size_t size)
{
    Notes notes = {0};
    Bytes rest = {bytes, size};
    skip(&rest, PNG_SIGNATURE_BYTES);
    while (rest.size >= PNG_FRAME_BYTES && number_at(rest, 0, 4, true) <= rest.size - PNG_FRAME_BYTES) {
        const uint8_t *type = rest.at + 4;
        Bytes data = {rest.at + 8, (size_t)number_at(rest, 0, 4, true)};
        if (!memcmp(type, "eXIf", 4))
            read_exif(&notes, data);
        else if (!memcmp(type, "tEXt", 4) || !memcmp(type, "zTXt", 4) || !memcmp(type, "iTXt", 4))
            read_png_text(&notes, *type, data);
        skip(&rest, PNG_FRAME_BYTES + data.size);
    }
    return notes.exif ? notes.exif : notes.xmp;
}

int jpeg_orientation(const char *path, const uint8_t *bytes, size_t size)
{
    Notes notes = {0};
    size_t at = 2;
    while (at + 4 <= size && !(bytes[at] == 0xFF && bytes[at + 1] == JPEG_SCAN)) {
        if (bytes[at] != 0xFF || bytes[at + 1] == 0xFF) { /* padding */
            at++;
            continue;
        }
        size_t start = at + 4, end = at + 2 + (bytes[at + 2] << 8 | bytes[at + 3]);
        if (bytes[at + 1] == JPEG_METADATA && start <= end && end <= size) {
            Bytes data = {bytes + start, end - start};
            if (TAKE(&data, "Exif\0\0"))
                read_exif(&notes, data);
            else if (TAKE(&data, "http://ns.adobe.com/xap/1.0/\0"))
                read_xmp(&notes, data);
        }
        at = end;
    }
    for (; at + 2 <= size; at++)
        if (bytes[at] == 0xFF && bytes[at + 1] == JPEG_END)
            return notes.exif ? notes.exif : notes.xmp;
    die("%s: the image is truncated", path);
}
