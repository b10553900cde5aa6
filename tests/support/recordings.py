"""Writes files like those of torch.profiler and Nsight Systems. Times are microseconds."""

import gzip
import json
import sqlite3

EPOCH = 1_700_000_000_000_000
MAIN, BACKWARD = 100, 101
OLD_CATEGORIES = {"kernel": "Kernel", "gpu_memcpy": "Memcpy", "gpu_memset": "Memset", "cuda_runtime": "Runtime"}
OLD_CATEGORIES |= {"cpu_op": "Operator", "user_annotation": "Operator"}
GPU = {"id": 0, "name": "Test GPU", "totalGlobalMem": 1 << 34, "computeMajor": 8, "computeMinor": 0, "numSms": 108}


class Profile:
    """One process. Its work runs in order on each stream, 5 µs after its call at the earliest."""

    def __init__(self, rank=None):
        self.events, self.rank, self.now, self.free, self.correlation = [], rank, 10_000, {}, 0

    def add(self, category, name, start, length, tid=MAIN, **args):
        pid = 0 if category.startswith(("kernel", "gpu_")) else MAIN
        event = {"ph": "X", "cat": category, "name": name, "pid": pid, "tid": tid, "ts": start, "dur": length}
        self.events.append(event | {"args": args})
        return self.events[-1]

    def scope(self, name, category="user_annotation", tid=MAIN, **args):
        return Scope(self, self.add(category, name, self.now, 0, tid, **args))

    def function(self, name):
        return self.scope(name, "python_function")

    def call(self, name, length=5, tid=MAIN):
        self.correlation += 1
        self.add("cuda_runtime", name, self.now, length, tid, correlation=self.correlation)
        self.now += length + 1

    def run(self, name, length, category="kernel", stream=7, **args):
        """Work for the last call."""
        start = max(self.now + 5, self.free.get(stream, 0))
        self.add(category, name, start, length, stream, device=0, stream=stream, correlation=self.correlation, **args)
        self.free[stream] = start + length

    def launch(self, kernel="kernel", length=100, tid=MAIN, stream=7):
        self.call("cudaLaunchKernel", tid=tid)
        self.run(kernel, length, stream=stream, grid=[4, 2, 1], block=[128, 1, 1])

    def copy(self, name, size, length=10):
        self.call("cudaMemcpyAsync")
        self.run(f"Memcpy {name}", length, "gpu_memcpy", bytes=size)

    def wait(self):
        self.call("cudaDeviceSynchronize", max(5, *(end - self.now for end in self.free.values())))

    def train(self, steps=4, loading=0, kernel=1000, launches=4, marks=("optimizer", "loader"), between=0):
        for step in range(steps):
            with self.scope(f"ProfilerStep#{step}" if "profiler" in marks else "turn"):
                with self.scope("enumerate(DataLoader)#_Iter.__next__" if "loader" in marks else "next"):
                    self.now += loading
                self.copy("HtoD (Pinned -> Device)", 4096)
                for number in range(launches):
                    with self.scope("aten::relu", "cpu_op", **{"Sequence number": step * launches + number}):
                        self.launch(f"forward_{number}", kernel)
                    self.now += between
                sequence = {"Sequence number": step * launches, "Fwd thread id": 1}
                with self.scope("ReluBackward0", "cpu_op", BACKWARD, **sequence):
                    self.launch("backward", kernel, BACKWARD)
                with self.scope("Optimizer.step#SGD.step" if "optimizer" in marks else "update"):
                    self.launch("update", kernel // 10 + 1)
                self.wait()
        return self

    def text(self, spelling="new"):
        whole = {"schemaVersion": 1, "deviceProperties": [GPU]}
        if self.rank is not None:
            whole["distributedInfo"] = {"backend": "nccl", "rank": self.rank, "world_size": 2}
        if spelling == "new":
            whole |= {"traceEvents": self.events, "baseTimeNanoseconds": EPOCH * 1000}
        else:
            whole["traceEvents"] = [
                each
                | {"cat": OLD_CATEGORIES[each["cat"]], "ts": EPOCH + each["ts"], "pid": str(each["pid"])}
                | {"tid": f"stream {each['tid']}" if "stream" in each["args"] else str(each["tid"])}
                for each in self.events
            ]
        return json.dumps(whole, indent=1)

    def write(self, path, spelling="new"):
        data = self.text(spelling).encode()
        path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
        return path


class Scope:
    def __init__(self, profile, event):
        self.profile, self.event = profile, event

    def __enter__(self):
        self.profile.now += 1

    def __exit__(self, *_):
        self.event["dur"] = self.profile.now - self.event["ts"]
        self.profile.now += 1


NSIGHT_TABLES = {
    "StringIds": "id INTEGER PRIMARY KEY, value",
    "CUPTI_ACTIVITY_KIND_RUNTIME": "start, end, globalTid, correlationId, nameId, returnValue",
    "CUPTI_ACTIVITY_KIND_KERNEL": "start, end, globalPid, deviceId, streamId, correlationId, demangledName, gridX",
    "CUPTI_ACTIVITY_KIND_MEMCPY": "start, end, globalPid, deviceId, streamId, correlationId, bytes, srcKind, dstKind",
    "NVTX_EVENTS": "start, end, globalTid, eventType, text",
}


def write_nsight(path, profiles, statuses=None):
    """Each profile is a process, on a device of its own. `statuses` are what functions return, by their names."""
    database, strings = sqlite3.connect(path), {}
    database.execute("PRAGMA page_size = 512")
    for table, columns in NSIGHT_TABLES.items():
        database.execute(f"CREATE TABLE {table} ({columns})")

    def insert(table, *row):
        database.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)

    for device, profile in enumerate(profiles):
        process = (1 << 24 | 500 + device) << 24
        for event in profile.events:
            name, args = event["name"], event["args"]
            times = event["ts"] * 1000, (event["ts"] + event["dur"]) * 1000
            work = *times, process, device, args.get("stream"), args.get("correlation")
            if event["cat"] == "cuda_runtime":
                call = args["correlation"], strings.setdefault(f"{name}_v3020", len(strings))
                status = (statuses or {}).get(name, 0)
                insert("CUPTI_ACTIVITY_KIND_RUNTIME", *times, process | event["tid"], *call, status)
            elif event["cat"] == "kernel":
                insert("CUPTI_ACTIVITY_KIND_KERNEL", *work, strings.setdefault(name, len(strings)), 4)
            elif event["cat"] == "gpu_memcpy":
                insert("CUPTI_ACTIVITY_KIND_MEMCPY", *work, args["bytes"], 1, 2)
            else:
                text = name + f", seq = {args['Sequence number']}" if "Sequence number" in args else name
                insert("NVTX_EVENTS", *times, process | event["tid"], 59, text)
    for text, number in strings.items():
        insert("StringIds", number, text)
    database.commit()
    database.close()
    return path


def import_ranks(work, ranks, own_shapes):
    """Each rank has layers, shapes and kernels that all share, and some of its own. The last one has a costly one."""
    for rank in range(ranks):
        profile = Profile(rank)
        own = [(100 + rank * own_shapes + number, 10) for number in range(own_shapes)]
        for number, (size, length) in enumerate([*[(8, 20)] * 12, *own, *[(7, 10**6)] * (rank == ranks - 1)]):
            shapes = {"Input Dims": [[size, 64], [64, 64]], "Input type": ["float", "float"]}
            with (
                profile.function(f"train.py({10 + rank % 2}): step"),
                profile.function(f"nn.Module: Linear_{number % 3}"),
                profile.scope("aten::mm", "cpu_op", **shapes),
            ):
                profile.launch(f"gemm{size}", length)
        profile.wait()
        profile.write(work.path / f"{rank}.json")
    work.gputrace("import", *(f"{rank}.json" for rank in range(ranks)))
