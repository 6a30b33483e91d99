#include "tune/check.h"

#include "ir/evaluate.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

enum { SKEWS = 6 };

typedef struct Memo {
    Arena *arena;
    const Prim *node;
    const void *data;
    const Step *last_use; /* NULL for a weight */
} Memo;

/* One step, while it is being checked. */
typedef struct Visit {
    Checker *checker;
    Arena *scratch;
    const Plan *plan;
    const Command *command;
    const void **contents; /* of each argument, once it has been read */
    int known;             /* the memos that earlier steps left */
    Finding finding;
} Visit;

/* ---- Reading the device ---- */

static const void *read_memory(const Visit *v, cl_mem memory, size_t bytes)
{
    return queue_read(&v->checker->session->queue, v->scratch, memory, bytes);
}

static const void *read_argument(const Visit *v, int argument)
{
    if (!v->contents[argument])
        v->contents[argument] =
            read_memory(v, v->command->buffers[argument],
                        (size_t)buffer_bytes(v->command->step->arguments.at[argument].buffer));
    return v->contents[argument];
}

/* One of the model's, or NULL. */
static const void *read_input(const Visit *v, int number)
{
    Session *session = v->checker->session;
    Tensor *input = session->request.slots.at[number];
    if (input && !tensor_is_dense(input))
        tensor_map(input, &session->trap, session->queue.stream.queue, ACCESS_READ, true);
    return !input ? NULL : input->access ? input->mapped : read_memory(v, input->memory, input->info.bytes);
}

/* Moves to the next element in row-major order. */
static void advance(int64_t *at, const Shape *shape)
{
    for (int axis = shape->rank - 1; axis >= 0 && ++at[axis] == shape->dims[axis]->present; axis--)
        at[axis] = 0;
}

static const Step *last_use(const Plan *plan, const Buffer *buffer)
{
    for (int s = plan->steps.count - 1; s >= 0 && buffer->kind != BUFFER_WEIGHT; s--)
        for (int i = 0; i < plan->steps.at[s]->arguments.count; i++)
            if (plan->steps.at[s]->arguments.at[i].buffer == buffer && step_runs(plan->steps.at[s]))
                return plan->steps.at[s];
    return NULL;
}

/* As a dense, row-major tensor of the node's own type. */
static const void *read_result(const Visit *v, Arena *arena, const Result *result)
{
    const Prim *node = result->node;
    const Buffer *buffer = v->command->step->arguments.at[result->argument].buffer;
    const void *contents = read_argument(v, result->argument);
    void *data = arena_alloc(arena, (size_t)prim_bytes(node), 1);
    int64_t at[VIEW_VARS] = {0};
    for (int64_t i = 0, count = shape_count(&node->shape); i < count; i++, advance(at, &node->shape))
        scalar_store(
            node->type, data, i,
            scalar_load(buffer->type, contents, result->address ? expr_evaluate(result->address, at) : i));
    return data;
}

static void memorise(const Visit *v, const Plan *plan, const Result *result)
{
    Arena *arena = arena_child(v->checker->arena);
    Memo *memo = NEW(arena, Memo);
    *memo = (Memo){arena, result->node, read_result(v, arena, result),
                   last_use(plan, v->command->step->arguments.at[result->argument].buffer)};
    PUSH(v->checker->arena, v->checker->memos, memo);
}

/* ---- What the evaluator may start from ---- */

static const void *recall_for_kernel(void *user, const Prim *node)
{
    const Visit *v = user;
    const Step *step = v->command->step;
    for (int i = 0; prim_is_given(node) && i < step->given.count; i++)
        if (step->given.at[i].node == node)
            return read_result(v, v->scratch, &step->given.at[i]);
    for (int i = 0; i < v->known; i++)
        if (v->checker->memos.at[i]->node == node)
            return v->checker->memos.at[i]->data;
    for (int i = 0; node->kind == PRIM_INPUT && i < v->plan->growths.count; i++)
        if (v->plan->growths.at[i].past == node) /* no step stores it */
            return read_input(v, node->number);
    return NULL;
}

static const void *recall_for_backend(void *user, const Prim *node)
{
    const Visit *v = user;
    const Reference *reference = v->command->step->call->reference;
    for (int i = 0; i < reference->aliases.count; i++)
        if (reference->aliases.at[i].node == node)
            return read_argument(v, reference->aliases.at[i].argument);
    return node->kind == PRIM_INPUT ? read_input(v, node->number) : NULL;
}

/* ---- Comparing ---- */

typedef struct Comparison {
    const Prim *node;
    Type stored; /* the type that the device's values have been rounded to */
    const void *got;
    double relative, absolute;
} Comparison;

/* Sums in another order differ by a share of the tensor's typical size, however small the one element is. */
static void choose_tolerance(Comparison *c, const void *wanted)
{
    if (!type_is_float(c->stored))
        return;
    double total = 0, count = 0;
    for (int64_t i = shape_count(&c->node->shape) - 1; i >= 0; i--) {
        double size = fabs(scalar_load(c->node->type, wanted, i).f);
        /* A mask's huge values say nothing of the others. */
        total += size < 6e4 ? size : 0;
        count += size < 6e4;
    }
    c->relative = c->stored == FUSECL_FLOAT16 ? 2e-3 : c->stored == FUSECL_FLOAT32 ? 5e-5 : 1e-12;
    /* A device may flush what is too small for a normal number to zero. */
    double tiny = c->stored == FUSECL_FLOAT16 ? 0x1p-14 : c->stored == FUSECL_FLOAT32 ? FLT_MIN : DBL_MIN;
    c->absolute = c->relative * total / fmax(count, 1) + tiny;
}

enum { BELOW = 1, ABOVE = 2, AGREES = BELOW | ABOVE };

/* Where the host's element lies, seen from the device's. */
static int side_of(const Comparison *c, const void *wanted, int64_t i)
{
    Scalar got = scalar_load(c->node->type, c->got, i), want = scalar_load(c->node->type, wanted, i);
    if (!type_is_float(c->stored))
        return (want.i <= got.i ? BELOW : 0) | (want.i >= got.i ? ABOVE : 0);
    want = scalar_of(c->stored, want.f);
    if (isnan(got.f) || isnan(want.f))
        return isnan(got.f) && isnan(want.f) ? AGREES : 0;
    double tolerance = isinf(want.f) ? 0 : c->absolute + c->relative * fabs(want.f);
    return (want.f <= got.f + tolerance ? BELOW : 0) | (want.f >= got.f - tolerance ? ABOVE : 0);
}

static const char *describe_element(Arena *arena, Type type, const void *data, int64_t i)
{
    Scalar value = scalar_load(type, data, i);
    return type_is_float(type)     ? arena_printf(arena, "%.9g", value.f)
           : type == FUSECL_UINT64 ? arena_printf(arena, "%" PRIu64, (uint64_t)value.i)
                                   : arena_printf(arena, "%" PRId64, value.i);
}

static void report_difference(Visit *v, const Comparison *c, const void *wanted, int64_t first, int64_t count)
{
    const Prim *node = c->node;
    v->finding.difference = arena_printf(
        v->checker->arena,
        "%" PRId64 " of the %" PRId64 " elements of %s %s wrong: element %" PRId64 " is %s, not %s", count,
        shape_count(&node->shape), shape_describe(v->scratch, c->stored, &node->shape),
        count > 1 ? "are" : "is", first, describe_element(v->scratch, node->type, c->got, first),
        describe_element(v->scratch, node->type, wanted, first));
}

static void look_for_overflow(Visit *v, const Comparison *c, const void *wanted, const Prim *node)
{
    for (int64_t i = c->stored != c->node->type ? shape_count(&c->node->shape) - 1 : -1; !node && i >= 0;
         i--) {
        double value = scalar_load(c->node->type, wanted, i).f;
        node = isfinite(value) && isinf(scalar_of(c->stored, value).f) ? c->node : NULL;
    }
    if (node && !v->finding.overflow)
        v->finding.overflow = arena_printf(v->checker->arena, "%s%s%.200s%s has values beyond 65504",
                                           shape_describe(v->scratch, FUSECL_FLOAT16, &node->shape),
                                           node->provenance.origin ? ", in node '" : "",
                                           node->provenance.origin ? node->provenance.origin->name : "",
                                           node->provenance.origin ? "'," : "");
}

/* Rounding can tip a comparison or a floor, or be all that is left of a sum. So an element that differs is
 * still right if it lies between results that the evaluator gives with its own roundings skewed. */
static void compare(Visit *v, Comparison c, Evaluation evaluation)
{
    const void *wanted = c.got ? ir_evaluate_with(v->scratch, c.node, &evaluation) : NULL;
    if (!wanted) {
        v->finding.unchecked = true;
        return;
    }
    look_for_overflow(v, &c, wanted, evaluation.overflowed);
    choose_tolerance(&c, wanted);
    int64_t count = shape_count(&c.node->shape), wrong = count, first = 0;
    uint8_t *sides = NEW_ARRAY(v->scratch, uint8_t, count);
    Arena *again = arena_child(v->scratch);
    for (; wrong && evaluation.skew <= SKEWS; evaluation.skew++) {
        const void *skewed = evaluation.skew ? ir_evaluate_with(again, c.node, &evaluation) : wanted;
        wrong = 0;
        for (int64_t i = 0; i < count; i++)
            if (sides[i] != AGREES && (sides[i] |= side_of(&c, skewed, i)) != AGREES && !wrong++)
                first = i;
        arena_free(again);
    }
    v->finding.elements += count;
    if (wrong && !v->finding.difference)
        report_difference(v, &c, wanted, first, wrong);
}

/* ---- Steps ---- */

static void check_kernel(Visit *v)
{
    const Step *step = v->command->step;
    for (int k = 0; k < step->results.count; k++) {
        const Memo *memo = v->checker->memos.at[v->known + k];
        Type stored = step->arguments.at[step->results.at[k].argument].buffer->type;
        compare(v, (Comparison){.node = memo->node, .stored = stored, .got = memo->data},
                (Evaluation){.recall = recall_for_kernel,
                             .user = v,
                             .half_products = step->counts.half_multiply_adds > 0});
    }
}

static void check_backend(Visit *v)
{
    const Call *call = v->command->step->call;
    Evaluation evaluation = {.recall = recall_for_backend, .user = v};
    for (int k = 0; k < call->result_count; k++) {
        const Prim *wanted = call->reference->wanted[k];
        const void *got = ir_evaluate_with(v->scratch, call->reference->got[k], &evaluation);
        compare(v, (Comparison){.node = wanted, .stored = wanted->type, .got = got}, evaluation);
    }
}

static Visit begin_visit(Checker *checker, const Plan *plan, const Command *command)
{
    Visit v = {.checker = checker,
               .scratch = arena_child(checker->arena),
               .plan = plan,
               .command = command,
               .known = checker->memos.count};
    v.contents = NEW_ARRAY(v.scratch, const void *, command->step->arguments.count);
    for (int k = 0; k < command->step->results.count; k++)
        memorise(&v, plan, &command->step->results.at[k]);
    return v;
}

static Finding end_visit(Visit v)
{
    int kept = 0;
    for (int i = 0; i < v.checker->memos.count; i++) {
        Memo *memo = v.checker->memos.at[i];
        if (memo->last_use == v.command->step)
            arena_free(memo->arena);
        else
            v.checker->memos.at[kept++] = memo;
    }
    v.checker->memos.count = kept;
    arena_free(v.scratch);
    return v.finding;
}

Finding check_step(Checker *checker, const Plan *plan, const Command *command)
{
    Visit v = begin_visit(checker, plan, command);
    (command->step->call ? check_backend : check_kernel)(&v);
    return end_visit(v);
}

void check_skip(Checker *checker, const Plan *plan, const Command *command)
{
    if (!command->step->at_load)
        end_visit(begin_visit(checker, plan, command));
}
