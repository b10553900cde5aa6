/* Small experiments on a real driver, one for each argument. Each prints what it finds as `key value` lines. */
#include <cuda.h>
#include <cuda_runtime.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <string>
#include <thread>
#include <vector>

#define CHECK(call)                                              \
    do {                                                         \
        if (int status = (int)(call)) {                          \
            std::fprintf(stderr, "%s gave %d\n", #call, status); \
            std::exit(1);                                        \
        }                                                        \
    } while (0)

__global__ void probe_empty() {}

__device__ static void pass(long long cycles) {
    for (long long start = clock64(); clock64() - start < cycles;) {
    }
}

__global__ void probe_spin(long long cycles) {
    pass(cycles);
}

__global__ void probe_node(long long cycles) {
    pass(cycles);
}

__global__ void probe_long(long long cycles) {
    pass(cycles);
}

__global__ void probe_fault(int *nowhere) {
    *nowhere = 1;
}

__global__ void probe_divide(float *result, float above, float below) {
    *result = above / below;
}

struct probe_span {
    int *start;
    long long length;
};

__global__ void probe_pointers(char tag, probe_span span, int *single) {
    *single = span.start[span.length - 1] + tag;
}

static const int launch_count = 100;

template <typename Function> static Function exported(const char *name) {
    static void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    return driver ? (Function)dlsym(driver, name) : nullptr;
}

static void spin(int count) {
    for (int i = 0; i < count; i++)
        probe_spin<<<1, 1>>>(100000);
}

static void launches() {
    static char host[1 << 16];
    void *memory;
    CHECK(cudaMalloc(&memory, sizeof host));
    CHECK(cudaMemset(memory, 0, sizeof host));
    for (int i = 0; i < launch_count; i++)
        probe_empty<<<1, 1>>>();
    CHECK(cudaMemcpy(host, memory, sizeof host, cudaMemcpyDeviceToHost));
    CHECK(cudaDeviceSynchronize());
}

static void lookups() {
    const char *names[][2] = {{"cuLaunchKernel", "cuLaunchKernel"},
                              {"cuMemAlloc", "cuMemAlloc_v2"},
                              {"cuMemcpyHtoD", "cuMemcpyHtoD_v2"},
                              {"cuCtxSynchronize", "cuCtxSynchronize"}};
    auto look_up = exported<int (*)(const char *, void **, int, uint64_t)>("cuGetProcAddress");
    for (auto &name : names) {
        void *found = nullptr;
        CHECK(look_up(name[0], &found, 11030, 0));
        std::printf("%s %s\n", name[0], found == exported<void *>(name[1]) ? "equal" : "different");
    }
    void *entry = nullptr;
#if CUDART_VERSION >= 12050
    CHECK(cudaGetDriverEntryPointByVersion("cuCtxGetFlags", &entry, 11030, cudaEnableDefault, nullptr));
#else
    CHECK(cudaGetDriverEntryPoint("cuCtxGetFlags", &entry, cudaEnableDefault));
#endif
    unsigned flags;
    for (int i = 0; entry && i < launch_count; i++)
        ((int (*)(unsigned *))entry)(&flags);
}

/* The last line is missing if a call with the wrong kind of handle crashes. */
static void handles() {
    void *handle[2] = {};
    const char *kinds[] = {"function", "kernel"}, *getters[] = {"cuFuncGetName", "cuKernelGetName"};
    probe_empty<<<1, 1>>>();
    cudaGetFuncBySymbol((cudaFunction_t *)&handle[0], (const void *)probe_empty);
#if CUDART_VERSION >= 12010
    cudaGetKernel((cudaKernel_t *)&handle[1], (const void *)probe_empty);
#endif
    for (int kind = 0; kind < 2; kind++)
        std::printf("%s %p\n", kinds[kind], handle[kind]);
    for (int kind = 0; kind < 2; kind++)
        for (const char *getter : getters) {
            auto get_name = exported<int (*)(const char **, void *)>(getter);
            const char *name = nullptr;
            std::fflush(stdout);
            int status = get_name && handle[kind] ? get_name(&name, handle[kind]) : -1;
            std::printf("%s(%s) %s\n", getter, kinds[kind],
                        status == 0 && name ? name
                        : status < 0        ? "untried"
                                            : "refused");
        }
}

static void capture() {
    cudaStream_t captured, other;
    CHECK(cudaStreamCreateWithFlags(&captured, cudaStreamNonBlocking));
    CHECK(cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking));
    probe_empty<<<1, 1, 0, other>>>();
    probe_spin<<<1, 1, 0, other>>>(1);
    std::atomic<int> rounds{0};
    std::atomic<bool> done{false};
    std::thread bystander([&] {
        for (; !done; rounds++)
            probe_empty<<<1, 1, 0, other>>>();
    });
    for (int i = 0; i < 20; i++) {
        cudaGraph_t graph;
        CHECK(cudaStreamBeginCapture(captured, cudaStreamCaptureModeGlobal));
        probe_spin<<<1, 1, 0, captured>>>(1);
        for (int until = rounds + 5; rounds < until;)
            std::this_thread::yield();
        CHECK(cudaStreamEndCapture(captured, &graph));
        CHECK(cudaGraphDestroy(graph));
    }
    done = true;
    bystander.join();
    CHECK(cudaDeviceSynchronize());
}

static void leave_running() {
    spin(launch_count);
    CHECK(cudaDeviceSynchronize());
    probe_spin<<<1, 1>>>(500000000);
}

static void reset() {
    for (int i = 0; i < 2; i++) {
        spin(launch_count / 2);
        CHECK(cudaDeviceSynchronize());
        CHECK(cudaDeviceReset());
    }
}

static void fault() {
    spin(launch_count);
    probe_fault<<<1, 1>>>(nullptr);
    probe_empty<<<1, 1>>>();
    std::printf("status %d\n", (int)cudaDeviceSynchronize());
}

static void streams() {
    cudaStream_t both[2];
    for (auto &stream : both)
        CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    for (int i = 0; i < 20 * launch_count; i++) {
        probe_spin<<<1, 1, 0, both[i % 2]>>>(400000);
        CHECK(cudaStreamSynchronize(both[i % 2]));
    }
}

static void graph() {
    cudaStream_t stream;
    cudaGraph_t captured;
    cudaGraphExec_t instance;
    CHECK(cudaStreamCreate(&stream));
    probe_empty<<<1, 1, 0, stream>>>();
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    probe_spin<<<1, 1, 0, stream>>>(1);
    CHECK(cudaStreamEndCapture(stream, &captured));
    CHECK(cudaGraphInstantiateWithFlags(&instance, captured, 0));
    for (int i = 0; i < launch_count; i++)
        CHECK(cudaGraphLaunch(instance, stream));
    CHECK(cudaDeviceSynchronize());
}

static long long nanoseconds() {
    return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

static void print_median(const char *name, std::vector<long long> &times) {
    std::sort(times.begin(), times.end());
    std::printf("%s %lld\n", name, times[times.size() / 2]);
}

/* Short kernels of two sizes, and a graph of short kernels, for some seconds. */
static void long_run() {
    const int rounds = 3000;
    cudaStream_t stream;
    cudaGraph_t captured;
    cudaGraphExec_t instance;
    CHECK(cudaStreamCreate(&stream));
    probe_node<<<1, 1, 0, stream>>>(1);
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    for (int i = 0; i < launch_count; i++)
        probe_node<<<1, 1, 0, stream>>>(4000);
    CHECK(cudaStreamEndCapture(stream, &captured));
    CHECK(cudaGraphInstantiateWithFlags(&instance, captured, 0));
    std::vector<long long> launch, graph_launch, replay;
    for (int round = 0; round < rounds; round++) {
        long long start = nanoseconds();
        for (int i = 0; i < launch_count / 2; i++) {
            probe_empty<<<1, 1, 0, stream>>>();
            probe_spin<<<1, 1, 0, stream>>>(10000);
        }
        launch.push_back((nanoseconds() - start) / launch_count);
        CHECK(cudaStreamSynchronize(stream));
        start = nanoseconds();
        CHECK(cudaGraphLaunch(instance, stream));
        graph_launch.push_back(nanoseconds() - start);
        CHECK(cudaStreamSynchronize(stream));
        replay.push_back(nanoseconds() - start);
    }
    print_median("launch", launch);
    print_median("graph-launch", graph_launch);
    print_median("replay", replay);
}

/* The host keeps one kernel ahead, so that some work is always unfinished. Each takes about a tenth of a second. */
static void killed() {
    cudaEvent_t done[2];
    for (auto &event : done)
        CHECK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    for (int i = 0; i < 30; i++) {
        probe_long<<<1, 1>>>(170000000);
        CHECK(cudaEventRecord(done[i % 2]));
        CHECK(cudaEventSynchronize(done[(i + 1) % 2]));
    }
    std::raise(SIGKILL);
}

static void too_deep() {
    probe_empty<<<dim3(1, 1, 70000), 1>>>();
    std::printf("status %d\n", (int)cudaGetLastError());
}

/* NVML needs a moment to load before it can see a fault. */
static void late_fault() {
    spin(1);
    std::this_thread::sleep_for(std::chrono::seconds(2));
    fault();
}

/* The fault has as much work behind it as before it. */
static void fault_in_a_queue() {
    const long long cycles = 500000000;
    for (int round = 0; round < 2; round++) {
        probe_spin<<<1, 1>>>(cycles);
        if (round)
            probe_fault<<<1, 1>>>(nullptr);
        probe_spin<<<1, 1>>>(cycles);
        cudaDeviceSynchronize();
    }
}

static void parameters() {
    int *memory;
    cudaFunction_t function;
    size_t offset, size, count = 0;
    CHECK(cudaMalloc(&memory, 8));
    probe_pointers<<<1, 1>>>(1, {memory, 1}, memory);
    CHECK(cudaGetFuncBySymbol(&function, (const void *)probe_pointers));
    auto get_count = exported<int (*)(void *, size_t *)>("cuFuncGetParamCount");
    auto get_one = exported<int (*)(void *, size_t, size_t *, size_t *)>("cuFuncGetParamInfo");
    if (get_count)
        CHECK(get_count(function, &count));
    std::printf("count %s\n", get_count ? std::to_string(count).c_str() : "untried");
    std::printf("layout %s", get_one ? "" : "untried");
    for (size_t i = 0; get_one && i < 9 && get_one(function, i, &offset, &size) == 0; i++)
        std::printf("%zu+%zu;", offset, size);
    std::printf("\n");
}

/* The allocation is large, so that the driver unmaps it. */
static void bad_pointer(bool is_freed, int excess) {
    char *good, *given;
    CHECK(cudaMalloc(&good, 64));
    CHECK(cudaMalloc(&given, 64 << 20));
    if (is_freed)
        CHECK(cudaFree(given));
    probe_pointers<<<1, 1>>>(1, {(int *)good, 1}, (int *)(given + excess));
    std::printf("status %d\n", (int)cudaDeviceSynchronize());
}

static void host_pointer() {
    int *good, has_access;
    CHECK(cudaDeviceGetAttribute(&has_access, cudaDevAttrPageableMemoryAccess, 0));
    CHECK(cudaMalloc(&good, 64));
    probe_pointers<<<1, 1>>>(1, {good, 1}, new int);
    std::printf("access %d\nstatus %d\n", has_access, (int)cudaDeviceSynchronize());
}

static void foreign_pointer(bool is_allowed) {
    int *good, *given, count, can_access = 0;
    CHECK(cudaGetDeviceCount(&count));
    if (count > 1)
        CHECK(cudaDeviceCanAccessPeer(&can_access, 0, 1));
    if (count < 2 || (is_allowed && !can_access)) {
        std::printf("status untried\n");
        return;
    }
    CHECK(cudaSetDevice(1));
    CHECK(cudaMalloc(&given, 64));
    CHECK(cudaSetDevice(0));
    CHECK(cudaMalloc(&good, 64));
    if (is_allowed)
        CHECK(cudaDeviceEnablePeerAccess(1, 0));
    probe_pointers<<<1, 1>>>(1, {good, 1}, given);
    std::printf("status %d\n", (int)cudaDeviceSynchronize());
}

/* From step 20 on, the device divides 0 by 0. */
static void not_finite() {
    float *number, *seen;
    CHECK(cudaMalloc(&number, sizeof *number));
    CHECK(cudaMallocHost(&seen, sizeof *seen));
    for (int step = 0; step < 40; step++) {
        probe_divide<<<1, 1>>>(number, step < 20 ? 3.f : 0.f, step < 20 ? 2.f : 0.f);
        CHECK(cudaMemcpyAsync(seen, number, sizeof *seen, cudaMemcpyDeviceToHost));
        CHECK(cudaStreamSynchronize(nullptr));
    }
    unsigned bits;
    std::memcpy(&bits, seen, sizeof bits);
    std::printf("bits %#x\n", bits);
}

int main(int count, char **words) {
    const struct {
        const char *name;
        void (*run)();
    } experiments[] = {{"launches", launches},
                       {"lookups", lookups},
                       {"handles", handles},
                       {"capture", capture},
                       {"exit", leave_running},
                       {"reset", reset},
                       {"fault", fault},
                       {"streams", streams},
                       {"graph", graph},
                       {"deep", too_deep},
                       {"late-fault", late_fault},
                       {"queued-fault", fault_in_a_queue},
                       {"long", long_run},
                       {"killed", killed},
                       {"parameters", parameters},
                       {"freed", [] { bad_pointer(true, 0); }},
                       {"misaligned", [] { bad_pointer(false, 2); }},
                       {"host", host_pointer},
                       {"foreign", [] { foreign_pointer(false); }},
                       {"peer", [] { foreign_pointer(true); }},
                       {"nan", not_finite}};
    for (auto &experiment : experiments)
        if (count == 2 && std::strcmp(words[1], experiment.name) == 0) {
            CHECK(cudaFree(nullptr));
            experiment.run();
            return 0;
        }
    std::fprintf(stderr, "usage: probe NAME, one of");
    for (auto &experiment : experiments)
        std::fprintf(stderr, " %s", experiment.name);
    std::fprintf(stderr, "\n");
    return 2;
}
