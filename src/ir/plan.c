#include "ir/plan.h"

#include "base/arith.h"

Shape buffer_room(const Buffer *buffer)
{
    Shape shape = buffer->shape;
    if (buffer->growth && buffer->growth->pitch)
        shape.dims[buffer->growth->whole->number] = buffer->growth->pitch;
    return shape;
}

int64_t buffer_bytes(const Buffer *buffer)
{
    if (!buffer->growth)
        return type_bytes(buffer->type, shape_count(&buffer->shape));
    Shape room = buffer_room(buffer);
    return type_bytes(buffer->type, shape_count(&room));
}

int64_t step_flops(const Step *step)
{
    int64_t flops = 0;
    for (int i = 0; i < step->work.count; i++) {
        const Prim *node = step->work.at[i];
        int each = prim_is_product(node) ? 2 : 1;
        flops = saturating_add(flops, saturating_mul(each, shape_count(&node->inputs[0]->shape)));
    }
    for (const Repeat *repeat = step->repeat; repeat; repeat = repeat->outer)
        flops = repeat->condition ? flops : saturating_mul(flops, repeat->passes->present);
    return flops;
}

int64_t step_work(const Step *step)
{
    int64_t work = 0;
    for (int i = 0; i < step->work.count; i++) {
        const Prim *node = step->work.at[i];
        int64_t each = prim_is_product(node) ? 2 : max64(op_info(node->op)->cost, 1);
        work = saturating_add(work, saturating_mul(each, shape_count(&node->inputs[0]->shape)));
    }
    return work;
}

bool step_may_be_long(const Step *step)
{
    bool is_free = false;
    for (int i = 0; i < step->work.count; i++)
        is_free |= shape_is_free(&step->work.at[i]->inputs[0]->shape);
    return step->watchdog.most_work && (is_free || step_work(step) > step->watchdog.most_work);
}

int64_t argument_bytes(const Argument *argument)
{
    int64_t bytes = 0, whole = buffer_bytes(argument->buffer);
    for (int i = 0; i < argument->parts.count; i++)
        bytes = saturating_add(bytes, type_bytes(argument->buffer->type, shape_count(argument->parts.at[i])));
    return argument->parts.count ? min64(bytes, whole) : whole;
}
