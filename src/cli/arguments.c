/* Which inputs the arguments of -i and --shape name, and the shapes that follow. */
#include "cli.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* Whether the text goes on with `prefix` and a number, which it then moves past. */
static bool take_number(const char **text, const char *prefix, int64_t *number)
{
    size_t length = strlen(prefix);
    if (strncmp(*text, prefix, length) != 0 || !isdigit((unsigned char)(*text)[length]))
        return false;
    char *end;
    *number = strtoll(*text + length, &end, 10);
    *text = end;
    return true;
}

bool shape_parse(const char *text, Shape *shape, fusecl_range *ranges)
{
    for (shape->rank = 0; *text; shape->rank++) {
        fusecl_range range = {.axis = shape->rank, .step = 1};
        if (shape->rank == MAX_RANK || !take_number(&text, shape->rank ? "x" : "", &range.least))
            return false;
        range.most = range.least;
        if (take_number(&text, "..", &range.most))
            take_number(&text, ":", &range.step);
        if (range.most < range.least || !range.step)
            return false;
        shape->dims[shape->rank] = range.most;
        if (ranges)
            ranges[shape->rank] = range;
    }
    return true;
}

const char *argument_match(const Job *job, const char *argument, size_t *index)
{
    const char *value = NULL;
    for (size_t i = 0; i < job->input_count; i++) {
        const char *name = fusecl_model_input(job->model, i)->name;
        size_t length = strlen(name);
        if (!strncmp(argument, name, length) && argument[length] == '=' &&
            (!value || argument + length >= value)) {
            value = argument + length + 1;
            *index = i;
        }
    }
    return value;
}

_Noreturn void die_of_unknown_name(const Job *job, const char *archive, const char *name, size_t length)
{
    char names[2000] = "";
    for (size_t i = 0; i < job->input_count; i++)
        snprintf(names + strlen(names), sizeof names - strlen(names), "%s'%s'", i ? ", " : "",
                 fusecl_model_input(job->model, i)->name);
    die("%s%s%s has no input '%.*s'; it has %s", archive ? archive : "", archive ? ": " : "",
        job->options->model, (int)length, name, *names ? names : "none");
}

_Noreturn void die_of_unknown_argument(const Job *job, const char *argument)
{
    die_of_unknown_name(job, NULL, argument, (size_t)(strrchr(argument, '=') - argument));
}

size_t argument_shape(const Job *job, const char *argument, Shape *shape)
{
    size_t index = 0;
    const char *dims = argument_match(job, argument, &index);
    if (!dims || !shape_parse(dims, shape, NULL))
        die_of_unknown_argument(job, argument);
    return index;
}

Shape inputs_shape(const Job *job, size_t index)
{
    Shape shape;
    for (int i = job->options->shapes.count - 1; i >= 0; i--)
        if (argument_shape(job, job->options->shapes.at[i], &shape) == index)
            return shape;
    const fusecl_value_info *input = fusecl_model_input(job->model, index);
    shape.rank = input->rank;
    for (int axis = 0; axis < input->rank; axis++)
        shape.dims[axis] = input->dims[axis];
    return shape;
}

bool inputs_has_shape(const Job *job, size_t index)
{
    for (int i = 0; i < job->options->shapes.count; i++)
        if (argument_shape(job, job->options->shapes.at[i], &(Shape){0}) == index)
            return true;
    return false;
}

int64_t inputs_named_size(const Job *job, const char *name)
{
    for (size_t i = 0; name && i < job->input_count; i++) {
        const fusecl_value_info *input = fusecl_model_input(job->model, i);
        const fusecl_tensor_info *info = fusecl_tensor_get_info(job->inputs[i]);
        Shape shape = inputs_shape(job, i);
        for (int axis = 0; axis < (info ? info->rank : shape.rank) && axis < input->rank; axis++) {
            int64_t size = info ? info->dims[axis] : shape.dims[axis];
            if (size >= 0 && input->dim_names[axis] && !strcmp(input->dim_names[axis], name))
                return size;
        }
    }
    return -1;
}
