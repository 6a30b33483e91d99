/* The state of one lowering, the table of operators, and the driver's steps. */
#ifndef FUSECL_LOWER_LOWERING_H
#define FUSECL_LOWER_LOWERING_H

#include "lower/lower.h"

enum { LATEST_OPSET = 29, MANY = INT32_MAX, MAX_LIST = 4096 };
enum { MAX_NEW_DIMS = 32 };    /* that one tensor gives when it is read */
enum { TYPICAL_LENGTH = 128 }; /* of a sequence */

typedef Prim *Value;
typedef struct Lowering Lowering;

typedef enum Types {
    AS_GIVEN, /* the primitives check them; but as WIDENED if an input has not been rounded (halves.c) */
    WIDENED,  /* float16 inputs arrive as float32, and results of that type stand for float16 */
    FLOATS,   /* likewise, and the first input must be a float */
} Types;

/* One meaning of an operator: that of opset `since`, and of later ones up to its next row. */
typedef struct Operator {
    const char *name; /* with its domain, unless that is ONNX's own */
    int since;
    int min_inputs, max_inputs;
    const char *attributes; /* those that it understands, between spaces; any other is refused */
    Value (*lower)(Lowering *l, const Node *node); /* returns output 0, or NULL if it has set that too */
    Types types;
    int variant;        /* tells apart the operators that share a function */
    const char *limits; /* for the manual: what it refuses */
} Operator;

/* A section of the table. Its last row has no name. */
typedef struct OperatorFamily {
    const char *title;
    const Operator *rows;
} OperatorFamily;

struct Lowering {
    Arena *arena;
    Ir *ir;
    Origin *origins; /* by node id: one for each node, however often it is lowered */
    Exprs *x;
    const Model *model;
    const LowerOptions *options;
    Signature *signature;
    int *dim_count; /* the last segment's that has been read, or else the signature's `input_dims` */
    /* The walk and the table are built on the operators. These serve an operator that has a subgraph, and one
     * that is written in terms of another. */
    void (*lower_graph)(Lowering *l, const Graph *graph);
    const Operator *(*find_row)(const Node *node);
    Value *values;       /* by edge id; NULL until it is lowered, and for a constant until it is read */
    Type *narrow;        /* by edge id: zero, or the narrow type whose codes the value holds (narrow.h) */
    const bool *needed;  /* by edge id: whether an output of the model depends on it */
    const Operator *row; /* of the node that is being lowered */
    bool widens;         /* whether its float16 inputs arrive as float32 */
    bool rehearses;      /* a pass that never runs, for the sake of its shapes */
    Table draw_counts;   /* by node: its random tensors so far */
    int64_t work;        /* operators and steps lowered so far, which loops multiply */
    struct Cuts *cuts;
    struct Halves *halves;   /* by edge id; NULL until an operator yields a half */
    struct Stretch *stretch; /* NULL without backends */
    Value unread;            /* what it has wanted from the device, in an attempt that may read nothing */
    /* These are NULL outside the body of a loop. */
    struct Route *route;      /* the innermost: see cycle.h */
    const struct Draft *loop; /* the outermost that is being built */
    Value pass;               /* tells the present pass from the others, in all those loops */
    Value active;             /* a bool that holds if the model runs the present node in this pass */
    VEC(Value) held;          /* values that are no edge's, and that a cut must compute and keep */
};

/* ---- table.c ---- */

/* NULL past the last. */
const OperatorFamily *operator_family(int index);
/* NULL if there is none. */
const Operator *operator_find(const Node *node);
/* Fails unless the node's inputs and attributes suit the row. */
void operator_check_node(Lowering *l, const Operator *row, const Node *node);

/* ---- inputs.c ---- */

/* Gives the model's inputs their values. */
void lower_inputs(Lowering *l);
/* `x` under extents that guards have tied to its own. An input of the model stays an input, so that kernels
 * address it by these extents, where a view would leave them the free ones as its strides. */
Value lower_redeclared(Lowering *l, Value x, const Shape *shape);

/* ---- halves.c ---- */

/* Notes the float32 that the edge's value was rounded from, if its readers are better off with that. */
void halves_keep_exact(Lowering *l, const Edge *edge, Value exact);
/* That value, or NULL. */
Value halves_exact(const Lowering *l, const Edge *edge);

/* ---- stretch.c ---- */

/* Gives values to the outputs of an operator that a backend defines. */
void lower_custom(Lowering *l, const Node *node);
/* Offers backends the nodes so far. If they claim any, this does not return: the present node starts again.
 */
void lower_before_cut(Lowering *l);

/* ---- regions.c ---- */

/* Lowers the main graph, with a call for each region that backends claim. */
void lower_with_backends(Lowering *l);

/* ---- segments.c ---- */

/* `x`, which is small, as a value that the host can evaluate. If need be, the graph is cut and run so far,
 * and the plan then serves only runs in which `x` is the same. */
Value lower_read(Lowering *l, Value x);
/* One integer of `x`, read likewise. If it could be a length, it is a new dimension, and may differ from run
 * to run. */
Expr lower_read_extent(Lowering *l, Value x, int64_t position);
/* Nothing is read within the body of a loop that is being built, but what has been read before it is known.
 */
void lower_read_ahead(Lowering *l, Value x);
/* For a short cut that is right only if a scalar bool holds, as it usually does. True if the host can work it
 * out from the inputs, as it then does in each run, and it holds. It never waits for a kernel. */
bool lower_host_confirms(Lowering *l, Value condition);

/* For cycles, which keep their states in slots of their own. No slot up to these is ever given to another
 * value. */
int lower_reserve_slots(Lowering *l, int count);

typedef struct Storing {
    const Value *values; /* these go to the slots from `slot` */
    int count, slot;
    const Value *kept; /* later segments find these computed */
    int kept_count;
    Value condition; /* NULL, or a bool to read */
} Storing;

const Segment *lower_store(Lowering *l, const Storing *storing);
/* What a route has read, or has left in the slots from `first_slot`, means nothing outside it. */
void lower_forget_route(Lowering *l, int first_slot);
/* The segment has its dimensions. */
void lower_add_cycle(Lowering *l, Segment *segment);

/* What is left to compute of the graph's outputs. */
Ir *lower_last_segment(Lowering *l);

/* ---- extents.c ---- */

/* One element of a small tensor of integers. This is how lowering learns shapes, axes and bounds. */
Expr extent_at(Lowering *l, Value x, int64_t position);

typedef struct Fraction {
    Expr over, under;
} Fraction;

/* One element of a small tensor of floats, before its last rounding. `over` is NULL unless it certainly
 * follows from the sizes. */
Fraction fraction_at(Lowering *l, Value x, int64_t position);

/* ---- needed.c ---- */

/* For each edge, whether an output of the model depends on it. */
const bool *lower_needed_edges(Arena *arena, const Model *model);
bool lower_is_needed(const bool *needed, const Node *node);

/* ---- edges.c ---- */

/* The value of a constant, of an input, or of an output of a node that has been lowered. */
Value lower_edge(Lowering *l, const Edge *edge);
Type edge_type(Lowering *l, const Edge *edge);
void edge_assign(Lowering *l, const Edge *edge, Value codes, Type type);

/* ---- lowering.c ---- */

/* Counts operators, or steps of one, against the limit. */
void lower_count_work(Lowering *l, int64_t nodes);
Origin *lower_origin(Lowering *l, const Node *node);

/* ---- walk.c ---- */

/* Gives each needed output of the node its value. */
void lower_node(Lowering *l, const Node *node);
/* Likewise for each needed node. */
void lower_graph(Lowering *l, const Graph *graph);

#endif
