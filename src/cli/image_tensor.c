/* Fits an image to a model's input: its size, layout, channels, range and type. */
#include "cli.h"

#include <math.h>
#include <stdlib.h>

/* A pixel p, from 0 to 255, becomes (p / 255 - mean) / deviation. */
static const struct {
    float mean[4], deviation[4];
} RANGES[] = {
    [NORMALIZE_UNIT] = {{0, 0, 0, 0}, {1, 1, 1, 1}},
    [NORMALIZE_SIGNED] = {{0.5F, 0.5F, 0.5F, 0.5F}, {0.5F, 0.5F, 0.5F, 0.5F}},
    [NORMALIZE_IMAGENET] = {{0.485F, 0.456F, 0.406F}, {0.229F, 0.224F, 0.225F}},
};

typedef struct Layout {
    Shape shape;
    int64_t height, width;
    int channels;
    bool channels_last;
} Layout;

static bool is_channel_count(int64_t size)
{
    return size == 1 || size == 3 || size == 4;
}

static int64_t settle(int64_t *dim, int64_t otherwise)
{
    return *dim = *dim < 0 ? otherwise : *dim;
}

/* The last three dimensions are channels, height and width, unless only the last can be the channels. Any
 * before them are a batch of one. Returns false if that cannot be. */
static bool choose_layout(Layout *layout, const Image *image)
{
    int rank = layout->shape.rank;
    if (rank < 2)
        return false;
    int64_t *end = layout->shape.dims + rank, grey = 1;
    layout->channels_last = rank > 2 && is_channel_count(end[-1]) && !is_channel_count(end[-3]);
    int64_t *channels = rank == 2 ? &grey : layout->channels_last ? end - 1 : end - 3;
    int64_t *height = layout->channels_last ? end - 3 : end - 2;
    layout->height = settle(height, image->y.size);
    layout->width = settle(height + 1, image->x.size);
    layout->channels = (int)settle(channels, rank == 3 ? 1 : 3); /* at rank 3, it is a free batch */
    for (int axis = 0; axis < rank - 3; axis++)
        if (settle(&layout->shape.dims[axis], 1) != 1)
            return false;
    return is_channel_count(*channels) && layout->height && layout->width && (rank > 2 || *height > 1);
}

/* For the range of a normalised pixel. */
static uint16_t float16_bits(float value)
{
    int exponent = (int)fmaxf(logbf(value), -14);
    return (uint16_t)((value < 0) << 15 |
                      (((exponent + 14) << 10) + lrintf(ldexpf(fabsf(value), 10 - exponent))));
}

static void store(void *data, fusecl_type type, int64_t index, float value)
{
    switch (type) {
    case FUSECL_UINT8: ((uint8_t *)data)[index] = (uint8_t)lrintf(value); break;
    case FUSECL_UINT16: ((uint16_t *)data)[index] = (uint16_t)lrintf(value); break;
    case FUSECL_FLOAT16: ((uint16_t *)data)[index] = float16_bits(value); break;
    case FUSECL_FLOAT64: ((double *)data)[index] = value; break;
    default: ((float *)data)[index] = value;
    }
}

static Normalize choose_range(const char *path, Normalize wanted, fusecl_type type, int channels)
{
    bool is_whole = type == FUSECL_UINT8 || type == FUSECL_UINT16;
    if (is_whole && wanted != NORMALIZE_AUTO && wanted != NORMALIZE_NONE)
        die("%s: the input is %s, which takes pixels as they are: leave out --normalize", path,
            fusecl_type_name(type));
    if (!is_whole && type != FUSECL_FLOAT16 && type != FUSECL_FLOAT32 && type != FUSECL_FLOAT64)
        die("%s: an image can fill uint8, uint16, float16, float32 or float64, but the input is %s", path,
            fusecl_type_name(type));
    if (wanted == NORMALIZE_IMAGENET && channels != 3)
        die("%s: --normalize imagenet is for three channels, but the input has %d", path, channels);
    return wanted != NORMALIZE_AUTO ? wanted : is_whole ? NORMALIZE_NONE : NORMALIZE_UNIT;
}

fusecl_tensor *image_tensor(const Job *job, size_t index, const char *path, const Image *image)
{
    const fusecl_value_info *input = fusecl_model_input(job->model, index);
    Layout layout = {.shape = inputs_shape(job, index)};
    if (layout.shape.rank < 0)
        layout.shape = (Shape){4, {-1, -1, -1, -1}};
    if (!choose_layout(&layout, image))
        die("%s: the input '%s' does not have the shape of one image, such as 1x3x224x224 or 1x224x224x3",
            path, input->name);
    fusecl_type type = input->type ? input->type : FUSECL_FLOAT32;
    Normalize range = choose_range(path, job->options->normalize, type, layout.channels);

    fusecl_tensor *tensor;
    fusecl_error error;
    void *data;
    check(
        fusecl_tensor_create(job->device, type, layout.shape.rank, layout.shape.dims, NULL, &tensor, &error),
        path, &error);
    check(fusecl_tensor_write(tensor, &data, &error), path, &error);
    float *pixels = image_resize(image, layout.height, layout.width, layout.channels);
    float gain = type == FUSECL_UINT16 && image->is_deep ? 257 : 1;
    int64_t area = layout.height * layout.width;
    for (int64_t i = 0; i < area * layout.channels; i++) {
        int64_t c = i % layout.channels;
        float value = range == NORMALIZE_NONE
                          ? gain * pixels[i]
                          : (pixels[i] / 255 - RANGES[range].mean[c]) / RANGES[range].deviation[c];
        store(data, type, layout.channels_last ? i : c * area + i / layout.channels, value);
    }
    free(pixels);
    return tensor;
}
