/* The geometry of a window that slides over the spatial axes of [batch, channels, spatial...]. */
#ifndef FUSECL_LOWER_WINDOW_H
#define FUSECL_LOWER_WINDOW_H

#include "lower/operator.h"

enum { MAX_SPATIAL = 4 };

typedef enum AutoPad { PADS_GIVEN, SAME_UPPER, SAME_LOWER, NO_PADS } AutoPad;

typedef struct WindowAxis {
    int64_t taps, stride, dilation;
    Expr before, after; /* the pads */
    Expr count;         /* the positions that the window takes */
} WindowAxis;

typedef struct Window {
    int rank;
    AutoPad auto_pad;
    WindowAxis axes[MAX_SPATIAL];
} Window;

/* The attributes alone. The taps are those of `weights`, or, if that is NULL, of "kernel_shape". */
Window window_read(Lowering *l, const Node *node, Value x, Value weights);
/* Likewise, with the pads and counts for sliding over `x`. */
Window window_over(Lowering *l, const Node *node, Value x, Value weights);
/* Entry i of an attribute with `count` entries, none below `least`, which is also the default. */
int64_t window_entry(Lowering *l, const Node *node, const char *name, int i, int count, int64_t least);
/* From the first tap to the last. */
int64_t window_span(const WindowAxis *axis);
/* Shares out a total between the two pads. */
void window_split_pads(Lowering *l, WindowAxis *axis, Expr total, bool more_after);
/* Appends the counts, and then the taps. */
void window_append(Lowering *l, Shape *space, const Window *window);
/* Where in the input a tap of the window at `position` lies. */
Expr window_source(Lowering *l, const WindowAxis *axis, Expr position, Expr tap);

#define CONVOLUTION "auto_pad dilations group kernel_shape pads strides "

/* The attribute "group", if the channels suit it. */
int64_t convolution_groups(Lowering *l, const Node *node, Value x, Value weights);
/* Conv without its bias, for the quantised forms too. */
Value convolve(Lowering *l, const Node *node, Value x, Value weights);

#endif
