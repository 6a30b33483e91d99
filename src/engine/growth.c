#include "engine/growth.h"

#include "base/arith.h"
#include "runtime/executable.h"

/* A growth in the present run. A row is one position on its axis. */
typedef struct Rows {
    int64_t lines, bytes; /* a row has this many bytes in each line */
    int64_t kept, count;  /* the input's rows, and the output's */
} Rows;

static Rows rows_of(const Growth *growth)
{
    const Shape *shape = &growth->whole->shape;
    int axis = growth->whole->number;
    Rows rows = {1, type_bytes(growth->whole->type, 1), growth->past->shape.dims[axis]->present,
                 shape->dims[axis]->present};
    for (int other = 0; other < shape->rank; other++) {
        int64_t *product = other < axis ? &rows.lines : &rows.bytes;
        *product = other == axis ? *product : saturating_mul(*product, shape->dims[other]->present);
    }
    return rows;
}

/* The rows that the input's memory has room for, or 0 if it is not laid out for them. */
static int64_t room_of(const Tensor *input, Rows rows)
{
    Lines lines = input->share.lines;
    return lines.pitch && lines.count == rows.lines && lines.pitch % rows.bytes == 0
               ? lines.pitch / rows.bytes
               : 0;
}

/* ---- Pitches ---- */

/* A quarter more, as activations get; but a small cache would then move with every few rows. */
static int64_t spare_rows(const Plan *plan, Rows rows)
{
    enum { MIN_SPARE_BYTES = 64 << 10 };
    int64_t bytes = saturating_mul(rows.lines, rows.bytes);
    if (!bytes || !rows.count)
        return 0;
    int64_t most = max64(plan->target.max_allocation / bytes - rows.count, 0);
    return min64(max64(rows.count / 4, MIN_SPARE_BYTES / bytes), most);
}

/* For `first`, and the later growths that have its pitch. */
static int64_t choose_pitch(const Plan *plan, const Growth *first, Tensor *const *inputs,
                            Tensor *const *outputs)
{
    int64_t length = rows_of(first).count, kept = 0, spare = INT64_MAX;
    bool are_wanted_dense = true;
    for (const Growth *growth = first; growth < plan->growths.at + plan->growths.count; growth++) {
        if (growth->pitch != first->pitch)
            continue;
        const Tensor *output = outputs[growth->output];
        if (output->is_lent)
            return length;
        Rows rows = rows_of(growth);
        int64_t room = room_of(inputs[growth->past->number], rows);
        kept = kept || room < length ? kept : room;
        spare = min64(spare, spare_rows(plan, rows));
        are_wanted_dense &= output->host_reads || output->was_gathered;
    }
    return kept ? kept : are_wanted_dense ? length : length + spare;
}

/* The pitches are the last dimensions, in the order of their first growths. */
static bool bind_pitches(const Plan *plan, Tensor *const *inputs, Tensor *const *outputs)
{
    const Growth *first = plan->growths.at;
    int next = first->pitch->id;
    for (const Growth *growth = first; growth < first + plan->growths.count; growth++)
        if (growth->pitch && growth->pitch->id == next) {
            expr_bind(growth->pitch,
                      outputs ? choose_pitch(plan, growth, inputs, outputs) : rows_of(growth).count);
            next++;
        }
    return exprs_settle_part(first->pitch->owner, first->pitch->id, next);
}

/* Spare rows could take an address beyond 32 bits, and are not worth another plan. */
bool growths_choose_pitches(const Plan *plan, Tensor *const *inputs, Tensor *const *outputs)
{
    return !plan->growths.count || bind_pitches(plan, inputs, outputs) || bind_pitches(plan, inputs, NULL);
}

/* ---- Memory ---- */

/* The output's shape follows its memory at once, so that no failure can part them. */
static bool share_input(const Growth *growth, Trap *trap, Tensor *input, Tensor *output, int64_t width)
{
    if (output->is_lent || !tensor_share(output, trap, input, width))
        return false;
    tensor_take_label(output, trap, growth->whole->type, &growth->whole->shape);
    return true;
}

static void copy_input(const Growth *growth, const Stream *stream, Trap *trap, Tensor *input, Tensor *output,
                       Lines lines)
{
    tensor_lay_out(output, trap, lines);
    tensor_take_label(output, trap, growth->whole->type, &growth->whole->shape);
    tensor_copy_lines(output, trap, stream->queue, input, lines);
}

static void continue_input(const Growth *growth, Stream *stream, Trap *trap, Tensor *input, Tensor *output,
                           bool may_wait)
{
    Rows rows = rows_of(growth);
    int64_t room = room_of(input, rows), pitch = growth->pitch->present;
    Lines lines = {rows.lines, saturating_mul(rows.count, rows.bytes), saturating_mul(pitch, rows.bytes)};
    if (room && room == pitch && share_input(growth, trap, input, output, lines.width))
        return;
    copy_input(growth, stream, trap, input, output, lines);
    bool is_outgrown = room && room < rows.count && pitch > rows.count;
    if (may_wait && is_outgrown && share_is_alone(&input->share)) {
        stream_finish(stream, trap); /* it gives up its memory only once the copy has succeeded */
        tensor_share(input, trap, output, input->share.lines.width);
    }
}

/* A tensor that the host keeps writing or reading is better off with memory of its own. */
static void pass_input_on(const Growth *growth, const Stream *stream, Trap *trap, Tensor *input,
                          Tensor *output)
{
    Lines lines = tensor_lines(input);
    if (lines.width && !input->is_lent && !input->host_writes && !output->host_reads) {
        tensor_unmap(input, trap, stream->queue);
        if (share_input(growth, trap, input, output, lines.width))
            return;
    }
    copy_input(growth, stream, trap, input, output, (Lines){lines.count, lines.width, lines.width});
}

void growths_prepare(const Plan *plan, Stream *stream, Trap *trap, Tensor *const *inputs,
                     Tensor *const *outputs, bool may_wait)
{
    /* An output may still have the rows that this run is to write. */
    for (int k = 0; plan->growths.count && k < plan->outputs.count; k++) {
        tensor_unmap(outputs[k], trap, stream->queue);
        tensor_stop_sharing(outputs[k]);
    }
    for (int i = 0; i < plan->growths.count; i++) {
        const Growth *growth = &plan->growths.at[i];
        Tensor *input = inputs[growth->past->number], *output = outputs[growth->output];
        tensor_set_outcome(output, NULL);
        if (growth->pitch)
            continue_input(growth, stream, trap, input, output, may_wait);
        else
            pass_input_on(growth, stream, trap, input, output);
    }
}
