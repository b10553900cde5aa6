"""A job whose trace is written by hand, so that a busy machine cannot disturb its times."""

from collections import defaultdict

from synthetic import ACTIVITY, DEVICE, NAMED, Trace, payload

US, MS, MIB = 10**3, 10**6, 1 << 20
KERNEL, COPY = 0, 1
CUPTI, EVENTS = 1, 2
NEVER = 10**15
TO_DEVICE, TO_HOST = 1, 2


class Hangs(Exception):
    """A launch will never find room in the queue."""


class Job:
    """One thread. `source` times its work, or is None. A launch blocks while `depth` pieces are queued."""

    def __init__(self, rank=None, source=CUPTI, depth=None):
        self.trace = Trace(pid=100 + (rank or 0), env={} if rank is None else {"RANK": rank})
        self.trace.note("device", index=0, name="Card", major=8, minor=0, memory=16 << 30)
        self.lane, self.address = self.trace.lane(), 1 << 40
        self.lane.event(DEVICE, payload(1))
        self.source, self.depth, self.ends, self.free_at, self.kernels = source, depth, [], defaultdict(int), {}

    def kernel(self, name):
        if name not in self.kernels:
            self.kernels[name] = len(self.kernels)
            self.trace.note("kernel", id=self.kernels[name], name=name)
        return self.kernels[name]

    def submit(self, ns, function, *arguments, kind=KERNEL, lasts=5 * US, stream=0, name=None):
        """Work of `ns` None never ends."""
        self.lane.begin(function, *arguments)
        if name:
            self.lane.event(NAMED, payload(self.kernel(name)))
        room_at = self.ends[-self.depth] if self.depth and len(self.ends) >= self.depth else 0
        if room_at >= NEVER:
            raise Hangs
        self.lane.end(at=max(self.lane.time, room_at) + lasts)
        start = max(self.free_at[stream], self.lane.time)
        self.free_at[stream] = start + (NEVER if ns is None else ns)
        self.ends.append(self.free_at[stream])
        if self.source and self.free_at[stream] < NEVER:
            call = self.source, kind, 1, self.lane.serial - 1, 1, stream
            named = self.kernel(name) + 1 if name else 0
            self.lane.event(ACTIVITY, payload(*call, self.trace.start + start, ns, named, *[0] * 7))
        if len(self.lane.body) > 40000:
            self.lane.flush()

    def launch(self, ns, stream=0, **options):
        self.submit(ns, "cuLaunchKernel", *[1] * 7, 0, stream, 0, 0, stream=stream, **options)

    def copy(self, size, direction=TO_DEVICE, lasts=5 * US):
        host, device = 4096, 1 << 40
        ends = (device, host) if direction == TO_DEVICE else (host, device)
        self.submit(size // 12, "cudaMemcpyAsync", *ends, size, direction, 0, kind=COPY, lasts=lasts)

    def wait(self, at_least=0):
        self.lane.call(
            "cudaDeviceSynchronize", lasts=max(max(self.free_at.values(), default=0) - self.lane.time, at_least, US)
        )

    def pause(self, ns):
        self.lane.call("cudaSetDevice", 0, at=self.lane.time + ns)

    def allocate(self, size):
        self.lane.call("cudaMalloc", 8, size, outputs=[self.address.to_bytes(8, "little")])
        self.address += size

    def card(self, **fields):
        self.trace.note("card", at=self.lane.time, device=0, max_clock_mhz=1410, **fields)

    def step(self, device_ns, host_ns=0, size=4096):
        self.copy(size)
        self.launch(device_ns)
        self.wait()
        self.pause(host_ns)

    def run(self, work, body, steps=100):
        for number in range(steps):
            body(self, number)
            self.lane.flush()
        self.trace.write(work.traces)
