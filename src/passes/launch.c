/* From clusters to launches: their order, and which of them share a kernel. */
#include "passes/fuse.h"

#include <stdlib.h>

Buffer *add_buffer(Fusion *f, BufferKind kind, const Prim *node)
{
    Buffer *buffer = NEW(f->arena, Buffer);
    *buffer = (Buffer){.kind = kind, .id = f->plan->buffers.count, .type = node->type, .shape = node->shape};
    PUSH(f->arena, f->plan->buffers, buffer);
    return buffer;
}

static bool cluster_uses(const Cluster *cluster, const Buffer *buffer)
{
    for (int i = 0; i < cluster->buffers.count; i++)
        if (cluster->buffers.at[i] == buffer)
            return true;
    return false;
}

void cluster_use(Fusion *f, Cluster *cluster, Buffer *buffer)
{
    if (!cluster_uses(cluster, buffer))
        PUSH(f->arena, cluster->buffers, buffer);
}

#define APPEND(arena, vec, other)                    \
    for (int next = 0; next < (other).count; next++) \
    PUSH(arena, vec, (other).at[next])

static void take_buffers(Fusion *f, Cluster *cluster, const Cluster *other)
{
    for (int i = 0; i < other->buffers.count; i++)
        cluster_use(f, cluster, other->buffers.at[i]);
}

void cluster_absorb(Fusion *f, Cluster *cluster, Cluster *other)
{
    Group *group = &cluster->group;
    APPEND(f->arena, group->stores, other->group.stores);
    APPEND(f->arena, group->loads, other->group.loads);
    APPEND(f->arena, group->members, other->group.members);
    APPEND(f->arena, group->passed, other->group.passed);
    take_buffers(f, cluster, other);
    group->size += other->group.size;
    group->has_rows |= other->group.has_rows;
    group->row_axes |= other->group.row_axes;
    cluster->anchor = cluster->anchor ? cluster->anchor : other->anchor;
    cluster->needs = cluster->needs > other->needs ? cluster->needs : other->needs;
    cluster->open_reads += other->open_reads;
    other->merged = cluster;
}

/* Clusters that run as one launch, at the turn of the last. */
typedef struct Batch {
    VEC(Cluster *) clusters;
    Cluster all; /* their buffers and size */
    int position;
} Batch;

typedef struct Usage {
    Batch *writer; /* the last pointwise batch to write the buffer */
    int last_read;
} Usage;

/* A batch can wait for a later cluster until somebody reads what it writes. */
static bool can_wait_for(const Fusion *f, const Batch *batch, const Cluster *cluster, const Usage *usage)
{
    int buffers = batch->all.buffers.count;
    for (int i = 0; i < cluster->buffers.count; i++)
        buffers += !cluster_uses(&batch->all, cluster->buffers.at[i]);
    for (int i = 0; i < batch->all.group.stores.count; i++)
        if (usage[batch->all.group.stores.at[i].place.buffer->id].last_read > batch->position)
            return false;
    return buffers <= f->max_buffers &&
           batch->all.group.size + batch->all.group.stores.count + cluster->group.size <= MAX_GROUP_SIZE;
}

static void add_to_batch(Fusion *f, Batch *batch, Cluster *cluster)
{
    take_buffers(f, &batch->all, cluster);
    APPEND(f->arena, batch->all.group.stores, cluster->group.stores);
    batch->all.group.size += cluster->group.size;
    for (int i = 0; i < batch->clusters.count; i++)
        if (shape_identical(&batch->clusters.at[i]->group.space, &cluster->group.space)) {
            cluster_absorb(f, batch->clusters.at[i], cluster);
            return;
        }
    PUSH(f->arena, batch->clusters, cluster);
}

/* Pointwise groups that fill one buffer, as the pieces of a concat do, are launched together. Waiting is safe
 * for what a batch reads, since nothing is ever overwritten. */
static Batch *join_batch(Fusion *f, Cluster *cluster, int position, Usage *usage)
{
    const Group *group = &cluster->group;
    bool pointwise = !cluster->call && !group->contraction && !group->has_rows;
    for (int i = 0; i < group->loads.count; i++)
        usage[group->loads.at[i].place.buffer->id].last_read = position;
    for (int i = 0; i < (cluster->call ? cluster->buffers.count : 0); i++)
        usage[cluster->buffers.at[i]->id].last_read = position;
    Batch *batch = NULL;
    for (int i = 0; pointwise && !batch && i < group->stores.count; i++) {
        Batch *writer = usage[group->stores.at[i].place.buffer->id].writer;
        batch = writer && can_wait_for(f, writer, cluster, usage) ? writer : NULL;
    }
    batch = batch ? batch : NEW(f->arena, Batch);
    for (int i = 0; pointwise && i < group->stores.count; i++)
        usage[group->stores.at[i].place.buffer->id].writer = batch;
    batch->position = position;
    add_to_batch(f, batch, cluster);
    return batch;
}

/* ---- Calls ---- */

static Buffer *add_bytes(Fusion *f, int64_t bytes)
{
    return add_buffer(f, BUFFER_ACTIVATION,
                      &(Prim){.type = FUSECL_UINT8, .shape = shape_of(f->x, 1, &bytes)});
}

/* A literal has no buffer, unless a call wants one. */
static Buffer *operand_buffer(Fusion *f, const Prim *node)
{
    Place *place = &f->nodes[node->id].place;
    if (!place->buffer) {
        place->buffer = add_buffer(f, BUFFER_WEIGHT, node);
        place->buffer->data = node->data;
        place->buffer->key = node->hash;
    }
    return place->buffer;
}

static void describe_call(Fusion *f, const Prim *node, Step *step)
{
    const Call *call = node->call;
    for (int i = 0; i < call->origin_count; i++)
        PUSH(f->arena, step->origins, call->origins[i]);
    for (int i = 0; i < node->input_count; i++)
        PUSH(f->arena, step->arguments, (Argument){.buffer = operand_buffer(f, node->inputs[i])});
    for (int i = 0; i < node->input_count; i++)
        if (prim_is_given(node->inputs[i]))
            PUSH(f->arena, step->given, (Result){node->inputs[i], i, NULL});
    Buffer **results = NEW_ARRAY(f->arena, Buffer *, call->result_count);
    for (int id = node->id + 1; id < f->ir->nodes.count; id++) {
        const Prim *result = f->ir->nodes.at[id];
        if (result->kind == PRIM_RESULT && result->inputs[0] == node && f->nodes[id].place.buffer) {
            results[result->number] = f->nodes[id].place.buffer;
            PUSH(f->arena, step->results, (Result){result, node->input_count + result->number, NULL});
        }
    }
    for (int k = 0; k < call->result_count; k++)
        PUSH(f->arena, step->arguments,
             (Argument){.buffer = results[k] ? results[k] : add_bytes(f, call->result_bytes[k]),
                        .written = true});
    if (call->source) {
        step->name = call->name;
        step->source = call->source;
        step->items = call->sizes[0];
        step->group_size = 64;
        step->schedule = "group(64)";
        step->needs = NEEDS_EXACT_DIVISION; /* boxes are suppressed by comparing a quotient */
        for (int i = 0; i < call->size_count; i++)
            PUSH(f->arena, step->sizes, call->sizes[i]);
        return;
    }
    step->call = call;
    PUSH(f->arena, step->arguments, (Argument){.buffer = add_bytes(f, call->scratch_bytes), .written = true});
}

/* ---- Launches ---- */

/* A kernel gets its step later, since it may yet join a chain. */
static Launch launch_of(Fusion *f, const Batch *batch)
{
    const Cluster *first = batch->clusters.at[0];
    Launch launch = {.at_load = first->at_load};
    if (first->call) {
        launch.step = NEW(f->arena, Step);
        describe_call(f, first->call, launch.step);
        return launch;
    }
    for (int c = 0; c < batch->clusters.count; c++) {
        Group *group = &batch->clusters.at[c]->group;
        group->block = *group_frame(group);
        for (int axis = 0; axis < group->block.rank; axis++)
            group->origin.at[axis] = expr_int(f->x, 0);
        if (group->contraction)
            group->schedule = schedule_copy(f->arena, &f->tiles[group->contraction->id]);
        PUSH(f->arena, launch.groups, group);
    }
    return launch;
}

static int by_turn(const void *a, const void *b)
{
    const Cluster *p = *(const Cluster *const *)a, *q = *(const Cluster *const *)b;
    return p->at_load != q->at_load ? q->at_load - p->at_load
           : p->turn != q->turn     ? p->turn - q->turn
                                    : p->serial - q->serial;
}

Group *lone_group(const Launch *launch)
{
    Group *group = launch->groups.count == 1 && !launch->at_load ? launch->groups.at[0] : NULL;
    return group && group->stores.count <= MAX_SHARED_STORES ? group : NULL;
}

int count_buffers(const Group *group)
{
    int count = group->stores.count;
    for (int i = 0; i < group->loads.count; i++) {
        int first = 0;
        while (group->loads.at[first].place.buffer != group->loads.at[i].place.buffer)
            first++;
        count += first == i;
    }
    return count;
}

Launches order_launches(Fusion *f)
{
    int count = 0;
    Cluster **clusters = NEW_ARRAY(f->arena, Cluster *, f->clusters.count);
    for (int i = 0; i < f->clusters.count; i++) {
        Cluster *cluster = f->clusters.at[i];
        cluster->serial = i;
        for (int k = 0; cluster->call && k < cluster->call->input_count; k++)
            cluster_use(f, cluster, operand_buffer(f, cluster->call->inputs[k]));
        if (!cluster->merged)
            clusters[count++] = cluster;
    }
    qsort(clusters, (size_t)count, sizeof(Cluster *), by_turn);

    Usage *usage = NEW_ARRAY(f->arena, Usage, f->plan->buffers.count);
    Batch **batches = NEW_ARRAY(f->arena, Batch *, count);
    for (int i = 0; i < count; i++)
        batches[i] = join_batch(f, clusters[i], i, usage);

    Launches launches = {0};
    for (int i = 0; i < count; i++)
        if (batches[i]->position == i)
            PUSH(f->arena, launches, launch_of(f, batches[i]));
    return launches;
}
