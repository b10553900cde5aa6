/* Modules and kernels. Any image holds every name, and one name is one handle, in every context. */
#include "cuda/driver.h"

#include <fnmatch.h>
#include <libiberty/demangle.h>
#include <search.h>

enum {
    DEFAULT_DURATION = 2000
};

static void *kernels_by_name;
static CUfunction all_kernels;
static char image_handle;

static const char *find_match(const char *variable, const char *name, struct sim_item *item) {
    for (const char *list = getenv(variable); sim_next_item(&list, item);)
        if (fnmatch(item->fields[0], name, 0) == 0)
            return item->fields[1];
    return NULL;
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const struct CUfunc_st *)a)->name, ((const struct CUfunc_st *)b)->name);
}

/* A parameter is aligned to the largest power of two, up to 8, that divides its size. */
static void add_parameter(CUfunction kernel, size_t size) {
    const size_t count = kernel->parameter_count++, alignment = MIN(size & -size, 8);
    const size_t end = count ? kernel->parameters[count - 1].offset + kernel->parameters[count - 1].size : 0;
    kernel->parameters = sim_grow(kernel->parameters, count, sizeof *kernel->parameters);
    kernel->parameters[count] = (__typeof__(*kernel->parameters)){(end + alignment - 1) / alignment * alignment, size};
}

/* No name gives the size of a class, which then counts as 1 byte. */
static size_t size_of_type(const char *type) {
    static const struct {
        const char *glob;
        size_t size;
    } sizes[] = {{"*[*&]", 8}, {"*(\\*)(*)", 8}, {"*long", 8}, {"double", 8}, {"*int", 4}, {"float", 4}, {"*short", 2}};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        if (fnmatch(sizes[i].glob, type, 0) == 0)
            return sizes[i].size;
    return 1;
}

/* The parameters are in the last pair of brackets of the demangled name. */
static void add_declared_parameters(CUfunction kernel) {
    char *text = cplus_demangle_v3(kernel->name, DMGL_PARAMS), *end = text ? strrchr(text, ')') : NULL, *at = end;
    for (int depth = 0; at && at > text && (depth += (*at == ')') - (*at == '('));)
        at--;
    for (char *start = at; at && at++ < end;) {
        for (int depth = 0; at < end && (depth || *at != ','); at++)
            depth += (*at == '(' || *at == '<') - (*at == ')' || *at == '>');
        *at = '\0';
        if (start[1])
            add_parameter(kernel, size_of_type(start + 1 + (start[1] == ' ')));
        start = at;
    }
    free(text);
}

static size_t parameter_count_of(CUfunction kernel) {
    if (!kernel->has_parameters)
        add_declared_parameters(kernel);
    kernel->has_parameters = true;
    return kernel->parameter_count;
}

/* SIZES is like 8+8+4. */
static void lay_out_parameters(CUfunction kernel, const char *sizes) {
    kernel->has_parameters = kernel->has_planted_parameters = sizes != NULL;
    for (char *end; sizes && *sizes; sizes = end + (*end == '+')) {
        const size_t size = strtoul(sizes, &end, 10);
        if (!size) {
            fprintf(stderr, "gpusim: \"%s\" in GPUSIM_PARAMETERS is not a size\n", sizes);
            abort();
        }
        add_parameter(kernel, size);
    }
}

void **kernel_copy_arguments(CUfunction kernel, void *const *arguments) {
    const size_t count = arguments && kernel->has_planted_parameters ? kernel->parameter_count : 0;
    if (!count)
        return NULL;
    const size_t bytes = kernel->parameters[count - 1].offset + kernel->parameters[count - 1].size;
    void **copies = sim_allocate(count * sizeof *copies + bytes);
    for (size_t i = 0; i < count; i++)
        copies[i] =
            memcpy((char *)(copies + count) + kernel->parameters[i].offset, arguments[i], kernel->parameters[i].size);
    return copies;
}

static CUfunction find_kernel(const char *name) {
    const struct CUfunc_st key = {.name = (char *)name};
    const CUfunction *found = tfind(&key, &kernels_by_name, by_name);
    if (found)
        return *found;
    struct sim_item item;
    CUfunction kernel = sim_allocate(sizeof *kernel);
    kernel->name = strdup(name);
    kernel->may_fault = find_match("GPUSIM_FAULT", name, &item) != NULL;
    const char *duration = find_match("GPUSIM_KERNELS", name, &item);
    kernel->duration = duration ? sim_quantity(duration) : DEFAULT_DURATION;
    kernel->spread_percent = duration && *item.fields[2] ? sim_quantity(item.fields[2]) : 0;
    kernel->changes_at = duration && *item.fields[3] ? sim_quantity(item.fields[3]) : 0;
    kernel->later_duration = kernel->changes_at ? sim_quantity(item.fields[4]) : 0;
    kernel->seed = (unsigned)sim_setting("GPUSIM_SEED", 1) + (unsigned)kernel->duration;
    lay_out_parameters(kernel, find_match("GPUSIM_PARAMETERS", name, &item));
    kernel->next = all_kernels;
    all_kernels = kernel;
    tsearch(kernel, &kernels_by_name, by_name);
    return kernel;
}

void kernels_report(FILE *file) {
    const char *separator = "";
    fputs("\"kernels\": [", file);
    for (CUfunction kernel = all_kernels; kernel; kernel = kernel->next)
        for (int device = 0; device < device_count; device++) {
            if (!kernel->totals[device].launches)
                continue;
            fprintf(file, "%s\n{\"name\": ", separator);
            sim_write_string(file, kernel->name);
            fprintf(file, ", \"device\": %d, \"launches\": %lu, \"device_ns\": %lu}", device,
                    kernel->totals[device].launches, kernel->totals[device].duration);
            separator = ",";
        }
    fputs("],\n", file);
}

static CUresult load_module(CUmodule *module) {
    *module = (CUmodule)&image_handle;
    return CUDA_SUCCESS;
}

CUresult cuModuleLoad(CUmodule *module, const char *path) {
    CONTEXT_CALL();
    return load_module(module);
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    CONTEXT_CALL();
    return load_module(module);
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count, CUjit_option *options, void **values) {
    CONTEXT_CALL();
    return load_module(module);
}

CUresult cuModuleLoadFatBinary(CUmodule *module, const void *image) {
    CONTEXT_CALL();
    return load_module(module);
}

CUresult cuLibraryLoadData(CUlibrary *library, const void *image, CUjit_option *jit_options, void **jit_values,
                           unsigned jit_count, CUlibraryOption *options, void **values, unsigned count) {
    DRIVER_CALL();
    *library = (CUlibrary)&image_handle;
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    CONTEXT_CALL();
    if (!module)
        return fail(CUDA_ERROR_INVALID_HANDLE, NULL);
    *function = find_kernel(name);
    return CUDA_SUCCESS;
}

CUresult cuLibraryGetKernel(CUkernel *kernel, CUlibrary library, const char *name) {
    DRIVER_CALL();
    if (!library)
        return fail(CUDA_ERROR_INVALID_HANDLE, NULL);
    *kernel = (CUkernel)find_kernel(name);
    return CUDA_SUCCESS;
}

CUresult cuKernelGetFunction(CUfunction *function, CUkernel kernel) {
    CONTEXT_CALL();
    *function = (CUfunction)kernel;
    return CUDA_SUCCESS;
}

static CUresult get_name(const char **name, CUfunction function) {
    REQUIRE(name && function);
    *name = function->name;
    return CUDA_SUCCESS;
}

CUresult cuFuncGetName(const char **name, CUfunction function) {
    DRIVER_CALL();
    return get_name(name, function);
}

CUresult cuKernelGetName(const char **name, CUkernel kernel) {
    DRIVER_CALL();
    return get_name(name, (CUfunction)kernel);
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction function) {
    DRIVER_CALL();
    if (!function)
        return fail(CUDA_ERROR_INVALID_HANDLE, NULL);
    const int registers = (int)sim_setting("GPUSIM_REGISTERS", 32);
    *value = attribute == CU_FUNC_ATTRIBUTE_NUM_REGS                        ? registers
             : attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK         ? MIN(1024, 65536 / registers / 32 * 32)
             : attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES ? 48 << 10
                                                                            : 0;
    return CUDA_SUCCESS;
}

static CUresult get_parameter(CUfunction kernel, size_t index, size_t *offset, size_t *size) {
    REQUIRE(kernel && offset && index < parameter_count_of(kernel));
    *offset = kernel->parameters[index].offset;
    SET_OPTIONAL(size, kernel->parameters[index].size);
    return CUDA_SUCCESS;
}

CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t *offset, size_t *size) {
    DRIVER_CALL();
    return get_parameter(function, index, offset, size);
}

CUresult cuKernelGetParamInfo(CUkernel kernel, size_t index, size_t *offset, size_t *size) {
    DRIVER_CALL();
    return get_parameter((CUfunction)kernel, index, offset, size);
}

static CUresult count_parameters(CUfunction kernel, size_t *count) {
    REQUIRE(kernel && count);
    *count = parameter_count_of(kernel);
    return CUDA_SUCCESS;
}

CUresult cuFuncGetParamCount(CUfunction function, size_t *count) {
    DRIVER_CALL();
    return count_parameters(function, count);
}

CUresult cuKernelGetParamCount(CUkernel kernel, size_t *count) {
    DRIVER_CALL();
    return count_parameters((CUfunction)kernel, count);
}
