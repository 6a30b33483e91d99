/* Which nodes the provider takes, and in which parts.
 *
 * fusecl itself says whether it can run a node, by planning a model of that node alone. Nodes that differ
 * only in their names and weights share that verdict. */
#include "provider.h"

#include <fusecl/builder.h>
#include <stdio.h>
#include <string.h>

enum { MAX_RANK = 32, GUESSED_SIZE = 16, MAX_SHAPING_BYTES = 1024 };

typedef struct Claim {
    const Provider *provider;
    const OrtGraph *graph;
    OrtEpGraphSupportInfo *claims;
    uint64_t *approved; /* the hashes of the models that could be planned */
    size_t approved_count;
    bool lacks_float64, lacks_int64;

    const OrtNode *node; /* that is being tried */
} Claim;

/* ---- One node ---- */

static bool device_lacks(fusecl_device *device, fusecl_type type)
{
    const int64_t dims[] = {2};
    fusecl_builder *builder = NULL;
    fusecl_model *model = NULL;
    fusecl_session *session = NULL;
    fusecl_tensor *x = NULL;
    const fusecl_plan *plan;
    fusecl_builder_create(21, NULL, &builder, NULL);
    fusecl_builder_add_input(builder, "x", type, 1, dims, NULL);
    fusecl_builder_add_node(builder, FUSECL_OPTIONS(fusecl_node_options, .op = "Neg",
                                                    .inputs = (const char *[]){"x"}, .input_count = 1,
                                                    .outputs = (const char *[]){"y"}, .output_count = 1));
    fusecl_builder_add_output(builder, "y");
    bool lacks = fusecl_builder_finish(builder, &model, NULL) ||
                 fusecl_session_create(device, model, NULL, &session, NULL) ||
                 fusecl_tensor_create(device, type, 1, dims, NULL, &x, NULL) ||
                 fusecl_session_plan(session, &x, 1, &plan, NULL);
    fusecl_tensor_release(x);
    fusecl_session_release(session);
    fusecl_model_release(model);
    fusecl_builder_release(builder);
    return lacks;
}

static void check_types(Call *c, const Claim *claim, Values values)
{
    for (size_t i = 0; i < values.count; i++) {
        if (!values.at[i])
            continue;
        ONNXTensorElementDataType type = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
        const OrtTensorTypeAndShapeInfo *info = tensor_info(c, values.at[i]);
        if (info)
            must(c, ort->GetTensorElementType(info, &type));
        if (!fusecl_type_bits((fusecl_type)type))
            call_fail(c, ORT_NOT_IMPLEMENTED, "it has a value that is no tensor of numbers");
        if (type == ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE
                ? claim->lacks_float64
                : fusecl_type_bits((fusecl_type)type) == 64 && claim->lacks_int64)
            call_fail(c, ORT_NOT_IMPLEMENTED, "it has a type that the device lacks");
    }
}

static void check_node_types(Call *c, const Claim *claim, const OrtNode *node)
{
    LIST(c, OrtValueInfo, outputs, Node, Outputs, node);
    check_types(c, claim, node_reads(c, node));
    check_types(c, claim, (Values){outputs, outputs_count});
    size_t count;
    must(c, ort->Node_GetNumSubgraphs(node, &count));
    const OrtGraph **graphs = take(c, count, sizeof(void *));
    if (count)
        must(c, ort->Node_GetSubgraphs(node, graphs, count, NULL));
    for (size_t g = 0; g < count; g++) {
        LIST(c, OrtNode, nodes, Graph, Nodes, graphs[g]);
        for (size_t n = 0; n < nodes_count; n++)
            check_node_types(c, claim, nodes[n]);
    }
}

static void ignore_plan(void *user, const fusecl_plan *plan)
{
    (void)user, (void)plan;
}

/* With sizes that are guessed, only a refusal is a verdict. It stops at a shape that needs values. */
static bool can_plan(const fusecl_model *model, fusecl_tensor **inputs, fusecl_error *error)
{
    size_t count = fusecl_model_input_count(model);
    fusecl_status status = FUSECL_OK;
    bool is_guess = false;
    for (size_t i = 0; i < count && !status; i++) {
        const fusecl_value_info *info = fusecl_model_input(model, i);
        int64_t dims[MAX_RANK];
        int rank = info->rank < 0 ? 1 : info->rank < MAX_RANK ? info->rank : MAX_RANK;
        for (int axis = 0; axis < rank; axis++) {
            bool is_free = info->rank < 0 || info->dims[axis] < 0;
            dims[axis] = is_free ? GUESSED_SIZE : info->dims[axis];
            is_guess |= is_free;
        }
        status = fusecl_tensor_create(NULL, info->type, rank, dims, NULL, &inputs[i], error);
    }
    status = status ? status : fusecl_model_plan(model, NULL, NULL, inputs, count, ignore_plan, NULL, error);
    for (size_t i = 0; i < count; i++)
        fusecl_tensor_release(inputs[i]);
    return !status || status == FUSECL_NO_DEVICE || (is_guess && status != FUSECL_UNSUPPORTED);
}

static bool is_listed(Values values, const OrtValueInfo *value)
{
    for (size_t i = 0; i < values.count; i++)
        if (values.at[i] == value)
            return true;
    return false;
}

/* Constants past `most_bytes` are inputs, which spares copying them. */
static Piece piece_of(Call *c, const Claim *claim, size_t most_bytes)
{
    LIST(c, OrtValueInfo, outputs, Node, Outputs, claim->node);
    Values reads = node_reads(c, claim->node);
    Piece piece = {claim->graph, &claim->node, 1, {reads.at, 0}, {outputs, 0}};
    for (size_t i = 0; i < reads.count; i++) {
        const OrtValue *constant = constant_of(c, reads.at[i]);
        size_t bytes = 0;
        if (constant)
            must(c, ort->GetTensorSizeInBytes(constant, &bytes));
        if (reads.at[i] && (!constant || bytes > most_bytes) && !is_listed(piece.inputs, reads.at[i]))
            piece.inputs.at[piece.inputs.count++] = reads.at[i];
    }
    for (size_t k = 0; k < outputs_count; k++)
        if (outputs[k])
            piece.outputs.at[piece.outputs.count++] = outputs[k];
    return piece;
}

static bool can_run_with(Call *c, Claim *claim, size_t most_bytes, fusecl_error *error)
{
    Piece piece = piece_of(c, claim, most_bytes);
    uint64_t hash = piece_write(c, &piece);
    for (size_t i = 0; i < claim->approved_count; i++)
        if (claim->approved[i] == hash)
            return true;
    fusecl_tensor **inputs = take(c, piece.inputs.count, sizeof(void *));
    fusecl_model *model = NULL;
    bool can = !fusecl_model_load_memory(c->model.at, c->model.size, NULL, &model, error) &&
               can_plan(model, inputs, error);
    fusecl_model_release(model);
    if (can)
        claim->approved[claim->approved_count++] = hash;
    return can;
}

static void try_node(Call *c, void *user)
{
    Claim *claim = user;
    const char *taker;
    fusecl_error error;
    must(c, ort->Node_GetEpName(claim->node, &taker));
    if (taker && *taker)
        call_fail(c, ORT_NOT_IMPLEMENTED, "a provider has taken it already");
    check_node_types(c, claim, claim->node);
    if (!can_run_with(c, claim, MAX_SHAPING_BYTES, &error) && !can_run_with(c, claim, SIZE_MAX, &error))
        call_fail(c, ORT_NOT_IMPLEMENTED, error.message);
}

static bool can_run(Call *c, Claim *claim, const OrtNode *node)
{
    const char *name;
    must(c, ort->Node_GetName(node, &name));
    claim->node = node;
    OrtStatus *refusal = call_run(try_node, claim);
    if (!refusal)
        return true;
    char message[2400];
    snprintf(message, sizeof message, "fusecl leaves the node '%.200s': %s", name,
             ort->GetErrorMessage(refusal));
    provider_log(claim->provider, ORT_LOGGING_LEVEL_INFO, message);
    ort->ReleaseStatus(refusal);
    return false;
}

/* ---- Parts ---- */

typedef struct Place {
    bool is_taken;
    size_t round; /* the most times that a path to it has left the provider */
} Place;

static size_t id_of(Call *c, const OrtNode *node)
{
    size_t id;
    must(c, ort->Node_GetId(node, &id));
    return id;
}

static void find_round(Call *c, Place *places, const OrtNode *node)
{
    Place *place = &places[id_of(c, node)];
    Values reads = node_reads(c, node);
    for (size_t i = 0; i < reads.count; i++) {
        const OrtNode *producer = NULL;
        bool is_captured = true;
        if (reads.at[i])
            must(c, ort->ValueInfo_IsFromOuterScope(reads.at[i], &is_captured));
        if (!is_captured)
            must(c, ort->ValueInfo_GetValueProducer(reads.at[i], &producer, NULL));
        const Place *before = producer ? &places[id_of(c, producer)] : &(Place){0};
        size_t round = before->round + (before->is_taken && !place->is_taken);
        place->round = round > place->round ? round : place->round;
    }
}

/* The nodes of one round are one part: no path between two of them passes through any other node. They come
 * in topological order. ONNX Runtime offers a subgraph before the node that has it, so one that could be
 * taken whole is left, to be taken with that node. */
static void claim_parts(Call *c, void *user)
{
    Claim *claim = user;
    const OrtNode *parent;
    must(c, ort->Graph_GetParentNode(claim->graph, &parent));
    LIST(c, OrtNode, nodes, Graph, Nodes, claim->graph);
    size_t ids = 0, left = 0;
    for (size_t n = 0; n < nodes_count; n++)
        ids = id_of(c, nodes[n]) < ids ? ids : id_of(c, nodes[n]) + 1;
    Place *places = take(c, ids, sizeof *places);
    claim->approved = take(c, nodes_count, sizeof(uint64_t));
    for (size_t n = 0; n < nodes_count; n++) {
        left += places[id_of(c, nodes[n])].is_taken = can_run(c, claim, nodes[n]);
        find_round(c, places, nodes[n]);
    }
    if (parent && left == nodes_count)
        return;
    const OrtNode **part = take(c, left, sizeof(void *));
    const OrtNodeFusionOptions options = {ORT_API_VERSION, .drop_constant_initializers = true};
    for (size_t round = 0, count; left; round++, left -= count) {
        count = 0;
        for (size_t n = 0; n < nodes_count; n++)
            if (places[id_of(c, nodes[n])].is_taken && places[id_of(c, nodes[n])].round == round)
                part[count++] = nodes[n];
        if (count)
            must(c, ort->GetEpApi()->EpGraphSupportInfo_AddNodesToFuse(claim->claims, part, count, &options));
    }
}

OrtStatus *ORT_API_CALL provider_claim(OrtEp *ep, const OrtGraph *graph, OrtEpGraphSupportInfo *claims)
{
    const Provider *provider = (const Provider *)ep;
    return call_run(claim_parts, &(Claim){provider, graph, claims,
                                          .lacks_float64 = device_lacks(provider->device, FUSECL_FLOAT64),
                                          .lacks_int64 = device_lacks(provider->device, FUSECL_INT64)});
}
