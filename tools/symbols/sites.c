#include "tools/symbols/sites.h"

#include "common/gpu_library.h"
#include "common/python_files.h"
#include "tools/base/text.h"
#include "tools/symbols/source_masks.h"
#include "tools/symbols/symbols.h"
#include "tools/trace/limits.h"
#include "tools/trace/process.h"

#include <fnmatch.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>

enum {
    LONGEST_NAME = 2048,
    LARGEST_SOURCE = 16 << 20,
    LONGEST_MASKED_LINE = 8192,
    LONGEST_SOURCE_LINE = 300
};

static struct map sites, stacks;
static struct symbols symbols;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* of those three */

static bool matches(const char *pattern, const char *text) {
    return text && fnmatch(pattern, text, FNM_EXTMATCH) == 0;
}

/* Jupyter keeps a cell in a file that is named after its hash, and IPython gives it a name with its number. */
static char *name_of_cell(const char *file) {
    if (matches("<ipython-input-*", file))
        return string_format("cell %ld", (long)span_number(span_of(file + strlen("<ipython-input-"))));
    return matches("*/@(ipykernel|xpython)_+([0-9])/+([0-9]).py", file) ? string_format("cell #%.5s", path_base(file))
                                                                        : NULL;
}

static const char *short_name(const char *file, const char *folder) {
    const char *package = strstr(file, "-packages/");
    size_t length = folder ? strlen(folder) : 0;
    if (span_starts(span_of(file), FOLDER_OF_PACKAGES))
        return file + strlen(FOLDER_OF_PACKAGES);
    if (package)
        return package + strlen("-packages/");
    return length > 1 && strncmp(file, folder, length) == 0 && file[length] == '/' ? file + length + 1
                                                                                   : path_base(file);
}

static struct site *site_at(const struct catalog *catalog, struct span file, struct span function, int64_t line,
                            bool is_installed) {
    file.length = file.length < LONGEST_NAME ? file.length : LONGEST_NAME;
    function.length = function.length < LONGEST_NAME ? function.length : LONGEST_NAME;
    line = line > 0 && line <= INT32_MAX ? line : 0;
    uint64_t key =
        ((map_key(file) * 3 + map_key(function)) * 3 + (uint64_t)line * 0x9e3779b97f4a7c15) * 3 + is_installed;
    struct site *site = map_get(&sites, key);
    if (site)
        return site;
    const char *folder = note_text(catalog->process->identity, FIELD(process, cwd));
    map_put(&sites, key, site = allocate(sizeof *site));
    site->file = string_format("%.*s", (int)file.length, file.text);
    site->function = function.length ? string_format("%.*s", (int)function.length, function.text) : NULL;
    site->line = (int)line;
    site->is_installed = is_installed || span_starts(file, FOLDER_OF_PACKAGES) || python_file_is_installed(site->file);
    site->path = *site->file == '/' || !folder ? site->file : string_format("%s/%s", folder, site->file);
    site->seen_realtime_ns = catalog->process->file.header.start_realtime_ns;
    char *cell = name_of_cell(site->file);
    const char *name = cell ? cell : short_name(site->file, folder);
    site->label = line                                              ? string_format("%s:%d", name, site->line)
                  : site->function && span_is(file, FILE_OF_RANGES) ? string_format("range \"%.80s\"", site->function)
                  : site->function                                  ? string_format("%.80s in %s", site->function, name)
                                                                    : string_copy(name);
    free(cell);
    return site;
}

/* Packages build functions from text, as torch.compile does for each kernel. A whole program may be text too. */
static bool is_made_by_a_package(const struct stack *outer, const struct site *frame) {
    return !strcmp(frame->file, "<string>") && outer->frame->is_installed && strcmp(outer->site->file, "<string>") != 0;
}

static const struct stack *stack_on(const struct stack *outer, const struct site *frame) {
    uint64_t key = map_key((struct span){(const char *)(const void *[]){outer, frame}, 2 * sizeof(void *)});
    struct stack *stack = map_get(&stacks, key);
    if (stack)
        return stack;
    map_put(&stacks, key, stack = allocate(sizeof *stack));
    bool takes_outer =
        outer && !outer->site->is_installed && (frame->is_installed || is_made_by_a_package(outer, frame));
    *stack = (struct stack){frame, outer, takes_outer ? outer->site : frame, outer ? outer->depth + 1 : 1};
    return stack;
}

/* What nvcc, the CUDA headers and a statically linked runtime put between a program and the driver. */
static bool is_plumbing(const struct source_place *place, const char *binary) {
    return matches("@(*__device_stub_*|__cuda*|libcudart_static_*|?(cudaError )cuda[A-Z]*|*thrust::*|*cub::*|_start)",
                   place->function) ||
           matches("@(/usr/include/*|*/include/@(cuda*|crt/*|c++/*|thrust/*|cub/*)|*.stub.c)", place->file) ||
           matches("?(/usr)/lib?(64)/*", binary);
}

static const struct stack *add_native_frames(const struct catalog *catalog, const struct stack *stack,
                                             const char *field, uint64_t address) {
    struct span path = span_of(field), id = span_cut(&path, '\t');
    char *build_id = span_is(id, "-") ? NULL : string_format("%.*s", (int)id.length, id.text);
    struct module *module =
        symbols_module(&symbols, path.text, build_id, catalog->process->file.header.start_realtime_ns);
    /* A return address can belong to the next line. */
    const struct source_places *places = module_find(module, address - 1);
    for (size_t i = places->count; i-- > 0;) {
        const struct source_place *place = &places->items[i];
        /* A kernel's stub is called by a function that has the kernel's name and line, which is not the launch. */
        if (stack && matches("*__device_stub_*", place->function) && !stack->frame->is_installed)
            stack = stack_on(stack->outer, site_at(catalog, span_of(stack->frame->file),
                                                   span_of(stack->frame->function ? stack->frame->function : ""),
                                                   stack->frame->line, true));
        stack = stack_on(stack, site_at(catalog, place->file ? span_of(place->file) : path,
                                        span_of(place->function ? place->function : ""), place->line,
                                        is_plumbing(place, path.text)));
    }
    free(build_id);
    return stack;
}

static const struct stack *resolve(const struct catalog *catalog, uint64_t number, unsigned depth) {
    struct stack_index *index = catalog->stacks;
    const struct stack *stack = map_get(&index->resolved, number);
    const char *field = stack ? NULL : map_get(&index->frames, number);
    if (!field || depth == LIMIT_STACK_DEPTH || stacks.count >= LIMIT_STACK_FRAMES)
        return stack;
    struct span rest = span_of(field);
    uint64_t outer_number = (uint64_t)span_number(span_cut(&rest, ' ')),
             place = (uint64_t)span_number(span_cut(&rest, ' '));
    const struct stack *outer = outer_number < number ? resolve(catalog, outer_number, depth + 1) : NULL;
    const char *code = map_get(&index->codes, place), *binary = map_get(&index->binaries, place);
    if (outer && outer->depth >= LIMIT_STACK_DEPTH)
        outer = NULL;
    if (code) {
        struct span file = span_of(code), function = span_cut(&file, '\t');
        struct site *site = site_at(catalog, file, function, span_number(span_cut(&rest, ' ')), false);
        if (!site->function_line && span_number(rest))
            site->function_line = (uint32_t)span_number(rest);
        stack = stack_on(outer, site);
    } else if (binary) {
        stack = add_native_frames(catalog, outer, binary, (uint64_t)span_number(rest));
    }
    if (stack)
        map_put(&index->resolved, number, (void *)stack);
    return stack;
}

const struct stack *sites_stack(const struct catalog *catalog, uint32_t site) {
    site = site_plain(site);
    struct recent_stack *recent = &catalog->stacks->recent[site % COUNT_OF(catalog->stacks->recent)];
    if (recent->site == site)
        return recent->stack;
    *recent = (struct recent_stack){site, map_get(&catalog->stacks->resolved, site / 2)};
    if (!recent->stack) {
        pthread_mutex_lock(&lock);
        recent->stack = resolve(catalog, site / 2, 0);
        pthread_mutex_unlock(&lock);
    }
    return recent->stack;
}

const struct site *sites_of_crash(const struct catalog *catalog) {
    const struct site *innermost = NULL;
    for (const char *field = NULL; (field = note_next(catalog->crash, FIELD(crash, python), field));) {
        struct span file = span_of(field), line = span_cut(&file, '\t'), function = span_cut(&file, '\t');
        pthread_mutex_lock(&lock);
        const struct site *site = site_at(catalog, file, function, span_number(line), false);
        pthread_mutex_unlock(&lock);
        if (!site->is_installed)
            return site;
        innermost = innermost ? innermost : site;
    }
    return innermost;
}

/* It is masked before it is cut, since the start of a token may look like a word. */
static char *quote_line(const char *line, const char *path) {
    struct text text = {0};
    size_t length = strcspn(line, "\r\n");
    source_add_masked(&text, (struct span){line, length < LONGEST_MASKED_LINE ? length : LONGEST_MASKED_LINE}, path);
    text.length = text.length < LONGEST_SOURCE_LINE ? text.length : LONGEST_SOURCE_LINE;
    return text_take(&text);
}

const struct site *sites_other_line(const struct site *site, int line) {
    static struct map others;
    uint64_t key = (uintptr_t)site * 0x9e3779b97f4a7c15 + (uint64_t)line;
    const char *colon = strrchr(site->label, ':');
    struct site *other = map_get(&others, key);
    if (!other) {
        map_put(&others, key, other = allocate(sizeof *other));
        *other = *site;
        other->line = line;
        other->label = string_format("%.*s:%d", colon ? (int)(colon - site->label) : 0, site->label, line);
    }
    return other;
}

FILE *sites_open_source(const struct site *site) {
    struct stat status;
    if (!site->line || !matches("*.@(py|pyw|c|cc|cpp|cxx|cu|cuh|h|hh|hpp|rs|go|f90|F90|jl)", site->path) ||
        stat(site->path, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size > LARGEST_SOURCE ||
        (uint64_t)status.st_ctim.tv_sec * 1000000000 + (uint64_t)status.st_ctim.tv_nsec > site->seen_realtime_ns)
        return NULL;
    return fopen(site->path, "re");
}

char *sites_source(const struct site *site) {
    FILE *file = sites_open_source(site);
    char *line = NULL, *text = NULL;
    size_t capacity = 0;
    for (int number = 1; file && !text && getline(&line, &capacity, file) > 0; number++)
        if (number == site->line) {
            const char *start = line + strspn(line, " \t");
            text = quote_line(start, site->path);
        }
    free(line);
    if (file)
        fclose(file);
    return text;
}
