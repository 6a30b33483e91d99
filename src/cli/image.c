/* JPEG and PNG files, and their pixels as a viewer shows them: upright, and at any size. */
#include "cli.h"

#include <limits.h>
#include <math.h>
#include <stb_image.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_PIXELS = 1 << 28 };

static bool is_jpeg(const uint8_t *bytes, size_t size)
{
    return size >= 3 && !memcmp(bytes, "\xff\xd8\xff", 3);
}

bool image_matches(const uint8_t *bytes, size_t size)
{
    return is_jpeg(bytes, size) || (size >= 4 && !memcmp(bytes, "\x89PNG", 4));
}

/* Orientations 1 to 4 are the mirror images of the stored pixels, and 5 to 8 those of their transpose. */
static void turn_upright(Image *image, int orientation)
{
    if (orientation < 2 || orientation > 8)
        return;
    if (orientation > 4) {
        ImageAxis rows = image->y;
        image->y = image->x;
        image->x = rows;
    }
    ImageAxis *mirrored[] = {orientation % 4 >= 2 ? &image->x : NULL,
                             (orientation - 1) % 4 >= 2 ? &image->y : NULL};
    for (int i = 0; i < 2; i++)
        if (mirrored[i]) {
            image->origin += (mirrored[i]->size - 1) * mirrored[i]->stride;
            mirrored[i]->stride *= -1;
        }
}

Image image_decode(const char *path, const uint8_t *bytes, size_t size)
{
    int width = 0, height = 0, channels = 0;
    if (size <= INT_MAX)
        stbi_info_from_memory(bytes, (int)size, &width, &height, &channels);
    if (size > INT_MAX || (int64_t)width * height > MAX_PIXELS)
        die("%s: the image is larger than the limit of %d pixels and 2 GiB", path, MAX_PIXELS);
    int orientation =
        is_jpeg(bytes, size) ? jpeg_orientation(path, bytes, size) : png_orientation(bytes, size);
    bool is_deep = !is_jpeg(bytes, size) && stbi_is_16_bit_from_memory(bytes, (int)size);
    void *samples = is_deep
                        ? (void *)stbi_load_16_from_memory(bytes, (int)size, &width, &height, &channels, 0)
                        : stbi_load_from_memory(bytes, (int)size, &width, &height, &channels, 0);
    if (!samples)
        die("%s: the image is damaged, or of a kind that cannot be read (%s)", path,
            stbi_failure_reason() ? stbi_failure_reason() : "no reason is known");
    Image image = {samples, is_deep, 0, channels, {width, channels}, {height, (int64_t)width * channels}};
    turn_upright(&image, orientation);
    return image;
}

/* ---- Resizing ---- */

/* From 0 to 255, with the lower bits of a deep one as a fraction. */
static float sample_at(const Image *image, int64_t at)
{
    return image->is_deep ? (float)((const uint16_t *)image->samples)[at] / 257
                          : (float)((const uint8_t *)image->samples)[at];
}

/* As grey, RGB or RGBA. Where alpha is not wanted, white shows through. */
static void read_pixel(const Image *image, int64_t y, int64_t x, int channels, float *pixel)
{
    int64_t at = image->origin + y * image->y.stride + x * image->x.stride;
    pixel[3] = image->channels % 2 ? 255.0F : sample_at(image, at + image->channels - 1);
    float opacity = channels == 4 ? 1 : pixel[3] / 255;
    for (int c = 0; c < 3; c++)
        pixel[c] = sample_at(image, at + (image->channels < 3 ? 0 : c)) * opacity + 255 * (1 - opacity);
    if (channels == 1 && image->channels >= 3)
        pixel[0] = 0.299F * pixel[0] + 0.587F * pixel[1] + 0.114F * pixel[2];
}

/* A triangle filter: linear interpolation when enlarging, and widened to cover every pixel when shrinking. */
typedef struct Filter {
    int64_t first, end;
    double centre, radius;
} Filter;

/* For position `at` of `size`, which lie `step` stored pixels apart about the middle of the axis. */
static Filter filter_at(const ImageAxis *axis, double step, int64_t at, int64_t size)
{
    double centre = (double)(axis->size - 1) / 2 + ((double)at - (double)(size - 1) / 2) * step;
    double radius = fmax(step, 1);
    return (Filter){(int64_t)fmax(ceil(centre - radius), 0),
                    (int64_t)fmin(floor(centre + radius) + 1, (double)axis->size), centre, radius};
}

static double filter_weight(const Filter *filter, int64_t at)
{
    return 1 - fabs((double)at - filter->centre) / filter->radius;
}

float *image_resize(const Image *image, int64_t height, int64_t width, int channels)
{
    double step = fmin((double)image->y.size / (double)height, (double)image->x.size / (double)width);
    float *result = allocate((size_t)(height * width), (size_t)channels * sizeof *result);
    for (int64_t at = 0; at < height * width; at++) {
        Filter rows = filter_at(&image->y, step, at / width, height);
        Filter columns = filter_at(&image->x, step, at % width, width);
        double sums[4] = {0}, total = 0;
        for (int64_t y = rows.first; y < rows.end; y++)
            for (int64_t x = columns.first; x < columns.end; x++) {
                double weight = filter_weight(&rows, y) * filter_weight(&columns, x);
                float pixel[4];
                read_pixel(image, y, x, channels, pixel);
                for (int c = 0; c < 4; c++)
                    sums[c] += weight * pixel[c];
                total += weight;
            }
        for (int c = 0; c < channels; c++)
            result[at * channels + c] = (float)(sums[c] / total);
    }
    return result;
}
