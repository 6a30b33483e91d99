/* The fusecl command. It uses the library as any application would. A failure ends the process at once. */
#ifndef FUSECL_CLI_CLI_H
#define FUSECL_CLI_CLI_H

#include <cJSON.h>
#include <fusecl/fusecl.h>
#include <stdio.h>

enum { EXIT_USAGE = 2, MAX_RANK = 32 };

typedef struct Shape {
    int rank;
    int64_t dims[MAX_RANK];
} Shape;

/* ---- options.c ---- */

typedef struct Strings {
    const char **at;
    int count;
} Strings;

typedef enum Matmul { MATMUL_AUTO, MATMUL_CLBLAST, MATMUL_GENERATED } Matmul;

typedef enum Normalize {
    NORMALIZE_AUTO,
    NORMALIZE_NONE,
    NORMALIZE_UNIT,
    NORMALIZE_SIGNED,
    NORMALIZE_IMAGENET
} Normalize;

typedef struct Options {
    void (*command)(const struct Options *options);
    char **words; /* the command line, without the program */
    const char *model, *device, *target, *output_folder, *cache, *trace;
    Strings inputs, shapes;
    fusecl_session_options session;
    Matmul matmul;
    Normalize normalize;
    const char *labels;
    int top;
    int runs, plan_cache_mib;
    double seconds;
    uint64_t seed;
    bool protobuf, json, source, dot, no_cache, profile, has_seed;
    bool takes_ranges; /* in --shape; a file is then only an example of its input */
} Options;

Options options_parse(int argc, char **argv);
void options_free(Options *options);

/* ---- The commands, a file each ---- */

void command_devices(const Options *options);
void command_info(const Options *options);
void command_run(const Options *options);
void command_prepare(const Options *options);
void command_plan(const Options *options);
void command_bench(const Options *options);
void command_verify(const Options *options);
void command_tune(const Options *options);

/* ---- job.c: a model on a device, and its tensors ---- */

typedef struct Job {
    const Options *options;
    fusecl_device *device; /* NULL for a job that only plans, as is the session */
    fusecl_model *model;
    fusecl_session *session;
    fusecl_tensor **inputs, **outputs;
    bool *may_zero; /* for each input: it holds drawn integers, which are 0 or 1 */
    size_t input_count, output_count;
    double load_ms; /* loading the model and creating the session */
    bool has_cache, has_run;
} Job;

/* The inputs are those that -i gives. Any other that has no default is still NULL. */
Job job_open(const Options *options);
/* The same for fusecl_model_plan. */
Job job_open_without_device(const Options *options);
/* The device's name, or else the target's. */
const char *job_device_name(const Job *job);
void job_run(Job *job);
const fusecl_plan *job_plan(Job *job);
void job_close(Job *job);

/* ---- arguments.c ---- */

/* Reads "1x3x224x224", or "" for a scalar. A dimension may be a range, as "1..8" or "64..512:32", and `shape`
 * then has its end. `ranges`, unless it is NULL, receives one for each dimension. */
bool shape_parse(const char *text, Shape *shape, fusecl_range *ranges);
/* Names and paths may both hold '=', so an argument is matched against the model's names. Returns the text
 * after "NAME=", or NULL. */
const char *argument_match(const Job *job, const char *argument, size_t *index);
/* Returns the index of the input that a --shape argument is for. */
size_t argument_shape(const Job *job, const char *argument, Shape *shape);
/* `archive` is the file that the name came from, or NULL. */
_Noreturn void die_of_unknown_name(const Job *job, const char *archive, const char *name, size_t length);
_Noreturn void die_of_unknown_argument(const Job *job, const char *argument);

/* From --shape, or else as the model declares it, with -1 for a free dimension or an unknown rank. */
Shape inputs_shape(const Job *job, size_t index);
bool inputs_has_shape(const Job *job, size_t index); /* from --shape */
/* The size that a file or --shape gives a dimension of this name, or -1. The name may be NULL. */
int64_t inputs_named_size(const Job *job, const char *name);

/* ---- inputs.c ---- */

void inputs_read(Job *job);
/* These deal with the missing inputs: one refuses to go on, the other fills them with random values. */
void inputs_require(const Job *job);
void inputs_draw(Job *job);
/* Whether a call that gave this status is worth making again, now that the drawn integers are all 0: an index
 * into an axis of one element can be nothing else. */
bool inputs_retreat(Job *job, fusecl_status status);

/* ---- tensor_file.c, npy.c and npz.c ---- */

/* For the caller to free. A NUL follows the bytes. */
uint8_t *read_file(const char *path, size_t *size);
/* Reads .npy, TensorProto or an image, by the file's content, for the input at `index`. */
fusecl_tensor *tensor_load(const Job *job, size_t index, const char *path, const uint8_t *bytes, size_t size);
/* The file appears at output_publish. */
void tensor_save(fusecl_tensor *tensor, const char *name, const char *path, bool protobuf);

typedef struct Npy {
    fusecl_type type;
    Shape shape;
    bool big_endian, fortran_order;
    const uint8_t *elements;
    size_t bytes;
} Npy;

bool npy_matches(const uint8_t *bytes, size_t size);
Npy npy_parse(const char *path, const uint8_t *bytes, size_t size);
/* In row-major order, and little-endian. */
void npy_copy(const Npy *header, uint8_t *to);
bool npy_has_type(fusecl_type type);
void npy_write_header(FILE *file, const fusecl_tensor_info *info);

typedef struct NpzMember {
    char *name;     /* the array's */
    uint8_t *bytes; /* a .npy file */
    size_t size;
} NpzMember;

typedef struct Npz {
    NpzMember *at;
    size_t count;
} Npz;

bool npz_matches(const uint8_t *bytes, size_t size);
Npz npz_unpack(const char *path, const uint8_t *bytes, size_t size);
void npz_free(Npz *archive);

/* ---- image.c, orientation.c and image_tensor.c ---- */

typedef struct ImageAxis {
    int64_t size, stride;
} ImageAxis;

typedef struct Image {
    void *samples;  /* for the caller to free */
    bool is_deep;   /* they have 16 bits, and not 8 */
    int64_t origin; /* the top left pixel's first one */
    int channels;   /* grey, grey and alpha, RGB or RGBA */
    ImageAxis x, y;
} Image;

bool image_matches(const uint8_t *bytes, size_t size);
Image image_decode(const char *path, const uint8_t *bytes, size_t size);
/* Scales it to cover that size, and keeps the middle. The result, for the caller to free, has rows of pixels
 * of 1, 3 or 4 channels, from 0 to 255. */
float *image_resize(const Image *image, int64_t height, int64_t width, int channels);
/* As Exif numbers it, or 0. A JPEG that is cut short is refused here, since stb_image makes up the rest. */
int jpeg_orientation(const char *path, const uint8_t *bytes, size_t size);
int png_orientation(const uint8_t *bytes, size_t size);
fusecl_tensor *image_tensor(const Job *job, size_t index, const char *path, const Image *image);

/* ---- elements.c, labels.c, scores.c and classes.c ---- */

bool element_is_readable(fusecl_type type);
/* A long double holds any int64 exactly, on 64-bit hosts. */
long double element_value(fusecl_type type, const void *data, size_t index);

typedef struct Labels {
    const char *path; /* NULL for none */
    char *text, **at;
    size_t count;
} Labels;

Labels labels_read(const char *path);
/* Leaves one for each class, or dies. A blank line is a class only where the count needs it to be. */
void labels_fit(Labels *labels, size_t classes, const char *output);
void labels_free(Labels *labels);

typedef enum Scores {
    SCORES_UNKNOWN,
    SCORES_LOGITS,
    SCORES_PROBABILITIES,
    SCORES_LOGARITHMS,  /* of probabilities */
    SCORES_EXPONENTIALS /* on the way to a softmax or a sigmoid that is spelled out */
} Scores;

/* What the operators that lead to the first output make of it. */
Scores scores_identify(const Job *job);
/* Prints them, unless there is a JSON array to add them to. */
void classes_report(const Job *job, Labels *labels, cJSON *rows);

/* ---- verdict.c: whether a model can run, as far as that can be told without a device ---- */

enum { MAX_REMARKS = 3, REMARK_BYTES = 2400 };

typedef enum Support { SUPPORT_UNKNOWN, SUPPORT_FULL, SUPPORT_REFUSED } Support;

typedef struct Verdict {
    Support support;
    char cause[REMARK_BYTES]; /* of a refusal */
    char unchecked[MAX_REMARKS][REMARK_BYTES];
    int unchecked_count;
} Verdict;

Verdict verdict_reach(const Job *job);

/* ---- plan.c, plan_json.c and plan_dot.c ---- */

/* One more than the largest number that a buffer has. */
size_t plan_count_buffers(const fusecl_plan *plan);
cJSON *step_json(const fusecl_step *step);
cJSON *plan_json(const Job *job, const fusecl_plan *plan);
void plan_print_dot(const fusecl_plan *plan);

/* ---- profile.c ---- */

typedef struct Profile {
    const fusecl_plan *plan; /* with the times of the last run */
    double *step_ms;         /* medians, for the caller to free */
    double flops_per_second, bytes_per_second;
} Profile;

Profile profile_take(Job *job);
void profile_print(const Profile *profile);
void profile_add_json(const Profile *profile, cJSON *json);
void profile_write_trace(const Profile *profile, const char *path);

/* ---- output.c ---- */

void output_start(void);
/* A file that was opened and closed appears when it is published, with all the others, or never. */
FILE *output_open(const char *path);
void output_close(FILE *file, const char *path);
void output_publish(void);
/* Dies unless all that was printed has been written. */
void output_flush(void);
/* CLBlast prints its build logs to standard output, which is for results. Between these, that is diverted. */
int output_divert(void);
void output_restore(int output);

/* ---- progress.c ---- */

/* A session's progress callback. It shows nothing unless standard error is a terminal. `user` names the work.
 */
bool progress_show(void *user, double done);
void progress_clear(void);

/* ---- system.c ---- */

extern const char SEPARATORS[]; /* that may come before a file's name in a path */

/* Has the signals that end a process call that function. */
void system_start(void (*end_by_signal)(int));
void signals_hold(bool hold);
double now_ms(void);
/* The default cache is this, unless it is NULL or empty, and then `*rest`. */
const char *cache_home(const char **rest);
/* These set errno where they fail. The path is for the caller to free. */
char *path_resolve(const char *path);
bool folder_make(const char *path);              /* unless it is there */
FILE *file_create(const char *path, int rights); /* a new one; the rights are -1 for the usual */
bool file_replace(const char *from, const char *to);
/* Only on the way out of the process, perhaps by a signal. */
void file_discard(const char *path);
/* From bytes that start with a byte-order mark, which it may change, to UTF-8. */
bool utf16_convert(char *bytes, size_t *size, char *to, size_t room);

/* ---- util.c ---- */

#ifdef __MINGW_PRINTF_FORMAT
#define PRINTF_LIKE(position) __attribute__((format(__MINGW_PRINTF_FORMAT, position, (position) + 1)))
#else
#define PRINTF_LIKE(position) __attribute__((format(printf, position, (position) + 1)))
#endif

_Noreturn void die(const char *format, ...) PRINTF_LIKE(1);
/* Dies with the error's message unless the status is FUSECL_OK. `subject`, which may be NULL, goes first. */
void check(fusecl_status status, const char *subject, const fusecl_error *error);
/* Zeroed, and never NULL. */
void *allocate(size_t count, size_t size) __attribute__((returns_nonnull));

double sort_for_median(double *values, size_t count);

/* A copy that is valid UTF-8, for the caller to free. Unless it is for JSON, it has no control characters. */
char *text_clean(const char *text, bool for_json);
/* Prints text that came from a file, so that it cannot steer the terminal. */
void text_print(FILE *file, const char *text);
cJSON *json_string(const char *text);
/* These print the object, and free it. */
void json_write(FILE *file, cJSON *json);
void json_print(cJSON *json);

#endif
