"""`gputrace memory` against the simulator's own figures."""

import simulator

INCLUDES = "#include <cuda.h>\n#include <cuda_runtime_api.h>\n#define M (1ul << 20)\n"


def trace(work, source, **settings):
    work.compile("app", INCLUDES + source, *simulator.flags("cudart", "cuda"))
    done = work.run(env=simulator.settings(work, **{"devices": "A:8.0:1G:01,B:7.5:2G:02"} | settings))
    assert done.returncode == 0, done.stderr
    return work.json("memory")


def assert_agrees(work, rows):
    fields = "peak_bytes", "live_bytes", "allocations", "failed"
    ours = [[row[field] for field in fields] for row in rows]
    assert ours == [[device[field] for field in fields] for device in simulator.report(work)["devices"]]


def test_peak_on_two_devices_from_several_threads(work):
    # The lock fixes the order of overlapping calls, which a trace knows only to within their duration.
    rows = trace(
        work,
        """static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
        static void *churn(void *number) {
            unsigned seed = (uintptr_t)number;
            void *held[8] = {0};
            cudaSetDevice(seed % 2);
            for (int i = 0; i < 3000; i++) {
                void **slot = &held[rand_r(&seed) % 8];
                pthread_mutex_lock(&lock);
                if (*slot) { cudaFree(*slot); *slot = NULL; }
                else cudaMalloc(slot, (1 + rand_r(&seed) % 16) * M);
                pthread_mutex_unlock(&lock);
            }
            return NULL;
        }
        int main() {
            pthread_t threads[6];
            for (uintptr_t i = 0; i < 6; i++) pthread_create(&threads[i], NULL, churn, (void *)i);
            for (int i = 0; i < 6; i++) pthread_join(threads[i], NULL);
            return 0;
        }""",
    )
    assert_agrees(work, rows)
    assert [(row["name"], row["capability"], row["total_bytes"]) for row in rows] == [
        ("A", "8.0", 1 << 30),
        ("B", "7.5", 2 << 30),
    ]
    assert all(max(row["timeline"]["bytes"]) == row["peak_bytes"] > 0 for row in rows)


def test_every_kind_of_allocation_counts_once(work):
    rows = trace(
        work,
        """int main() {
            void *runtime, *ordered, *pinned, *huge; CUdeviceptr driver, range; CUmemGenericAllocationHandle handle;
            cudaStream_t stream;
            cudaMalloc(&runtime, 8 * M);
            cuMemAlloc(&driver, 4 * M);
            cudaMallocHost(&pinned, 3 * M);
            cudaMalloc(&huge, 5000 * M);
            cudaFree(runtime);
            CUmemAllocationProp on_second = {.type = 1, .location = {CU_MEM_LOCATION_TYPE_DEVICE, 1}};
            cuMemCreate(&handle, 32 * M, &on_second, 0);
            cuMemAddressReserve(&range, 32 * M, 0, 0, 0);
            cuMemMap(range, 32 * M, 0, handle, 0);
            cuMemRelease(handle);
            cudaSetDevice(1);
            cudaStreamCreate(&stream);
            cudaMallocAsync(&ordered, 16 * M, stream);
            cuMemUnmap(range, 32 * M);
            return 0;
        }""",
    )
    assert [(row["peak_bytes"] >> 20, row["live_bytes"] >> 20) for row in rows] == [(12, 4), (48, 16)]
    assert [row["allocations"] for row in rows] == [2, 2]
    assert rows[0]["pinned_peak_bytes"] == simulator.report(work)["pinned"]["peak_bytes"] == 3 << 20
    (failure,) = rows[0]["failures"]
    assert (failure["bytes"] >> 20, failure["held_bytes"] >> 20) == (5000, 12)
    largest = [(item["kind"], item["end_ns"] is None) for item in rows[1]["largest"]]
    assert largest == [("virtual", False), ("stream-ordered", True)]
    text = work.gputrace("memory").stdout
    assert "peak 12.0 MiB of 1.00 GiB" in text and "█" in text and "caching allocator" in text


def test_a_reset_frees_the_device(work):
    (row,) = trace(work, "int main() { void *p; cudaMalloc(&p, 8 * M); cudaDeviceReset(); cudaMalloc(&p, M); }")
    assert (row["peak_bytes"], row["live_bytes"]) == (8 << 20, 1 << 20)


def test_copies_by_direction_and_work_by_stream(work):
    first, second = trace(
        work,
        """int main() {
            static char host[4096]; char *device, *pinned, *other; cudaStream_t stream;
            cudaSetDevice(1); cudaStreamCreate(&stream); cudaMalloc((void **)&other, 4096);
            cudaSetDevice(0); cudaMalloc((void **)&device, 4096); cudaMallocHost((void **)&pinned, 4096);
            cudaMemcpyAsync(device, host, 1000, cudaMemcpyHostToDevice, 0);
            cudaMemcpyAsync(device + 8, pinned + 8, 200, cudaMemcpyDefault, 0);
            cudaMemcpy(host, device + 100, 30, cudaMemcpyDefault);
            cuMemcpyDtoD((CUdeviceptr)device, (CUdeviceptr)device + 64, 4);
            cudaMemcpyAsync(pinned, other, 7, cudaMemcpyDeviceToHost, stream);
            return 0;
        }""",
    )
    copied = {direction: total["bytes"] for direction, total in first["copies"].items() if total["calls"]}
    assert copied == {"host_to_device": 1200, "device_to_host": 30, "device_to_device": 4}
    assert (first["pageable_copies"]["bytes"], second["copies"]["device_to_host"]["bytes"]) == (1000, 7)
    stream, last = work.calls("cudaStreamCreate")[0]["args"]["pStream"], work.calls("cudaMemcpyAsync")[-1]
    assert (last["device"], last["stream"]) == (1, stream)
    streams = [device["streams"] for device in work.json("summary")[0]["devices"]]
    assert streams == [[{"stream": "0x0", "work": 4}], [{"stream": stream, "work": 1}]]
