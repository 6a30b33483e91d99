/* Each choice of a schedule changes the nest a little, or is refused. */
#include "codegen/nest.h"

#include "kernel/kernel.h"

#include <string.h>

enum { MAX_COPIES = 256, MAX_TAPS = 16 };

const Loop *nest_find(const Nest *nest, int name)
{
    for (int i = 0; i < nest->count; i++)
        if (nest->loops[i].name == name)
            return &nest->loops[i];
    return name == AXIS_ROW && nest->group->has_rows ? &nest->rows : NULL;
}

const Loop *nest_vector_loop(const Nest *nest)
{
    for (int i = 0; i < nest_count(nest, LOOP_IN_ROW); i++)
        if (nest->loops[i].vectorised)
            return &nest->loops[i];
    return NULL;
}

int nest_count(const Nest *nest, LoopRole role)
{
    int count = nest->count;
    while (count && nest->loops[count - 1].role > role)
        count--;
    return count;
}

int nest_team(const Nest *nest)
{
    return (int)schedule_amount(nest->schedule, CHOICE_SHARE, ANY_AXIS);
}

int nest_crew(const Nest *nest)
{
    return (int)schedule_amount(nest->schedule, CHOICE_CREW, ANY_AXIS);
}

Expr loop_condition(Exprs *x, const Loop *loop)
{
    int least = loop->role == LOOP_SUM ? 1 : loop->vectorised ? loop->lanes : loop->fits ? loop->copies : 1;
    return expr_reaches(loop->length, least) ? NULL : expr_offset(x, loop->length, -least);
}

unsigned nest_axis_bits(const Nest *nest, const Loop *loop)
{
    unsigned bits = 0;
    for (int i = 0; i < loop->axes.count; i++)
        bits |= 1u << group_axis(nest->group, loop->axes.at[i]);
    return bits;
}

int nest_copies(const Nest *nest)
{
    int copies = 1;
    for (int i = 0; i < nest_count(nest, LOOP_IN_ROW) && copies <= MAX_COPIES; i++)
        copies *= nest->loops[i].copies;
    return copies;
}

/* ---- Changing the nest ---- */

static Loop plain_loop(int name, LoopRole role, Expr length)
{
    return (Loop){name, role, {1, {(uint8_t)name}}, length, length, .lanes = 1, .copies = 1, .team = 1};
}

static Loop take_loop(Nest *nest, Loop *loop)
{
    Loop taken = *loop;
    memmove(loop, loop + 1, sizeof *loop * (size_t)(nest->loops + --nest->count - loop));
    return taken;
}

static void insert_loop(Nest *nest, int position, Loop loop)
{
    memmove(nest->loops + position + 1, nest->loops + position,
            sizeof loop * (size_t)(nest->count++ - position));
    nest->loops[position] = loop;
}

/* It becomes the innermost of its role. */
static void add_loop(Nest *nest, Loop loop)
{
    insert_loop(nest, nest_count(nest, loop.role), loop);
}

static bool is_plain(const Nest *nest, const Loop *loop)
{
    return !loop->vectorised && loop->copies == 1 && loop->name < AXIS_ROW &&
           !nest_find(nest, AXIS_OUTER + loop->name);
}

static bool divides(int64_t amount, Expr length)
{
    return !length->symbolic && length->constant % amount == 0;
}

static const char *merge(Nest *nest, Loop *loop, const Choice *choice)
{
    for (int i = 1; i < choice->axes.count; i++) {
        Loop *next = (Loop *)nest_find(nest, choice->axes.at[i]);
        if (!next || next == loop || next->role != loop->role || loop->role == LOOP_SUM ||
            !is_plain(nest, loop) || !is_plain(nest, next) || next->axes.count > 1)
            return "only plain loops over results, of one role, can merge";
        axes_add(&loop->axes, next->name);
        loop->turns = loop->length = expr_mul(nest->x, loop->length, next->length);
        take_loop(nest, next);
        loop -= next < loop;
    }
    return NULL;
}

static const char *vectorise(Nest *nest, Loop *loop, const Choice *choice)
{
    int64_t lanes = choice->amount;
    if (lanes > MAX_LANES || lanes & (lanes - 1))
        return "there is no vector of that width";
    if (loop != &nest->rows) {
        if (!is_plain(nest, loop) || (loop->role != LOOP_SUM && nest_vector_loop(nest)))
            return "one plain loop over results may have the lanes";
        if (loop->role == LOOP_SUM ? !divides(lanes, loop->length) : lanes > loop->length->hi)
            return "the vectors do not fit the axis";
        loop->turns = expr_ceil_div(nest->x, loop->length, lanes);
    }
    loop->vectorised = true;
    loop->lanes = (int)lanes;
    return NULL;
}

static const char *unroll_sum(Nest *nest, Loop *loop, const Choice *choice)
{
    if (loop == &nest->rows || loop->spread || loop->copies > 1 || choice->amount > MAX_TAPS ||
        !divides(choice->amount * loop->lanes, loop->length))
        return "a contraction's sum is unrolled once, into short and equal turns";
    loop->copies = (int)choice->amount;
    loop->turns = expr_ceil_div(nest->x, loop->turns, choice->amount);
    return NULL;
}

static const char *unroll(Nest *nest, Loop *loop, const Choice *choice)
{
    loop->spread = choice->kind == CHOICE_SPREAD;
    if (loop->role == LOOP_SUM)
        return unroll_sum(nest, loop, choice);
    if (loop->copies > 1 || loop->name >= AXIS_OUTER || nest_find(nest, AXIS_OUTER + loop->name) ||
        (loop->spread && loop->vectorised))
        return "a loop over results is unrolled once, before it is split, and vectors are not spread";
    if (choice->amount > MAX_COPIES / nest_copies(nest))
        return "the body would have too many copies";
    loop->copies = (int)choice->amount;
    loop->turns = expr_ceil_div(nest->x, loop->length, loop->lanes * choice->amount);
    return NULL;
}

static const char *fit(Nest *nest, Loop *loop, const Choice *choice)
{
    (void)nest, (void)choice;
    loop->fits = true;
    return loop->role == LOOP_SUM || loop->copies > loop->length->hi ? "the copies do not fit the axis"
                                                                     : NULL;
}

static const char *split(Nest *nest, Loop *loop, const Choice *choice)
{
    if (loop->role == LOOP_SUM || loop->name >= AXIS_OUTER || nest_find(nest, AXIS_OUTER + loop->name))
        return "a loop over results may be split, once";
    Loop outer =
        plain_loop(AXIS_OUTER + loop->name, loop->role, expr_ceil_div(nest->x, loop->turns, choice->amount));
    outer.axes = loop->axes;
    loop->turns = expr_int(nest->x, choice->amount);
    insert_loop(nest, (int)(loop - nest->loops), outer);
    return NULL;
}

static const char *order_or_roll(Nest *nest, Loop *loop, const Choice *choice)
{
    for (int i = 0; i < choice->axes.count; i++) {
        loop = (Loop *)nest_find(nest, choice->axes.at[i]);
        if (!loop || (choice->kind == CHOICE_ROLL ? loop->role != LOOP_SUM : loop == &nest->rows))
            return "it names no loop that it applies to";
        if (choice->kind == CHOICE_ROLL)
            loop->rolled = true;
        else
            add_loop(nest, take_loop(nest, loop));
    }
    return NULL;
}

static const char *slide(Nest *nest, Loop *loop, const Choice *choice)
{
    if (loop->role != LOOP_SUM || !is_plain(nest, loop) || loop->team > 1 || loop->staged ||
        nest->window.length || loop->length->symbolic || loop->length->hi > MAX_TAPS ||
        choice->amount > MAX_TAPS)
        return "one short, plain sum may be a window";
    nest->window = take_loop(nest, loop);
    return NULL;
}

static const char *share(Nest *nest, Loop *loop, const Choice *choice)
{
    if (loop->role != LOOP_SUM || choice != schedule_find(nest->schedule, CHOICE_SHARE, ANY_AXIS))
        return "one sum may be shared";
    loop->team = (int)choice->amount;
    return NULL;
}

static const char *stage(Nest *nest, Loop *loop, const Choice *choice)
{
    if (loop == &nest->rows || loop->role != LOOP_SUM || !divides(choice->amount, loop->length))
        return "a contraction's sum is staged in equal parts";
    loop->staged = (int)choice->amount;
    return NULL;
}

static const char *transpose(Nest *nest, Loop *loop, const Choice *choice)
{
    const Loop *vectors = nest_vector_loop(nest);
    if (loop->role != LOOP_SUM || loop->vectorised || choice->amount != SQUARE || !vectors ||
        vectors->axes.count > 1 || vectors->lanes % SQUARE)
        return "only whole squares are transposed, between a plain sum and vectors along one axis";
    return unroll_sum(nest, loop, choice);
}

typedef const char *Apply(Nest *nest, Loop *loop, const Choice *choice);

/* The other choices leave the loops as they are. */
static Apply *const APPLY[CHOICE_KIND_COUNT] = {
    [CHOICE_MERGE] = merge,
    [CHOICE_VECTORISE] = vectorise,
    [CHOICE_UNROLL] = unroll,
    [CHOICE_SPREAD] = unroll,
    [CHOICE_SPLIT] = split,
    [CHOICE_ORDER] = order_or_roll,
    [CHOICE_ROLL] = order_or_roll,
    [CHOICE_SLIDE] = slide,
    [CHOICE_SHARE] = share,
    [CHOICE_STAGE] = stage,
    [CHOICE_FIT] = fit,
    [CHOICE_TRANSPOSE] = transpose,
};

/* ---- Rules for the whole ---- */

static const char *bind(Nest *nest)
{
    const Choice *choice = schedule_find(nest->schedule, CHOICE_BIND, ANY_AXIS);
    const Loop *loop = choice ? nest_find(nest, choice->axes.at[0]) : NULL;
    if (choice && (!loop || loop->role != LOOP_PARALLEL || choice->amount < 1))
        return "only independent turns can go to different work-items";
    nest->bound = loop ? (int)(loop - nest->loops) + 1 : 0;
    nest->chunk = choice ? choice->amount : 1;
    if (!schedule_cooperates(nest->schedule))
        return NULL;
    for (int i = nest->bound; i < nest_count(nest, LOOP_PARALLEL); i++)
        if (!expr_is(nest->loops[i].turns, 1))
            return "work-items that cooperate take one turn each";
    if (nest->chunk > 1 || schedule_amount(nest->schedule, CHOICE_GROUP, ANY_AXIS) % nest_team(nest))
        return "a work-group has whole teams, which take one turn each";
    if (schedule_find(nest->schedule, CHOICE_SUB_GROUPS, ANY_AXIS) &&
        schedule_amount(nest->schedule, CHOICE_GROUP, ANY_AXIS) != nest_team(nest))
        return "sub-groups may have any size, so only a whole work-group is sure to hold them";
    return NULL;
}

static const char *check_operands(const Nest *nest)
{
    const Prim *node = nest->group->contraction;
    const Loop *vectors = nest_vector_loop(nest), *inner = &nest->loops[nest->count - 1];
    unsigned lane_bits = vectors ? nest_axis_bits(nest, vectors) : 0;
    bool staged = schedule_find(nest->schedule, CHOICE_STAGE, ANY_AXIS);
    for (const Loop *loop = nest->loops; loop <= inner; loop++) {
        if (loop->role == LOOP_SUM && (loop->vectorised || loop->copies > 1 || loop->staged) && loop != inner)
            return "only the innermost sum has vectors or copies, or is staged";
        if (staged && loop->role != LOOP_SUM && loop != vectors && loop->copies > 1 &&
            nest_axis_bits(nest, loop) & node->inputs[1]->facts.varies)
            return "the copies of the body must share what is staged";
    }
    bool is_deep = nest->count && inner->role == LOOP_SUM && inner->vectorised;
    if (is_deep && node->inputs[0]->facts.varies & lane_bits)
        return "the first operand cannot have lanes along two axes";
    if (staged &&
        (nest->window.length || nest_team(nest) > 1 || inner->staged % (inner->lanes * inner->copies)))
        return "a staged sum has no window and no team, and whole turns";
    if (schedule_find(nest->schedule, CHOICE_PEEL, ANY_AXIS) &&
        (inner->role != LOOP_SUM || schedule_cooperates(nest->schedule)))
        return "only a sum without barriers can be peeled";
    if (schedule_find(nest->schedule, CHOICE_HALVES, ANY_AXIS) &&
        !(is_deep && type_is_float(node->inputs[0]->type)))
        return "halves need floats, in vectors along the sum";
    if (schedule_find(nest->schedule, CHOICE_DOTS, ANY_AXIS) &&
        (!is_deep || inner->lanes != DOT_DEPTH || staged || !prim_multiplies_bytes(node)))
        return "dots need bytes, four at a time along a sum that is not staged";
    const Loop *outer = nest->loops + nest_count(nest, LOOP_PARALLEL);
    if (prim_has_blocks(node) &&
        (outer >= inner || outer->name != AXIS_SUM || outer->team != nest_team(nest) || staged ||
         schedule_find(nest->schedule, CHOICE_PEEL, ANY_AXIS)))
        return "blocks are the outermost sum and the only shared one, and are neither staged nor peeled";
    if (schedule_find(nest->schedule, CHOICE_PACK, ANY_AXIS) && (!vectors || vectors->axes.count > 1))
        return "an operand is packed for vectors along one axis";
    if (schedule_find(nest->schedule, CHOICE_TRANSPOSE, ANY_AXIS) &&
        (staged || schedule_find(nest->schedule, CHOICE_PACK, ANY_AXIS)))
        return "what is packed or staged is not transposed";
    return NULL;
}

/* The choices for which a work-group must have a certain form. */
static const char *check_work_group(const Nest *nest)
{
    const Schedule *schedule = nest->schedule;
    const Prim *node = nest->group->contraction;
    int64_t size = schedule_amount(schedule, CHOICE_GROUP, ANY_AXIS);
    bool is_uniform = schedule_find(schedule, CHOICE_UNIFORM, ANY_AXIS);
    if (!node && is_uniform)
        return "only a contraction has an operand to share";
    if (schedule_find(schedule, CHOICE_BROADCAST, ANY_AXIS) &&
        (!is_uniform || nest_team(nest) > 1 || size % BLOCK_LANES))
        return "broadcasts need whole sub-groups, which read at one address";
    const Choice *crew =
        node && node->kind == PRIM_ATTEND ? NULL : schedule_find(schedule, CHOICE_CREW, ANY_AXIS);
    const Loop *vectors = nest_vector_loop(nest), *inner = nest->loops + nest->count;
    unsigned lane_bits = vectors ? nest_axis_bits(nest, vectors) : 0;
    if (crew &&
        (!node || !(node->inputs[1]->facts.varies & lane_bits) || node->inputs[0]->facts.varies & lane_bits ||
         vectors->name != crew->axes.at[0] || !inner[-1].staged || is_uniform || size % crew->amount))
        return "whole crews lie along the vectors, and stage a first operand that is the same along those";
    if (schedule_find(schedule, CHOICE_EXCHANGE, ANY_AXIS) &&
        (node || nest->group->has_rows || nest->count < 2 || inner[-1].turns != inner[-2].turns ||
         inner[-1].turns->symbolic || size / inner[-1].turns->constant != inner[-1].turns->constant ||
         size % inner[-1].turns->constant))
        return "an exchange needs a work-group that is the square of the two innermost loops, and no sums";
    return NULL;
}

const char *nest_apply(Nest *nest, Exprs *x, const Group *group, const Schedule *schedule)
{
    *nest =
        (Nest){.x = x, .group = group, .schedule = schedule, .rows = plain_loop(AXIS_ROW, LOOP_SUM, NULL)};
    const Prim *node = group->contraction;
    for (int axis = 0; axis < group->block.rank; axis++) {
        bool in_row = group->has_rows && !(group->row_axes >> axis & 1);
        add_loop(nest, plain_loop(axis, in_row ? LOOP_IN_ROW : LOOP_PARALLEL, group->block.dims[axis]));
    }
    for (int axis = group->block.rank; node && axis < node->inputs[0]->shape.rank; axis++)
        add_loop(nest, plain_loop(AXIS_SUM + axis - group->block.rank, LOOP_SUM,
                                  node->inputs[0]->shape.dims[axis]));

    for (int i = 0; i < schedule->choices.count; i++) {
        const Choice *choice = &schedule->choices.at[i];
        Apply *apply = APPLY[choice->kind];
        Loop *loop = apply && choice->axes.count ? (Loop *)nest_find(nest, choice->axes.at[0]) : NULL;
        if (apply &&
            (!loop || (choice->amount < 1 && apply != merge && apply != fit && apply != order_or_roll)))
            return "a choice lacks its loop, or its amount";
        const char *refusal = apply ? apply(nest, loop, choice) : NULL;
        if (refusal)
            return refusal;
    }
    const char *refusal = check_work_group(nest);
    refusal = refusal ? refusal : bind(nest);
    return refusal || !node || !nest->count ? refusal : check_operands(nest);
}

/* ---- Positions ---- */

/* Of the loop as it was before any split. Its last turn is repeated to fill the last of the outer loop's. */
static Expr whole_turn(const Nest *nest, const Loop *loop)
{
    Exprs *x = nest->x;
    const Loop *outer = nest_find(nest, AXIS_OUTER + loop->name);
    if (!outer)
        return loop->turn;
    Expr turns = expr_ceil_div(x, loop->length, (int64_t)loop->lanes * loop->copies);
    return expr_min(x, expr_add(x, expr_mul(x, outer->turn, loop->turns), loop->turn),
                    expr_offset(x, turns, -1));
}

Expr nest_vector(const Nest *nest, Expr vector)
{
    const Loop *loop = nest_vector_loop(nest);
    return expr_add(nest->x, expr_scale(nest->x, whole_turn(nest, loop), loop->copies), vector);
}

Expr nest_moved_start(const Nest *nest, const Loop *loop)
{
    Exprs *x = nest->x;
    int count = loop->lanes * loop->copies;
    bool is_one_run = loop->vectorised ? loop->copies == 1
                                       : !loop->spread && (loop->fits || expr_reaches(loop->length, count));
    if (count == 1 || !is_one_run || !loop->length->symbolic || loop->name >= AXIS_OUTER ||
        expr_is(expr_mod(x, loop->length, expr_int(x, count)), 0))
        return NULL;
    return lane_position(x, loop->length, count, whole_turn(nest, loop), expr_int(x, 0));
}

/* The last turn is moved back to end with the axis. If that may be shorter, its last position is repeated. */
static Expr copy_position(const Nest *nest, const Loop *loop, int copy)
{
    Exprs *x = nest->x;
    int count = loop->copies;
    Expr length = loop->length, turn = whole_turn(nest, loop);
    if (count == 1)
        return turn;
    if ((loop->fits || expr_reaches(length, count)) && !loop->spread)
        return lane_position(x, length, count, turn, expr_int(x, copy));
    if (loop->spread && !length->symbolic && length->constant % count == 1) /* the copies overlap by one */
        return expr_offset(x, turn, length->constant / count * copy);
    Expr position = loop->spread ? expr_add(x, turn, expr_scale(x, expr_ceil_div(x, length, count), copy))
                                 : expr_offset(x, expr_scale(x, turn, count), copy);
    return expr_min(x, position, expr_offset(x, length, -1));
}

Index nest_position(const Nest *nest, int row, Expr vector)
{
    Exprs *x = nest->x;
    Index index = nest->group->origin;
    for (int i = nest_count(nest, LOOP_IN_ROW) - 1; i >= 0; i--) {
        const Loop *loop = &nest->loops[i];
        if (loop->name >= AXIS_OUTER)
            continue;
        Expr position =
            loop->start
                ? expr_add(x, loop->start,
                           loop->vectorised ? lane_var(x, loop->lanes) : expr_int(x, row % loop->copies))
            : loop->vectorised ? lane_position(x, loop->length, loop->lanes, nest_vector(nest, vector),
                                               lane_var(x, loop->lanes))
                               : copy_position(nest, loop, row % loop->copies);
        row /= loop->vectorised ? 1 : loop->copies;
        Expr dims[MAX_RANK], coordinates[MAX_RANK];
        for (int k = 0; k < loop->axes.count; k++)
            dims[k] = nest->group->block.dims[loop->axes.at[k]];
        expr_unflatten(x, loop->axes.count, dims, position, coordinates);
        for (int k = 0; k < loop->axes.count; k++)
            index.at[loop->axes.at[k]] = expr_add(x, index.at[loop->axes.at[k]], coordinates[k]);
    }
    return index;
}
