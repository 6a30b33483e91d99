/* A MatMul or Gemm, with the transposes and scalar factors around it, as BLAS sees it. */
#ifndef FUSECL_BACKENDS_PRODUCT_H
#define FUSECL_BACKENDS_PRODUCT_H

#include <fusecl/backend.h>

#define PRODUCT_OPERAND(x) "Mul?(" #x "_turned=Transpose?(" #x "=*), " #x "_factor=const)"
#define PRODUCT_OPERANDS PRODUCT_OPERAND(a) ", " PRODUCT_OPERAND(b)
#define PRODUCT_CORE "product=(MatMul(" PRODUCT_OPERANDS ") | Gemm(" PRODUCT_OPERANDS ", ...))"
#define PRODUCT_PATTERN "Div(" PRODUCT_CORE ", divisor=const) | Mul?(" PRODUCT_CORE ", factor=const)"

typedef struct Operand {
    const fusecl_value *value;
    bool transposed;
    size_t rows, columns; /* once transposed */
    int batch_rank;       /* its leading axes */
} Operand;

/* alpha * a * b + beta * bias, for each of `count` pairs of matrices. */
typedef struct Product {
    Operand a, b;
    const fusecl_value *bias; /* may be NULL */
    double alpha, beta;
    size_t m, n, k, count;
    const fusecl_value *result;
} Product;

/* Reads a match of PRODUCT_PATTERN. False if one of its parts cannot become an argument. */
bool product_read(const fusecl_node *composite, Product *product);
/* Where the operand's matrix for pair `index` starts, in elements. */
size_t product_offset(const Product *product, const Operand *operand, size_t index);
/* Sets element `index` of an array of the product's type. */
void product_store_number(const Product *product, void *array, size_t index, double value);
/* Leaves the bias to generated kernels, which fuse it with whatever follows. */
void product_add_bias(const Product *product, fusecl_region *region);

#endif
