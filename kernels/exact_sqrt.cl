/* A square root that is exact whenever a float can hold it, by exact_div.cl's method. */
static floatN sqrt_floatN(floatN x)
{
    floatN root = sqrt(x), error = shortfall_floatN(root, root, x) / (root + root);
    return fabs(error) < root * 0x1p-21f ? root + error : root;
}
