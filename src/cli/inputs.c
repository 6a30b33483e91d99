/* Where a model's inputs come from: the files of -i, or random values in the shapes of --shape. */
#include "cli.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool is_missing(const Job *job, size_t index)
{
    return !job->inputs[index] && !fusecl_model_input(job->model, index)->has_default;
}

/* ---- Files ---- */

/* What one -i gives: a file's bytes, or else an archive's arrays. */
typedef struct Given {
    const char *path;
    uint8_t *bytes;
    size_t size;
    Npz archive;
} Given;

static void given_free(Given *given)
{
    free(given->bytes);
    npz_free(&given->archive);
    *given = (Given){0};
}

static Given given_read(const char *path)
{
    Given given = {.path = path};
    given.bytes = read_file(path, &given.size);
    if (npz_matches(given.bytes, given.size)) {
        given.archive = npz_unpack(path, given.bytes, given.size);
        free(given.bytes);
        given.bytes = NULL;
    }
    return given;
}

/* From that member of the archive, or from the file itself for NULL. */
static void fill(Job *job, size_t index, const Given *given, const NpzMember *member)
{
    if (job->inputs[index])
        die("%s: the input '%s' is given twice", given->path, fusecl_model_input(job->model, index)->name);
    char subject[2000];
    snprintf(subject, sizeof subject, "%s: array '%s'", given->path, member ? member->name : "");
    job->inputs[index] = member ? tensor_load(job, index, subject, member->bytes, member->size)
                                : tensor_load(job, index, given->path, given->bytes, given->size);
}

/* The count of the inputs, if none has that name. */
static size_t find_input(const Job *job, const char *name)
{
    size_t index = 0;
    while (index < job->input_count && strcmp(fusecl_model_input(job->model, index)->name, name) != 0)
        index++;
    return index;
}

static const NpzMember *choose_member(const Given *given, const char *name)
{
    for (size_t k = 0; k < given->archive.count; k++)
        if (given->archive.count == 1 || !strcmp(given->archive.at[k].name, name))
            return &given->archive.at[k];
    die("%s has %zu arrays, and none is named '%s'", given->path, given->archive.count, name);
}

/* As numpy.savez names the arrays that it is given without a name. */
static bool is_positional(const char *name)
{
    return !strncmp(name, "arr_", 4) && name[4] && !name[4 + strspn(name + 4, "0123456789")];
}

/* Fills the inputs that the argument or its archive names, and returns what remains. */
static Given read_named(Job *job, const char *argument)
{
    size_t index = 0;
    const char *path = argument_match(job, argument, &index);
    if (!path && strchr(argument, '=') && access(argument, F_OK))
        die_of_unknown_argument(job, argument);
    if (path && !*path)
        die("the path in -i %s is empty", argument);
    Given given = given_read(path ? path : argument);
    if (path) {
        const char *name = fusecl_model_input(job->model, index)->name;
        fill(job, index, &given, given.bytes ? NULL : choose_member(&given, name));
        given_free(&given);
    }
    for (size_t k = 0; k < given.archive.count; k++) {
        const NpzMember *member = &given.archive.at[k];
        if ((index = find_input(job, member->name)) < job->input_count)
            fill(job, index, &given, member);
        else if (!is_positional(member->name))
            die_of_unknown_name(job, given.path, member->name, strlen(member->name));
    }
    return given;
}

static void fill_next(Job *job, const Given *given, const NpzMember *member)
{
    size_t index = 0;
    while (index < job->input_count && !is_missing(job, index))
        index++;
    if (index == job->input_count)
        die("%s: there are more %s than %s has inputs", given->path, member ? "arrays" : "files",
            job->options->model);
    fill(job, index, given, member);
}

static void read_files(Job *job, const Strings *arguments)
{
    Given *unnamed = allocate((size_t)arguments->count, sizeof *unnamed);
    for (int i = 0; i < arguments->count; i++)
        unnamed[i] = read_named(job, arguments->at[i]);
    for (Given *given = unnamed; given < unnamed + arguments->count; given++) {
        if (given->bytes)
            fill_next(job, given, NULL);
        for (size_t k = 0; k < given->archive.count; k++)
            if (find_input(job, given->archive.at[k].name) == job->input_count)
                fill_next(job, given, &given->archive.at[k]);
        given_free(given);
    }
    free(unnamed);
}

/* ---- Shapes, and random values ---- */

void inputs_read(Job *job)
{
    read_files(job, &job->options->inputs);
    const Strings *shapes = &job->options->shapes;
    for (int i = 0; i < shapes->count; i++) {
        Shape shape;
        const fusecl_tensor *tensor = job->inputs[argument_shape(job, shapes->at[i], &shape)];
        const fusecl_tensor_info *info = tensor ? fusecl_tensor_get_info(tensor) : NULL;
        bool agrees = !info || info->rank == shape.rank;
        for (int axis = 0; info && agrees && axis < shape.rank; axis++)
            agrees = info->dims[axis] == shape.dims[axis];
        if (!agrees && !job->options->takes_ranges)
            die("--shape %s is not the shape of that input's file", shapes->at[i]);
    }
}

void inputs_require(const Job *job)
{
    for (size_t i = 0; i < job->input_count; i++)
        if (is_missing(job, i))
            die("%s: the input '%s' is missing: give it with -i FILE", job->options->model,
                fusecl_model_input(job->model, i)->name);
}

/* Floats lie within (-1, 1). Integers are 0 or 1, which serve as indices and as masks. */
static uint64_t draw_element(fusecl_type type, uint64_t random)
{
    union {
        uint64_t bits;
        double wide;
        float narrow;
    } element = {0};
    double value = (double)(int32_t)random * 0x1p-31;
    switch (type) {
    case FUSECL_FLOAT64: element.wide = value; return element.bits;
    case FUSECL_FLOAT32: element.narrow = (float)value; return element.bits;
    case FUSECL_BFLOAT16: element.narrow = (float)value; return element.bits >> 16;
    case FUSECL_FLOAT16: return 0x3000 | (random & 0x87FF);
    default: return random >> 31;
    }
}

static void draw(Job *job, size_t index, const Shape *shape)
{
    const fusecl_value_info *input = fusecl_model_input(job->model, index);
    if (!input->type)
        die("%s does not declare the type of '%s': give it with -i FILE", job->options->model, input->name);
    fusecl_error error;
    void *data;
    fusecl_tensor **tensor = &job->inputs[index];
    check(fusecl_tensor_create(job->device, input->type, shape->rank, shape->dims, NULL, tensor, &error),
          input->name, &error);
    check(fusecl_tensor_write(*tensor, &data, &error), input->name, &error);

    size_t size = ((size_t)fusecl_type_bits(input->type) + 7) / 8,
           bytes = fusecl_tensor_get_info(*tensor)->bytes;
    job->may_zero[index] = input->type == FUSECL_INT32 || input->type == FUSECL_INT64;
    uint64_t state = index;
    for (size_t at = 0; at < bytes; at += size) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        uint64_t bits = draw_element(input->type, state >> 32);
        memcpy((char *)data + at, &bits, size);
    }
}

bool inputs_retreat(Job *job, fusecl_status status)
{
    bool changed = false;
    for (size_t i = 0; status == FUSECL_INVALID_ARGUMENT && i < job->input_count; i++) {
        if (!job->may_zero[i])
            continue;
        fusecl_error error;
        void *data;
        check(fusecl_tensor_write(job->inputs[i], &data, &error), NULL, &error);
        memset(data, 0, fusecl_tensor_get_info(job->inputs[i])->bytes);
        job->may_zero[i] = false;
        changed = true;
    }
    return changed;
}

/* A free dimension takes the size that its name has in another input, or else 1. */
static int64_t choose_size(const Job *job, const fusecl_value_info *input, int free_axis)
{
    int64_t size = inputs_named_size(job, input->dim_names[free_axis]);
    if (size >= 0)
        return size;
    fprintf(stderr, "fusecl: dimension %d of '", free_axis);
    text_print(stderr, input->name);
    fputs("' is free, and taken as 1; --shape sets it\n", stderr);
    return 1;
}

void inputs_draw(Job *job)
{
    Shape shape;
    for (int i = job->options->shapes.count - 1; i >= 0; i--) {
        size_t index = argument_shape(job, job->options->shapes.at[i], &shape);
        if (!job->inputs[index])
            draw(job, index, &shape);
    }
    for (size_t index = 0; index < job->input_count; index++) {
        if (!is_missing(job, index))
            continue;
        const fusecl_value_info *input = fusecl_model_input(job->model, index);
        if (input->rank < 0)
            die("%s does not declare the shape of '%s': give it with --shape", job->options->model,
                input->name);
        shape.rank = input->rank;
        for (int axis = 0; axis < input->rank; axis++)
            shape.dims[axis] = input->dims[axis] < 0 ? choose_size(job, input, axis) : input->dims[axis];
        draw(job, index, &shape);
    }
}
