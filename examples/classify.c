#include <fusecl/fusecl.h>
#include <stdio.h>

int main(void)
{
    float pixels[64]; /* an 8 x 8 picture of a digit, from standard input */
    for (int i = 0; i < 64; i++)
        if (scanf("%f", &pixels[i]) != 1)
            return fprintf(stderr, "expected 64 numbers\n"), 1;
    fusecl_device *device;
    fusecl_model *model;
    fusecl_session *session;
    fusecl_tensor *input, *output = NULL;
    const void *digit;
    fusecl_error error;
    if (fusecl_device_open(NULL, &device, &error) ||
        fusecl_model_load("examples/digits.onnx", NULL, &model, &error) ||
        fusecl_session_create(device, model, NULL, &session, &error) ||
        fusecl_tensor_create(device, FUSECL_FLOAT32, 4, (int64_t[]){1, 1, 8, 8}, pixels, &input, &error) ||
        fusecl_session_run(session, &input, 1, &output, 1, &error) ||
        fusecl_tensor_read(output, &digit, &error))
        return fprintf(stderr, "%s\n", error.message), 1;
    printf("This is a %d, says %s.\n", (int)*(const int64_t *)digit, fusecl_device_get_info(device)->name);
}
