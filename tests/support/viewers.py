"""Reads exports with other people's tools, which live in an environment of their own."""

import json
import subprocess
import sys
from collections import defaultdict


def in_viewers(*arguments, **options):
    from harness import fetched

    done = subprocess.run([fetched("viewers") / "bin/python", __file__, *arguments], capture_output=True, **options)
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout)


def timeline(work, *options):
    """Exports a timeline, and gives its `tracks`, `slices`, `instants` and `counters`. Slices must be balanced."""
    work.gputrace("export", "--format", "perfetto", "-o", "run.pftrace", *options)
    return in_viewers("perfetto", work.path / "run.pftrace")


def duckdb_rows(folder, query):
    return in_viewers("duckdb", query, cwd=folder)


def describe_track(track):
    result = {"name": track.name, "parent": track.parent_uuid, "kind": "plain"}
    if track.HasField("process"):
        result |= {"kind": "process", "name": track.process.process_name, "pid": track.process.pid}
    elif track.HasField("thread"):
        result |= {"kind": "thread", "name": track.thread.thread_name, "pid": track.thread.pid, "tid": track.thread.tid}
    elif track.HasField("counter"):
        assert track.counter.unit == track.counter.UNIT_SIZE_BYTES
        result["kind"] = "counter"
    return result


def read_perfetto(path):
    from google.protobuf.unknown_fields import UnknownFieldSet
    from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent

    with open(path, "rb") as file:
        packets = Trace.FromString(file.read()).packet
    assert packets[0].sequence_flags == packets[0].SEQ_INCREMENTAL_STATE_CLEARED
    tracks, names, keys, events = {}, {0: ""}, {}, []
    for packet in packets:
        assert not any(len(UnknownFieldSet(each)) for each in (packet, packet.track_event, packet.track_descriptor))
        names |= {entry.iid: entry.name for entry in packet.interned_data.event_names}
        keys |= {entry.iid: entry.name for entry in packet.interned_data.debug_annotation_names}
        if packet.HasField("track_descriptor"):
            tracks[packet.track_descriptor.uuid] = describe_track(packet.track_descriptor)
        if packet.HasField("track_event"):
            event = packet.track_event
            arguments = {keys[a.name_iid]: getattr(a, a.WhichOneof("value")) for a in event.debug_annotations}
            item = {"name": event.name or names[event.name_iid], "time": packet.timestamp, "args": arguments}
            item |= {"track": tracks[event.track_uuid], "flows": list(event.flow_ids), "value": event.counter_value}
            events.append((event.type, event.track_uuid, item))
    result = {"tracks": list(tracks.values()), "slices": [], "instants": [], "counters": []}
    open_slices = defaultdict(list)
    for kind, track, item in sorted(events, key=lambda event: event[2]["time"]):  # as Perfetto does
        if kind == TrackEvent.TYPE_SLICE_BEGIN:
            item["depth"] = len(open_slices[track])
            open_slices[track].append(item)
            result["slices"].append(item)
        elif kind == TrackEvent.TYPE_SLICE_END:
            begun = open_slices[track].pop()
            begun["duration"] = item["time"] - begun["time"]
        else:
            result["counters" if kind == TrackEvent.TYPE_COUNTER else "instants"].append(item)
    assert not any(open_slices.values())
    return result


def read_duckdb(query):
    import duckdb

    return duckdb.sql(query).fetchall()


if __name__ == "__main__":
    json.dump({"perfetto": read_perfetto, "duckdb": read_duckdb}[sys.argv[1]](sys.argv[2]), sys.stdout)
