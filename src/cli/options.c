/* The command line: one table of commands and one of flags give both the parser and the help. */
#include "cli.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum { DEVICES = 1, RUN = 2, PLAN = 4, BENCH = 8, VERIFY = 16, TUNE = 32, INFO = 64, PREPARE = 128 };
enum { MODEL_COMMANDS = RUN | PREPARE | PLAN | BENCH | VERIFY | TUNE };
enum {
    DEFAULT_RUNS = 20,
    DEFAULT_SECONDS = 60,
    DEFAULT_TOP = 5,
    DEFAULT_PLAN_MIB = 2048,
    MAX_COUNT = 10000000
};

typedef struct Command {
    const char *name;
    int bit;
    void (*run)(const Options *options);
    const char *summary, *example;
} Command;

static const Command COMMANDS[] = {
    {"devices", DEVICES, command_devices, "List the OpenCL devices", ""},
    {"info", INFO, command_info, "Describe a model, and check without a device that it can run",
     " model.onnx"},
    {"run", RUN, command_run, "Run a model on arrays or photographs",
     " model.onnx -i photo.jpg --normalize imagenet --top 5 --labels labels.txt"},
    {"prepare", PREPARE, command_prepare, "Compile a model ahead, for ranges of shapes, into the cache",
     " model.onnx --shape input_ids=1..8x4..512"},
    {"plan", PLAN, command_plan, "Show a model's kernels, and why fusion stopped between them",
     " model.onnx --dot | dot -Tsvg > plan.svg"},
    {"bench", BENCH, command_bench, "Time a model", " model.onnx --shape image=8x3x224x224 --runs 100"},
    {"verify", VERIFY, command_verify, "Check each of a model's kernels on this device against the host",
     " model.onnx > report.txt"},
    {"tune", TUNE, command_tune, "Find faster kernels for a model on this device, and keep them",
     " model.onnx --seconds 300"},
    {0},
};

/* A flag with a short form has that letter as its key. */
enum {
    FORMAT = 256,
    NORMALIZE,
    TOP,
    LABELS,
    RUNS,
    SECONDS,
    PROFILE,
    TRACE,
    SOURCE,
    DUMP,
    DOT,
    JSON,
    DEVICE,
    TARGET,
    SHAPE,
    SCHEDULE,
    PRECISION,
    MATMUL,
    NO_FUSE,
    SEED,
    CACHE,
    PLAN_CACHE,
    NO_CACHE
};

typedef struct Flag {
    int key;
    int commands;
    const char *name, *argument, *help;
} Flag;

static const Flag FLAGS[] = {
    {'i', INFO | MODEL_COMMANDS, "input", "[NAME=]FILE",
     "a .npy, .pb, JPEG or PNG file, for NAME or the next input; or a .npz"},
    {NORMALIZE, INFO | MODEL_COMMANDS, "normalize", "NAME",
     "an image's range: unit (0 to 1), signed, imagenet or none"},
    {TOP, RUN, "top", "N", "print the N likeliest classes"},
    {LABELS, RUN, "labels", "FILE", "their names, one to a line"},
    {'o', RUN, "output", "DIR", "write output_0.npy, output_1.npy, ... there"},
    {FORMAT, RUN, "format", "npy|pb", "the format of those files"},
    {RUNS, BENCH, "runs", "N", "how many runs to time (default 20)"},
    {SECONDS, TUNE, "seconds", "N", "how long to search (default 60)"},
    {PROFILE, BENCH, "profile", NULL, "time each step, against the device's ceilings"},
    {TRACE, BENCH, "trace", "FILE", "write a run's steps there, for ui.perfetto.dev"},
    {SOURCE, PLAN, "source", NULL, "print the kernels too"},
    {DUMP, PLAN, "dump", "PASS", "print what that pass of the compiler makes, or all, on standard error"},
    {DOT, PLAN, "dot", NULL, "draw the fused groups, for Graphviz"},
    {JSON, INFO | MODEL_COMMANDS, "json", NULL, "print one JSON object"},
    {DEVICE, MODEL_COMMANDS, "device", "N|NAME", "a number from `fusecl devices`, or part of a name"},
    {TARGET, PLAN, "target", "FAMILY:CHIP", "plan for a chip that is not here, such as mali:g610"},
    {SHAPE, INFO | (MODEL_COMMANDS & ~PREPARE), "shape", "NAME=1x3x8x8",
     "the shape of an input with free dimensions"},
    {SHAPE, PREPARE, "shape", "NAME=1..8x64", "an input's sizes, or their ranges; 64..512:32 goes in steps"},
    {SCHEDULE, MODEL_COMMANDS, "schedule", "NAME", "auto, cpu, mali, adreno, intel or amd"},
    {PRECISION, MODEL_COMMANDS, "precision", "NAME", "fp32, or fp16 for half the memory"},
    {MATMUL, MODEL_COMMANDS, "matmul", "NAME", "who runs matrix products: auto, clblast or generated"},
    {NO_FUSE, MODEL_COMMANDS, "no-fuse", NULL, "one kernel for each operator"},
    {SEED, MODEL_COMMANDS, "seed", "N", "make the model's random operators repeat their draws"},
    {CACHE, MODEL_COMMANDS, "cache", "DIR", "keep compiled kernels there (default ~/.cache/fusecl)"},
    {PLAN_CACHE, MODEL_COMMANDS, "plan-cache", "MIB",
     "its room for plans with packed weights (default 2048)"},
    {NO_CACHE, MODEL_COMMANDS & ~(TUNE | PREPARE), "no-cache", NULL,
     "neither read nor keep compiled kernels"},
    {'h', DEVICES | INFO | MODEL_COMMANDS, "help", NULL, "show this help"},
};

enum { FLAG_COUNT = sizeof FLAGS / sizeof *FLAGS };

PRINTF_LIKE(2) _Noreturn static void misuse(const Command *command, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("fusecl: ", stderr);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fprintf(stderr, "\nTry `fusecl %s%s--help`.\n", command ? command->name : "", command ? " " : "");
    exit(EXIT_USAGE);
}

static void print_commands(FILE *file)
{
    fputs("usage: fusecl COMMAND [MODEL] [OPTION]...\n\nRuns ONNX models on OpenCL devices.\n\n", file);
    for (const Command *command = COMMANDS; command->name; command++)
        fprintf(file, "  %-9s %s\n", command->name, command->summary);
    fputs("\n`fusecl COMMAND --help` lists a command's options. `fusecl --version` gives the version.\n",
          file);
}

static void print_flags(const Command *command)
{
    printf("usage: fusecl %s%s\n\n%s.\n\n", command->name,
           command->bit != DEVICES ? " MODEL [OPTION]..." : "", command->summary);
    for (const Flag *flag = FLAGS; flag < FLAGS + FLAG_COUNT; flag++) {
        if (!(flag->commands & command->bit))
            continue;
        int width = flag->key < FORMAT ? printf("  -%c, ", flag->key) : printf("      ");
        width += printf("--%s %s", flag->name, flag->argument ? flag->argument : "");
        printf("%*s%s\n", 29 - width, "", flag->help);
    }
    printf("\nexample: fusecl %s%s\n", command->name, command->example);
}

static const Command *find_command(const char *name)
{
    for (const Command *command = COMMANDS; command->name; command++)
        if (!strcmp(name, command->name))
            return command;
    if (!strcmp(name, "--version"))
        printf("fusecl %s\n", fusecl_version());
    else if (!strcmp(name, "--help") || !strcmp(name, "-h"))
        print_commands(stdout);
    else
        misuse(NULL, "there is no command '%s'", name);
    output_flush();
    exit(EXIT_SUCCESS);
}

static Matmul parse_matmul(const Command *command, const char *name)
{
    static const char *const NAMES[] = {"auto", "clblast", "generated"};
    for (Matmul matmul = MATMUL_AUTO; matmul <= MATMUL_GENERATED; matmul++)
        if (!strcmp(name, NAMES[matmul]))
            return matmul;
    misuse(command, "--matmul is auto, clblast or generated, not '%s'", name);
}

static Normalize parse_normalize(const Command *command, const char *name)
{
    static const char *const NAMES[] = {[NORMALIZE_NONE] = "none", "unit", "signed", "imagenet"};
    for (Normalize range = NORMALIZE_NONE; range <= NORMALIZE_IMAGENET; range++)
        if (!strcmp(name, NAMES[range]))
            return range;
    misuse(command, "--normalize is unit, signed, imagenet or none, not '%s'", name);
}

static int parse_count(const Command *command, const char *flag, const char *text)
{
    char *end;
    long count = strtol(text, &end, 10);
    if (*end || count < 1 || count > MAX_COUNT)
        misuse(command, "%s takes a number from 1 to %d, not '%s'", flag, MAX_COUNT, text);
    return (int)count;
}

static uint64_t parse_seed(const Command *command, const char *text)
{
    char *end;
    errno = 0;
    uint64_t seed = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || errno)
        misuse(command, "--seed takes a whole number from 0 to 2^64 - 1, not '%s'", text);
    return seed;
}

/* An empty one is most often a variable that the shell did not have. */
static const char *parse_path(const Command *command, const char *what, const char *text)
{
    if (!*text)
        misuse(command, "the path for %s is empty", what);
    return text;
}

static void apply(const Command *command, Options *options, int key, const char *argument)
{
    char *end;
    switch (key) {
    case 'h':
        print_flags(command);
        output_flush();
        exit(EXIT_SUCCESS);
    case 'i': options->inputs.at[options->inputs.count++] = parse_path(command, "-i", argument); break;
    case 'o': options->output_folder = parse_path(command, "-o", argument); break;
    case PROFILE: options->profile = true; break;
    case TRACE: options->trace = parse_path(command, "--trace", argument); break;
    case SOURCE: options->source = true; break;
    case DOT: options->dot = true; break;
    case JSON: options->json = true; break;
    case DEVICE: options->device = argument; break;
    case DUMP: options->session.dump = argument; break;
    case TARGET: options->target = argument; break;
    case SCHEDULE: options->session.schedule = argument; break;
    case MATMUL: options->matmul = parse_matmul(command, argument); break;
    case PRECISION: options->session.precision = argument; break;
    case NO_FUSE: options->session.no_fuse = true; break;
    case CACHE: options->cache = parse_path(command, "--cache", argument); break;
    case PLAN_CACHE:
        options->plan_cache_mib =
            strcmp(argument, "0") != 0 ? parse_count(command, "--plan-cache", argument) : 0;
        break;
    case NO_CACHE: options->no_cache = true; break;
    case SEED:
        options->seed = parse_seed(command, argument);
        options->has_seed = true;
        break;
    case FORMAT:
        options->protobuf = !strcmp(argument, "pb");
        if (!options->protobuf && strcmp(argument, "npy") != 0)
            misuse(command, "--format is npy or pb, not '%s'", argument);
        break;
    case NORMALIZE: options->normalize = parse_normalize(command, argument); break;
    case TOP: options->top = parse_count(command, "--top", argument); break;
    case LABELS: options->labels = parse_path(command, "--labels", argument); break;
    case RUNS: options->runs = parse_count(command, "--runs", argument); break;
    case SECONDS:
        options->seconds = strtod(argument, &end);
        if (*end || !(options->seconds > 0))
            misuse(command, "--seconds takes a number above 0, not '%s'", argument);
        break;
    case SHAPE:
        end = strrchr(argument, '=');
        if (!end || !shape_parse(end + 1, &(Shape){0}, NULL) || (strchr(end, '.') && !options->takes_ranges))
            misuse(command, "--shape is written NAME=%s, not '%s'",
                   options->takes_ranges ? "1..8x3x64..512:32" : "1x3x224x224", argument);
        options->shapes.at[options->shapes.count++] = argument;
        break;
    }
}

/* argv starts with the command's name. */
static void parse_flags(const Command *command, Options *options, int argc, char **argv)
{
    struct option longs[FLAG_COUNT + 1] = {0}, *next_long = longs;
    char shorts[2 * FLAG_COUNT + 2] = ":";
    for (const Flag *flag = FLAGS; flag < FLAGS + FLAG_COUNT; flag++) {
        if (!(flag->commands & command->bit))
            continue;
        *next_long++ = (struct option){flag->name, flag->argument != NULL, NULL, flag->key};
        if (flag->key < FORMAT)
            sprintf(shorts + strlen(shorts), "%c%s", flag->key, flag->argument ? ":" : "");
    }
    for (int key; (key = getopt_long(argc, argv, shorts, longs, NULL)) != -1;) {
        if (key == ':')
            misuse(command, "%s needs a value", argv[optind - 1]);
        if (key == '?' && optopt && optopt < FORMAT)
            misuse(command, "%s has no option -%c", command->name, optopt);
        if (key == '?')
            misuse(command, "%s has no option %s", command->name, argv[optind - 1]);
        apply(command, options, key, optarg);
    }
    if (command->bit != DEVICES) {
        if (optind == argc)
            misuse(command, "%s needs a model", command->name);
        options->model = parse_path(command, "the model", argv[optind++]);
    }
    if (optind < argc)
        misuse(command, "'%s' is one argument too many", argv[optind]);
    if (options->labels && !options->top)
        options->top = DEFAULT_TOP;
    if (options->cache && options->no_cache)
        misuse(command, "--cache cannot go with --no-cache");
    if (options->target && (options->device || options->matmul == MATMUL_CLBLAST))
        misuse(command, "--target opens no device, so it cannot go with --device or --matmul clblast");
    if (options->dot && (options->json || options->source))
        misuse(command, "--dot cannot go with --json or --source");
}

Options options_parse(int argc, char **argv)
{
    if (argc < 2) {
        print_commands(stderr);
        exit(EXIT_USAGE);
    }
    const Command *command = find_command(argv[1]);
    Options options = {
        .command = command->run,
        .words = argv + 1,
        .inputs.at = allocate((size_t)argc, sizeof(char *)),
        .shapes.at = allocate((size_t)argc, sizeof(char *)),
        .session.struct_size = sizeof options.session,
        .session.progress_user = command->bit == TUNE     ? "tuning"
                                 : command->bit == VERIFY ? "verifying"
                                                          : "compiling kernels",
        .takes_ranges = command->bit == PREPARE,
        .plan_cache_mib = DEFAULT_PLAN_MIB,
        .runs = DEFAULT_RUNS,
        .seconds = DEFAULT_SECONDS,
    };
    parse_flags(command, &options, argc - 1, argv + 1);
    return options;
}

void options_free(Options *options)
{
    free(options->inputs.at);
    free(options->shapes.at);
}
